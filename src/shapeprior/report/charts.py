"""Scatter charts, laid out for SVG. Matplotlib takes longer to import than a case to segment."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from shapeprior.report.tables import Column, Row

_PREFIXES = (1e6, "M"), (1e3, "k"), (1, "")
_ROOM = 0.06  # share of a side that a mark's text needs


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto shares of a side, from 0 to 1."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> Axis:
        low, high = min(values), max(values)
        margin = 0.06 * max(high - low, 1e-2 * max(abs(low), abs(high))) or 1.0
        return cls(low - margin, high + margin)

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The shares and texts of two to five round values."""
        least = (self.high - self.low) / 5
        decade = 10.0 ** math.floor(math.log10(least))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        size, prefix = next(pair for pair in _PREFIXES if step >= pair[0] or pair[0] == 1)
        return [
            (self.share(n * step), f"{n * step / size:.7g}{prefix if n else ''}") for n in counts
        ]


@dataclass(frozen=True)
class Scatter:
    """A dot (x, y, case) for each of `dots`, among `marks` (x, y, text) that stand for no case.

    `levels` names heights to draw a line at, and `diagonal` draws the line y = x.
    """

    title: str
    x_title: str
    y_title: str
    dots: Sequence[tuple[float, float, str]]
    marks: Sequence[tuple[float, float, str]] = ()
    levels: Mapping[str, float] = field(default_factory=dict)
    diagonal: bool = False

    @cached_property
    def axes(self) -> tuple[Axis, Axis]:
        xs, ys, _ = zip(*self.dots, *self.marks, strict=True)
        if self.diagonal:
            return Axis.around(xs + ys), Axis.around(xs + ys)
        return Axis.around(xs), Axis.around((*ys, *self.levels.values()))

    @property
    def legible_marks(self) -> list[tuple[float, float, str]]:
        """The marks at their shares of the sides, without the texts that would overlap."""
        across, up = self.axes
        marks: list[tuple[float, float, str]] = []
        for x, y, text in ((across.share(x), up.share(y), text) for x, y, text in self.marks):
            crowded = any(t and max(abs(x - u), abs(y - v)) < _ROOM for u, v, t in marks)
            marks.append((x, y, "" if crowded else text))
        return marks


def scatter_of(
    title: str, rows: Sequence[Row], x: Column, y: Column, diagonal: bool = False
) -> Scatter:
    """Plot the `rows` that fill both columns. They share one unit."""
    both = [row for row in rows if None not in (row.get(x.key), row.get(y.key))]
    unit = both[0].get("unit", "") if both else ""
    dots = [(row[x.key], row[y.key], row["case"]) for row in both]
    return Scatter(title, x.heading(unit), y.heading(unit), dots, diagonal=diagonal)
