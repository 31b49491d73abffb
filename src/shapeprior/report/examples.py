"""The report of `inspect`."""

from collections.abc import Mapping, Sequence

from shapeprior.model.model import Model
from shapeprior.report.outlines import NOVELTY, example_icon
from shapeprior.report.page import Card, Page, address
from shapeprior.report.tables import Column, Row, Table

_CARD_WIDTH = 210
_COLUMNS = (
    Column("suspicion", "Suspicion", ".1f", of_case=max),
    NOVELTY,
    Column("scale", "Scale", ".2f", of_case=max),
)


def examples_page(
    model: Model, rows: Sequence[Row], figures: Mapping[str, str], table_file: str
) -> Page:
    """Return the report on `inspect`'s rows, given the files of its `figures` by title."""
    shapes = {shape.value: shape for shape in model.shapes}
    cards = [
        Card(
            f"Example {row['example']}" + f", label {row['label']}" * (len(shapes) > 1),
            example_icon(shapes[row["label"]], row["example"]),
            [{column.key: row[column.key] for column in _COLUMNS}],
            ["check"] if row["suspicion"] > 1 else [],
        )
        for row in sorted(rows, key=lambda row: -row["suspicion"])
    ]
    return Page(
        f"{model.ndim}D model",
        cards,
        "Doubt",
        _COLUMNS,
        _CARD_WIDTH,
        model_facts(model) | {"to check": str(sum(bool(card.warnings) for card in cards))},
        "Suspicion is above 1 if an example lies far from all others or has a clear flaw. The "
        "model's .examples.csv names the examples.",
        tables=[labels_table(model)],
        figures={title: address(file) for title, file in figures.items()},
        links=[table_file],
    )


def model_facts(model: Model) -> dict[str, str]:
    facts = {"examples" if model.looks else "examples, masks only": str(model.example_count)}
    if model.expected_dice is not None:
        facts["expected Dice"] = f"{model.expected_dice:.2f}"
    return facts


def labels_table(model: Model) -> Table:
    cells = [
        [str(n) for n in (s.value, len(s.examples), s.prior.embedding.dimension)]
        + [s.prior.settings.distance]
        for s in model.shapes
    ]
    return Table(["Label", "Examples", "Coordinates", "Distance"], cells, title="Shapes")
