"""What a report holds, and its HTML. The same page always gives the same bytes."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from shapeprior import __version__
from shapeprior.files.atomic import atomic_write
from shapeprior.report.charts import Scatter
from shapeprior.report.tables import Column, Row, Table, case_table

REPORT, RESULTS = "report.html", "results.csv"


@dataclass(frozen=True)
class Card:
    """One case.

    Attributes
    ----------
    picture
        Its picture's URL.
    warnings, tags
        Words to filter by. A case with `warnings` stands out.
    examples
        For each row, the numbers of the nearest examples.
    """

    name: str
    picture: str
    rows: Sequence[Row]
    warnings: Sequence[str] = ()
    tags: Sequence[str] = ()
    examples: Sequence[Sequence[int]] = ()


@dataclass(frozen=True)
class Page:
    """A report.

    Attributes
    ----------
    cards, order
        The cases, the most doubtful first, and a name for that order.
    columns
        What each card shows of its rows.
    width
        The least width of a card, in CSS pixels.
    facts
        Headline figures, by their captions.
    note
        How to read the cards.
    figures
        The URL of each figure, by its caption.
    icons
        The URL of each example's picture, by label and number.
    links
        Files beside the page.
    """

    title: str
    cards: Sequence[Card]
    order: str
    columns: Sequence[Column]
    width: int
    facts: Mapping[str, str]
    note: str
    failures: Mapping[str, str] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    charts: Sequence[Scatter] = ()
    figures: Mapping[str, str] = field(default_factory=dict)
    icons: Mapping[tuple[int, int], str] = field(default_factory=dict)
    links: Sequence[str] = (RESULTS,)


Reporter = Callable[[Sequence[Row]], Page]
"""Makes a command's page from the rows of its table."""


def address(file: str) -> str:
    """Return the URL of a file given by its path from the page's folder."""
    return quote(os.fsencode(file))


def write_page(folder: Path, page: Page) -> None:
    """Save `page` as `REPORT` in `folder`."""
    rows = [row for card in page.cards for row in card.rows]
    sorts = [column for column in page.columns if column.of_case and column.values(rows)]
    text = render(
        "page.html",
        page=page,
        version=__version__,
        sorts=sorts,
        cards=[(c, case_table(c.rows, page.columns), _keys(c, sorts)) for c in page.cards],
        charts=[chart for chart in page.charts if chart.dots],
        warned={card.name for card in page.cards if card.warnings},
        warnings=Counter(word for card in page.cards for word in card.warnings),
        tags=Counter(sorted(word for card in page.cards for word in card.tags)),
    )
    with atomic_write(folder / REPORT) as temporary:
        temporary.write_bytes(text.encode(errors="backslashreplace"))


def render(template: str, **values: Any) -> str:
    """Fill one of the templates. Whatever text the values hold stays text."""
    return _templates().get_template(template).render(values)


def _keys(card: Card, sorts: Sequence[Column]) -> list[Any]:
    found = ((column.of_case, column.values(card.rows)) for column in sorts)
    return [of_case(values) if of_case and values else None for of_case, values in found]


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("shapeprior.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
