"""The reports of `segment` and `repair`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.model.model import Model
from shapeprior.model.repairing import Repair
from shapeprior.model.result import FOUND, NOT_FOUND
from shapeprior.model.shapes import LabelShape
from shapeprior.report.charts import Scatter, scatter_of
from shapeprior.report.page import Card, Page, address
from shapeprior.report.pictures import OVERLAYS, icon_address, picture_file
from shapeprior.report.silhouettes import silhouette
from shapeprior.report.tables import LABEL, Column, Row, Table, by_label, grouped, split_failures

CARD_WIDTHS = {2: 310, 3: 560}
SIZES = {
    2: Column("area", "Area", power=2, of_case=sum),
    3: Column("volume", "Volume", power=3, of_case=sum),
}
CONFIDENCE = Column("confidence", "Confidence", ".3f", of_case=min)
NOVELTY = Column("novelty", "Novelty", ".1f", of_case=max)
CHANGES = (
    Column("added", "Added", ".2%", of_case=max),
    Column("removed", "Removed", ".2%", of_case=max),
)

_CHANGED = Column("changed", "Changed share")
_NOVELTY_BEFORE = Column("novelty_before", "Novelty before")
_PLACE = Column("coordinate_1", "Coordinate 1"), Column("coordinate_2", "Coordinate 2")
_NEAREST, _ICON = 3, 96  # examples shown for each label; pixels
_ON_NOVELTY = "Novelty is the distance to the nearest example's shape, where about 1 is usual."


def segment_page(model: Model, table: Sequence[Row]) -> Page:
    """Return the report on the rows of `segment`'s table."""
    rows, failures = split_failures(table)
    cards = sorted(map(_segment_card, _cases(rows)), key=_certainty)
    size, groups = SIZES[model.ndim], by_label(_present(model, rows))
    facts = {
        "cases": str(len(cards) + len(failures)),
        "to review": str(sum(bool(card.warnings) for card in cards)),
    }
    if confidences := CONFIDENCE.values(rows):
        facts["median confidence"] = CONFIDENCE.text(np.median(confidences))
    several = any(row.get("instance", 1) > 1 for row in rows)
    return Page(
        "Segmentation",
        cards,
        "Doubt",
        [LABEL, *[Column("instance", "Object")] * several, size, CONFIDENCE, NOVELTY],
        CARD_WIDTHS[model.ndim],
        facts,
        f"Confidence is the Dice to expect. {_ON_NOVELTY} The model's .examples.csv names the "
        "examples.",
        failures,
        [_sizes(size, groups)],
        [
            *(_embedding(shape, rows) for shape in model.shapes),
            *(
                scatter_of(f"Label {label}: {size.key}s", own, size, CONFIDENCE)
                for (label, _), own in groups.items()
            ),
        ],
        icons=_icons(model, cards),
    )


def repair_page(model: Model, table: Sequence[Row]) -> Page:
    """Return the report on the rows of `repair`'s table."""
    rows, failures = split_failures(table)
    cards = sorted(map(_repair_card, _cases(rows)), key=lambda card: -_change(card.rows))
    size, groups = SIZES[model.ndim], by_label(_present(model, rows))
    charts = []
    for (label, _), own in groups.items():
        title = f"Label {label}: novelty before and after"
        charts.append(scatter_of(title, own, _NOVELTY_BEFORE, NOVELTY, diagonal=True))
        charts.append(scatter_of(f"Label {label}: {size.key}s", own, size, _CHANGED))
    return Page(
        "Repair",
        cards,
        "Change",
        [LABEL, size, *CHANGES, NOVELTY],
        CARD_WIDTHS[model.ndim],
        {
            "cases": str(len(cards) + len(failures)),
            "repaired": str(sum(_change(card.rows) > 0 for card in cards)),
        },
        f"The outline in colour is the repaired one. Dashes show where it was. {_ON_NOVELTY}",
        failures,
        [_sizes(size, groups)],
        charts,
        icons=_icons(model, cards),
    )


def labels_before(repair: Repair) -> Array:
    """Return the mask as it was. One of a single value takes the label that the repair gave it."""
    before, labels = repair.original.array, list(repair.labels)
    if np.isin(before, labels).any():
        return before
    return (before > 0) * repair.mask.dtype.type(labels[0])


def example_icon(shape: LabelShape, number: int) -> str:
    """Return the URL of a small picture of the example `number`."""
    return icon_address(silhouette(shape.prior.maps[shape.examples.index(number)]), _ICON)


def _cases(rows: Sequence[Row]) -> list[list[Row]]:
    return list(grouped(rows, lambda row: row["case"]).values())


def _present(model: Model, rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.get(SIZES[model.ndim].key)]


def _card(rows: Sequence[Row], warnings: Sequence[str]) -> Card:
    name = rows[0]["case"]
    statuses = sorted({row["status"] for row in rows} - {FOUND, *warnings})
    nearest = [(row.get("nearest_examples") or "").split()[:_NEAREST] for row in rows]
    picture = address(picture_file(OVERLAYS, name))
    return Card(name, picture, rows, warnings, statuses, [list(map(int, n)) for n in nearest])


def _segment_card(rows: Sequence[Row]) -> Card:
    warnings = {
        NOT_FOUND if row["status"] == NOT_FOUND else "review"
        for row in rows
        if row.get("review") == "yes"
    }
    return _card(rows, sorted(warnings))


def _repair_card(rows: Sequence[Row]) -> Card:
    return _card(rows, ["repaired"] if _change(rows) else [])


def _certainty(card: Card) -> tuple[bool, float]:
    """A mask that someone has corrected has no confidence, and comes last."""
    return not card.warnings, min(CONFIDENCE.values(card.rows), default=np.inf)


def _change(rows: Sequence[Row]) -> float:
    return max(_CHANGED.values(rows), default=0)


def _icons(model: Model, cards: Sequence[Card]) -> dict[tuple[int, int], str]:
    shapes = {shape.value: shape for shape in model.shapes}
    shown = {
        (row["label"], number)
        for card in cards
        for row, numbers in zip(card.rows, card.examples, strict=True)
        for number in numbers
    }
    return {(label, number): example_icon(shapes[label], number) for label, number in sorted(shown)}


def _sizes(size: Column, groups: dict[tuple[int, str], list[Row]]) -> Table:
    cells = []
    for (label, unit), rows in groups.items():
        marks = np.percentile(size.values(rows), [0, 25, 50, 75, 100]).tolist()
        title = replace(size, title=f"Label {label}").heading(unit)
        cells.append([title, str(len(rows)), *map(size.text, marks)])
    headings = ["", "Found", "Least", "25%", "Median", "75%", "Most"]
    return Table(headings, cells, title=f"{size.title}s")


def _embedding(shape: LabelShape, rows: Sequence[Row]) -> Scatter:
    """Plot the cases among the examples. An embedding of one coordinate has novelty upwards."""
    embedding = shape.prior.embedding
    places = np.pad(embedding.extend(shape.prior.between), [(0, 0), (0, 2)])[:, :2].tolist()
    chart = scatter_of(
        f"Label {shape.value}: cases among examples (+)",
        [row for row in rows if row.get("label") == shape.value],
        _PLACE[0],
        _PLACE[1] if embedding.dimension > 1 else NOVELTY,
    )
    marks = [(x, y, str(n)) for (x, y), n in zip(places, shape.examples, strict=True)]
    return replace(chart, marks=marks)
