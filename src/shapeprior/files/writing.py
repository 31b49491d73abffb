"""Saving images, masks and tables."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shapeprior.files.atomic import atomic_write
from shapeprior.files.formats import writer_of
from shapeprior.files.listing import PathLike
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image

Row = Mapping[str, object]

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_image(path: PathLike, image: Image) -> None:
    """Save an image or mask in the format that `path` names, with its source file's geometry."""
    path = Path(path)
    module = writer_of(path)
    with atomic_write(path) as temporary:
        try:
            module.write(temporary, image)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


def write_csv(path: PathLike, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Save a UTF-8 table; a missing value or None is an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    with (
        atomic_write(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.8g}"
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
