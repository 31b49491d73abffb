"""The report of `evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, stdev

from shapeprior.report.charts import Scatter, scatter_of
from shapeprior.report.outlines import CARD_WIDTHS, SIZES
from shapeprior.report.page import Card, Page, address
from shapeprior.report.pictures import OVERLAYS, picture_file
from shapeprior.report.tables import (
    LABEL,
    Column,
    Row,
    Table,
    by_label,
    grouped,
    split_failures,
    table_of,
)
from shapeprior.shape.metrics import AREA_GRADES, area_grade

DICE = Column("dice", "Dice", ".3f", of_case=fmean)
METRICS = (
    DICE,
    Column("hausdorff95", "Hausdorff 95%", power=1, of_case=fmean),
    Column("surface_distance", "Mean surface", power=1, of_case=fmean),
)

_SIZE_ERROR = Column("size_error", "Size", "+.0%", of_case=fmean)
_SPREAD = 1.96  # standard deviations, which hold 95% of normal differences
_OFF = {
    "fair": f"size off by over {AREA_GRADES['accurate']:.0%}",
    "failed": f"size off by over {AREA_GRADES['fair']:.0%}",
}


def scores_page(scores: Sequence[Row], means: Sequence[Row], grades: Mapping[str, int]) -> Page:
    """Return the report on `scores`, which have the fields of a `Score`.

    `means` has a row for each label, and last one for all.
    """
    rows, failures = split_failures(scores)
    cases = grouped(rows, lambda row: row["case"]).values()
    cards = sorted(map(_card, cases), key=lambda card: fmean(DICE.values(card.rows)))
    return Page(
        "Evaluation",
        cards,
        "Error",
        [LABEL, *METRICS, _SIZE_ERROR],
        CARD_WIDTHS[max(row["ndim"] for row in scores)],
        {
            "cases": str(means[-1]["cases"]),
            "mean Dice": DICE.text(means[-1]["dice"]),
            f"within {AREA_GRADES['accurate']:.0%} in size": str(grades["accurate"]),
        },
        "The outline in colour is the prediction. Dashes show the truth where it lies elsewhere. "
        "Size is the error in area or volume.",
        failures,
        [means_table(means), _agreement_table(rows)],
        agreement_charts(rows),
    )


def means_table(means: Sequence[Row]) -> Table:
    return table_of(means, [LABEL, Column("cases", "Cases"), *METRICS], "Mean scores")


def agreement_charts(scores: Sequence[Row]) -> list[Scatter]:
    """Return for each label the predicted against the true size, and a Bland-Altman plot."""
    charts = []
    for (label, _), rows in _measured(scores).items():
        size = SIZES[rows[0]["ndim"]]
        true, found, mean, difference = (
            replace(size, key=key, title=title)
            for key, title in {
                "true_size": "True",
                "size": "Predicted",
                "mean": "Mean of both",
                "difference": "Predicted − true",
            }.items()
        )
        charts.append(scatter_of(f"Label {label}: {size.key}s", rows, true, found, diagonal=True))
        chart = scatter_of(f"Label {label}: agreement of {size.key}s", rows, mean, difference)
        charts.append(replace(chart, levels=_limits(difference.values(rows))))
    return charts


def _measured(scores: Sequence[Row]) -> dict[tuple[int, str], list[Row]]:
    """Group the scores that have a prediction's size, with its difference from the truth."""
    return by_label(
        {**s, "mean": (s["size"] + s["true_size"]) / 2, "difference": s["size"] - s["true_size"]}
        for s in scores
        if s["size"] is not None
    )


def _limits(differences: Sequence[float]) -> dict[str, float]:
    bias = fmean(differences)
    if len(differences) < 2:
        return {"Bias": bias}
    reach = _SPREAD * stdev(differences)
    return {"Bias": bias, "Lower limit": bias - reach, "Upper limit": bias + reach}


def _agreement_table(scores: Sequence[Row]) -> Table:
    lines = []
    for (label, unit), rows in _measured(scores).items():
        name = replace(SIZES[rows[0]["ndim"]], title=f"Label {label}").heading(unit)
        true = fmean(row["true_size"] for row in rows)
        lines.append({"": name, "True mean": true, **_limits([row["difference"] for row in rows])})
    titles = ("", "True mean", "Bias", "Lower limit", "Upper limit")
    return table_of(lines, [Column(t, t) for t in titles], "Agreement of sizes, with 95% limits")


def _card(scores: Sequence[Row]) -> Card:
    name, grade = scores[0]["case"], area_grade(scores[0]["area_error"])
    warnings = sorted({score["status"] for score in scores} - {"ok"})
    tags = [_OFF[grade]] if grade == "fair" else []
    if grade == "failed" and not warnings:
        warnings.append(_OFF[grade])
    rows = [
        {**score, "size_error": score["size"] / score["true_size"] - 1}
        if score["true_size"] and score["size"] is not None
        else score
        for score in scores
    ]
    return Card(name, address(picture_file(OVERLAYS, name)), rows, warnings, tags)
