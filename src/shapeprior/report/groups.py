"""The reports of `classify` and `mean`, which sort whole images into groups."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from shapeprior.report.charts import scatter_of
from shapeprior.report.page import RESULTS, Card, Page, address
from shapeprior.report.pictures import THUMBNAILS, picture_file
from shapeprior.report.tables import Column, Row, split_failures, table_of

_CARD_WIDTHS = {2: 200, 3: 420}
_MARGIN = Column("margin", "Margin", of_case=min)
_CORRELATION = Column("correlation", "Correlation", ".3f", of_case=min)
_CONTRAST = Column("contrast", "Contrast", of_case=max)


def classes_page(ndim: int, examples: Sequence[str], table: Sequence[Row]) -> Page:
    """Return the report on `classify`'s table. `examples` has the class of each example."""
    rows, failures = split_failures(table)
    rows.sort(key=lambda row: _lowest_first(row, _MARGIN))
    classes = []
    for name, count in Counter(examples).items():
        margins = _MARGIN.values(row for row in rows if row["class"] == name)
        middle = float(np.median(margins)) if margins else None
        classes.append(
            {"Class": name, "Examples": count, "Cases": len(margins), "Median margin": middle}
        )
    return Page(
        "Classification",
        [_card(row, [], [row["class"]]) for row in rows],
        "Doubt",
        [Column("runner_up", "Runner-up"), _MARGIN],
        _CARD_WIDTHS[ndim],
        {"cases": str(len(table)), "classes": str(len(classes))},
        "The margin is the lead of a case's class over the runner-up.",
        failures,
        [table_of(classes, [Column(title, title) for title in classes[0]], "Classes")],
    )


def mean_page(
    ndim: int, means: Sequence[str], figures: Mapping[str, str], table: Sequence[Row]
) -> Page:
    """Return the report on `mean`'s table, given its `means`' files and its `figures` by title."""
    rows, failures = split_failures(table)
    rows.sort(key=lambda row: (row["status"] == "ok", _lowest_first(row, _CORRELATION)))
    cards = [
        _card(
            row,
            [] if row["status"] == "ok" else [f"left out: {row['status']}"],
            [f"cluster {row['cluster']}"] if len(means) > 1 else [],
        )
        for row in rows
    ]
    facts = {"cases": str(len(table)), "averaged": str(sum(not card.warnings for card in cards))}
    return Page(
        "Mean image",
        cards,
        "Doubt",
        [_CORRELATION, _CONTRAST],
        _CARD_WIDTHS[ndim],
        facts | ({"clusters": str(len(means))} if len(means) > 1 else {}),
        "Both figures compare a case with its mean once they are aligned. The contrast is the "
        "mean squared difference.",
        failures,
        charts=[scatter_of("Each case's fit", rows, _CORRELATION, _CONTRAST)],
        figures={title: address(file) for title, file in figures.items()},
        links=[*means, RESULTS],
    )


def _lowest_first(row: Row, column: Column) -> float:
    return min(column.values([row]), default=-np.inf)


def _card(row: Row, warnings: Sequence[str], tags: Sequence[str]) -> Card:
    return Card(row["case"], address(picture_file(THUMBNAILS, row["case"])), [row], warnings, tags)
