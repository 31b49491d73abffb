"""Reading back the tables that the commands write."""

import csv
from pathlib import Path

from shapeprior.grid.errors import InputError


def read_rows(path: Path) -> list[dict[str, str]]:
    """Return the rows of a table from `write_csv`, as text. A formula keeps its apostrophe."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file, restval=""))
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read ({cause}). Run its command again.") from error
