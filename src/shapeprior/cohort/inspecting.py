"""The `inspect` command's call."""

from dataclasses import dataclass
from pathlib import Path

from shapeprior.cohort.ledger import output_folder
from shapeprior.files.listing import PathLike
from shapeprior.files.writing import Row, write_csv
from shapeprior.grid.parallel import Progress, no_progress
from shapeprior.model.model import Model, load_model
from shapeprior.model.shapes import LabelShape
from shapeprior.report.examples import examples_page
from shapeprior.report.page import REPORT, write_page
from shapeprior.shape.outliers import Verdict, judge_examples

_FIGURES = ("embedding", "eigenvalues", "walks", "suspects")
_TABLE = "coordinates.csv"


@dataclass(frozen=True)
class Inspection:
    """A row for each label and example, a `summary` in plain text, the `files` of the table and
    the figures, and the `report` that shows them."""

    rows: tuple[Row, ...]
    summary: str
    files: tuple[Path, ...] = ()
    report: Path | None = None


def inspect_model(
    model: Model | PathLike,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Inspection:
    """Describe what `model` has learned about shape, and which examples look mislabelled.

    The folder `output`, if given, gets `coordinates.csv`, four figures for each label, and
    `report.html`. Examples are numbered from 1 in the order they were learned.
    """
    loaded = model if isinstance(model, Model) else load_model(model)
    verdicts = []
    progress("Checking the examples", 0, len(loaded.shapes))
    for shape in loaded.shapes:
        verdicts.append(judge_examples(shape.prior))
        progress("Checking the examples", len(verdicts), len(loaded.shapes))
    judged = list(zip(loaded.shapes, verdicts, strict=True))
    rows = tuple(row for pair in judged for row in _rows(*pair))
    heading = f"{loaded.ndim}D model of {loaded.example_count} examples"
    heading += " (masks only)" if loaded.looks is None else ""
    summary = "\n".join([heading, *(_summary(*pair) for pair in judged)])
    if output is None:
        return Inspection(rows, summary)

    from shapeprior.report import learned  # Matplotlib is slow to import

    files = {
        f"Label {value}: {kind}": f"{kind}-{value}.png"
        for value in loaded.labels
        for kind in _FIGURES
    }
    names = [_TABLE, *files.values()]
    inputs = [] if isinstance(model, Model) else [model]
    with output_folder(output, "inspect", [*names, REPORT], inputs, overwrite) as folder:
        write_csv(folder / _TABLE, list(dict.fromkeys(key for row in rows for key in row)), rows)
        for done, (shape, own) in enumerate(judged):
            progress("Drawing", done, len(judged))
            figures = (
                learned.embedding_figure(shape),
                learned.spectrum_figure(shape),
                learned.walks_figure(shape),
                learned.suspects_figure(shape, own),
            )
            for kind, figure in zip(_FIGURES, figures, strict=True):
                figure.savefig(folder / f"{kind}-{shape.value}.png", dpi=110)
        write_page(folder, examples_page(loaded, rows, files, _TABLE))
    written = tuple(Path(output) / name for name in names)
    return Inspection(rows, summary, written, Path(output) / REPORT)


def _rows(shape: LabelShape, verdicts: list[Verdict]) -> list[Row]:
    coordinates = shape.prior.embedding.coordinates
    return [
        {
            "label": shape.value,
            "example": shape.examples[verdict.row],
            "scale": float(shape.prior.scales[verdict.row]),
            "novelty": verdict.novelty,
            "suspicion": verdict.suspicion,
            **{f"coordinate_{k}": x for k, x in enumerate(coordinates[verdict.row].tolist(), 1)},
        }
        for verdict in sorted(verdicts, key=lambda verdict: verdict.row)
    ]


def _summary(shape: LabelShape, verdicts: list[Verdict]) -> str:
    prior = shape.prior
    suspects = [str(shape.examples[v.row]) for v in verdicts if v.suspicion > 1]
    advice = (
        f"check example(s) {', '.join(suspects[:10])}" if suspects else "no example looks wrong"
    )
    return (
        f"Label {shape.value}: {len(verdicts)} examples, {prior.embedding.dimension} coordinate(s) "
        f"under the {prior.settings.distance} distance; {advice}."
    )
