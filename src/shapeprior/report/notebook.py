"""How models and results show themselves in a notebook."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial, singledispatch
from statistics import fmean

import numpy as np

from shapeprior.atlas.means import Mean
from shapeprior.deform.registration import Registration
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.model.model import Model
from shapeprior.model.repairing import Repair
from shapeprior.model.result import Result
from shapeprior.report.examples import labels_table, model_facts
from shapeprior.report.learned import embedding_figure
from shapeprior.report.means import summary_figure
from shapeprior.report.outlines import CHANGES, CONFIDENCE, NOVELTY, labels_before
from shapeprior.report.page import render
from shapeprior.report.panels import Plot, show, shrunk, window_of
from shapeprior.report.pictures import filled, outlined, png_address
from shapeprior.report.scores import DICE, agreement_charts, means_table
from shapeprior.report.tables import LABEL, Column, Row, Table, grouped, table_of

_STATUS, _NEAREST = Column("status", "Status"), Column("nearest", "Nearest examples")
_WORST = 5  # cases


@dataclass(frozen=True)
class View:
    """A `title`, headline `facts` by their captions, `tables`, and how to draw the figure."""

    title: str
    facts: Mapping[str, str]
    tables: Sequence[Table]
    plot: Callable[[], Plot]

    def html(self) -> str:
        return render("notebook.html", view=self, picture=png_address(self.plot()._repr_png_()))


@singledispatch
def view_of(shown: object) -> View:
    """Return the view of a model or a result."""
    raise TypeError(f"{type(shown).__name__} has no view.")


@view_of.register
def _model(model: Model) -> View:
    plot = partial(embedding_figure, *model.shapes)
    return View(f"{model.ndim}D model", model_facts(model), [labels_table(model)], plot)


@view_of.register
def _result(result: Result) -> View:
    rows = [
        {
            **vars(found),
            "instance": number if len(result.instances) > 1 else None,
            "label": label,
            "review": "yes" if found.review else "no",
            "nearest": _listed(found.neighbours),
        }
        for number, instance in enumerate(result.instances, 1)
        for label, found in instance.labels.items()
    ]
    which, review = Column("instance", "Object"), Column("review", "Review")
    table = table_of(rows, [which, LABEL, _STATUS, CONFIDENCE, NOVELTY, review, _NEAREST])
    plot = partial(_outlines_figure, result.image, result.mask, list(result.labels))
    return View("Segmentation", {"confidence": CONFIDENCE.text(result.confidence)}, [table], plot)


@view_of.register
def _repair(repair: Repair) -> View:
    rows = [
        {**asdict(outcome), "label": label, "nearest": _listed(outcome.neighbours)}
        for label, outcome in repair.labels.items()
    ]
    table = table_of(rows, [LABEL, _STATUS, *CHANGES, NOVELTY, _NEAREST])
    plot = partial(
        _outlines_figure,
        filled(repair.original),
        repair.mask,
        list(repair.labels),
        labels_before(repair),
    )
    return View("Repair", {"dashed": "the outline before"}, [table], plot)


@view_of.register
def _mean(mean: Mean) -> View:
    facts = {"averaged": f"{mean.statuses.count('ok')} of {len(mean.statuses)}"}
    return View("Mean image", facts, [], partial(summary_figure, mean))


@view_of.register
def _registration(found: Registration) -> View:
    facts = {"status": found.status, "correlation": f"{found.correlation:.3f}"}
    return View("Registration", facts, [], partial(_registration_figure, found))


def scores_view(scores: Sequence[Row], means: Sequence[Row]) -> View:
    """Return the view of an evaluation, from what `scores_page` takes."""
    cases = grouped(scores, lambda row: row["case"])
    dices = {case: fmean(DICE.values(rows)) for case, rows in cases.items()}
    worst = sorted(dices, key=dices.__getitem__)[:_WORST]
    table = Table(["Worst cases", "Dice"], [[case, DICE.text(dices[case])] for case in worst])
    tables = [means_table(means), *[table] * (len(cases) > 1)]
    plot = partial(_scores_figure, sorted(dices.values()), scores)
    return View("Evaluation", {"mean Dice": DICE.text(means[-1]["dice"])}, tables, plot)


def _listed(numbers: Sequence[int]) -> str | None:
    return ", ".join(map(str, numbers)) or None


def _outlines_figure(
    image: Image, mask: Array, labels: Sequence[int], reference: Array | None = None
) -> Plot:
    picture = outlined(image, mask, labels, reference).array
    figure = Plot((picture.shape[1] / 100, picture.shape[0] / 100))
    figure.set_layout_engine("none")
    figure.add_axes((0, 0, 1, 1)).imshow(picture).axes.set_axis_off()
    return figure


def _registration_figure(found: Registration) -> Plot:
    fixed = found.forward.like
    figure = Plot((11, 5.5) if fixed.ndim == 3 else (13, 3.6))
    panels = figure.subplots(*((2, 2) if fixed.ndim == 3 else (1, 4))).ravel()
    target, source, warped = map(shrunk, (fixed, found.moving, found.warped))
    show(panels[0], target, window_of(target), "Fixed")
    show(panels[1], warped, window_of(source), "Warped")
    show(panels[2], source, window_of(source), "Moving")
    jacobian = found.forward.jacobian()
    title = f"Jacobian, {jacobian.min():.2f} (dark) to {jacobian.max():.2f}"
    stretch = shrunk(fixed.with_array(np.round(jacobian, 3)))
    show(panels[3], stretch, window_of(stretch), title, "viridis")
    return figure


def _scores_figure(dices: Sequence[float], scores: Sequence[Row]) -> Plot:
    charts = [chart for chart in agreement_charts(scores) if chart.diagonal]
    figure = Plot((8 if charts else 4, 3.4))
    ranked = figure.add_subplot(1, 1 + bool(charts), 1, xlabel="Cases, the worst first")
    ranked.plot(range(1, len(dices) + 1), dices, ".")
    ranked.set(ylabel="Dice", xticks=[1, len(dices)])
    if charts:
        sizes = figure.add_subplot(1, 2, 2, xlabel=charts[0].x_title, ylabel=charts[0].y_title)
        for chart in charts:
            sizes.plot(*np.array([dot[:2] for dot in chart.dots]).T, ".", label=chart.title)
        sizes.axline((charts[0].dots[0][0],) * 2, slope=1, color="0.6", linestyle="--")
        sizes.legend()
    return figure
