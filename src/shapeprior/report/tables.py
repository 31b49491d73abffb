"""Rows of results as tables of text."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shapeprior.grid.overlay import COLOURS

Row = Mapping[str, Any]

FAILED = "failed"
_POWERS = ("", "", "²", "³")


def figure(value: Any) -> str:
    """Return a number with three digits or all its whole ones, and anything else as it is."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Column:
    """How the rows' `key` is shown.

    `form` is a format specification, by default `figure`'s. `power` is that of the unit of length
    in the values. `of_case` joins a case's values to sort by, or is None if that has no sense.
    """

    key: str
    title: str
    form: str = ""
    power: int = 0
    of_case: Callable[[list[Any]], Any] | None = None

    def heading(self, unit: str) -> str:
        return f"{self.title} ({unit}{_POWERS[self.power]})" if self.power else self.title

    def text(self, value: Any) -> str:
        if value is None:
            return "–"
        return format(value, self.form) if self.form else figure(value)

    def values(self, rows: Iterable[Row]) -> list[Any]:
        return [row[self.key] for row in rows if row.get(self.key) is not None]


LABEL = Column("label", "Label")


@dataclass(frozen=True)
class Table:
    """Text `cells` by row. Each row may start with a swatch of one of `colours`."""

    headings: Sequence[str]
    cells: Sequence[Sequence[str]]
    colours: Sequence[str] = ()
    title: str = ""


def table_of(rows: Sequence[Row], columns: Sequence[Column], title: str = "") -> Table:
    """Return the `columns` that any of `rows` fills."""
    used = [column for column in columns if column.values(rows)]
    unit = " or ".join(sorted({row["unit"] for row in rows if row.get("unit")}))
    cells = [[column.text(row.get(column.key)) for column in used] for row in rows]
    return Table([column.heading(unit) for column in used], cells, title=title)


def case_table(rows: Sequence[Row], columns: Sequence[Column]) -> Table:
    """Return one case's table, with each label in the colour that its overlay gives it."""
    table, labels = table_of(rows, columns), list(dict.fromkeys(LABEL.values(rows)))
    if not labels:
        return table
    numbers = (labels.index(row["label"]) % len(COLOURS) for row in rows)
    return Table(table.headings, table.cells, ["#" + COLOURS[n].tobytes().hex() for n in numbers])


def grouped[Key: Hashable](rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    """Return the rows that share each `key`, in the order of first appearance."""
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def by_label(rows: Iterable[Row]) -> dict[tuple[int, str], list[Row]]:
    """Group the rows that have a label by it and their unit, since units cannot share an axis."""
    groups = grouped((row for row in rows if row.get("label")), lambda r: (r["label"], r["unit"]))
    return dict(sorted(groups.items()))


def split_failures(rows: Sequence[Row]) -> tuple[list[Row], dict[str, str]]:
    """Return the rows that did not fail, and the cause of each case that did."""
    failures = {row["case"]: row["cause"] for row in rows if row.get("status") == FAILED}
    return [row for row in rows if row["case"] not in failures], failures
