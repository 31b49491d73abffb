"""Tables with a row for each case, as spreadsheets save them."""

import codecs
import csv
import io
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

from shapeprior.files.formats import extension_of
from shapeprior.files.names import folded, without_suffix
from shapeprior.grid.errors import InputError


@dataclass(frozen=True)
class Membership:
    """A case's row of `--groups`. A cell that is empty or absent is None."""

    group: str | None
    subject: str | None


def read_groups(path: str | os.PathLike[str]) -> dict[str, Membership]:
    """Read a CSV with the columns `case`, and `group` or `subject` or both, by case."""
    rows = read_table(Path(path))
    if not {"group", "subject"} & next(iter(rows.values())).keys():
        raise InputError(f"{path} has no column 'group' or 'subject'. Add one to its first row.")
    spelling: dict[tuple[str, str], str] = {}

    def cell(row: dict[str, str], column: str) -> str | None:
        text = row.get(column, "")
        return spelling.setdefault((column, folded(text)), text) or None

    return {
        case: Membership(cell(row, "group"), cell(row, "subject")) for case, row in rows.items()
    }


def groups_of(path: str | os.PathLike[str], names: Iterable[str]) -> list[Membership]:
    """Return the row of `read_groups` for each case of `names`, and refuse a case without one."""
    index = _indexed(read_groups(path))
    return [_row_of(index, name, path) for name in names]


def spacing_of(path: str | os.PathLike[str], name: str) -> tuple[float, ...]:
    """Return a case's pixel size from a CSV: its `spacing`, or its ([`z`,] `y`, `x`)."""
    try:
        status = Path(path).stat()
    except OSError as error:
        raise InputError(f"--spacing {path} cannot be read. Give sizes or a CSV file.") from error
    row = _row_of(
        _cached_index(Path(path).absolute(), status.st_mtime_ns, status.st_size), name, path
    )
    y, x, z = (row.get(axis) or row.get(f"spacing_{axis}") for axis in "yxz")
    cells = [y, x] if y or x else [row.get("spacing")] * (2 if z else 1)
    try:
        steps = tuple(float((cell or "").replace(",", ".")) for cell in [z] * bool(z) + cells)
    except ValueError:
        steps = (0.0,)
    if not all(0 < step < math.inf for step in steps):
        raise InputError(
            f"{path} has no usable size for '{name}'. Give numbers above zero in a column "
            "'spacing', or in the columns 'x', 'y' and, for volumes, 'z'."
        )
    return steps


def read_table(path: Path) -> dict[str, dict[str, str]]:
    """Return each row's cells by its `case`, under the columns' names in lower case."""
    text = _text(path)
    if text[:4].lower() == "sep=":
        text = text.partition("\n")[2]
    for delimiter in ",;\t|":
        try:
            table = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
        except csv.Error as error:
            raise InputError(f"{path} cannot be read ({error}). Save it as CSV.") from error
        lines = [[cell.strip() for cell in line] for line in table if "".join(line).strip()]
        columns = [cell.lower() for cell in lines[0]] if lines else []
        if "case" in columns:
            break
    else:
        raise InputError(f"{path} has no column 'case'. Name the columns in its first row.")
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path} has two columns '{twice[0]}'. Keep one.")
    rows: dict[str, dict[str, str]] = {}
    seen: dict[str, dict[str, str]] = {}
    for line in lines[1:]:
        row = dict(zip(columns, line + [""] * len(columns), strict=False))
        case = row.pop("case")
        if not case or any(line[len(columns) :]):
            raise InputError(
                f"{path} has a row with no case or with too many cells ({', '.join(line)}). "
                "Correct that row."
            )
        if seen.setdefault(_key(case), row) != row:
            raise InputError(f"{path} has two rows for '{case}' that differ. Keep one.")
        rows[case] = row
    if not rows:
        raise InputError(f"{path} has no row below its header. Add a row for each case.")
    return rows


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook. Save it as CSV.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:  # Excel's plain CSV on Windows
        return data.decode("cp1252", "replace")


def _key(case: str) -> str:
    # An apostrophe is how spreadsheets, and `write_csv`, mark a cell as text.
    case = case.removeprefix("'").replace("\\", "/")
    return folded(case[: len(case) - len(extension_of(Path(case)) or "")])


def _indexed[T](rows: Mapping[str, T]) -> dict[str, T]:
    return {_key(case): row for case, row in rows.items()}


@lru_cache(maxsize=4)
def _cached_index(path: Path, *version: int) -> dict[str, dict[str, str]]:
    return _indexed(read_table(path))


def _row_of[T](index: Mapping[str, T], name: str, path: object) -> T:
    whole = folded(name)
    plain, last = without_suffix(whole), PurePosixPath(whole).name
    # Spreadsheets drop the leading zeros of a name that is a number.
    number = str(int(plain)) if plain.isdecimal() else plain
    for key in whole, plain, last, without_suffix(last), number:
        if key in index:
            return index[key]
    alike = [row for key, row in index.items() if without_suffix(key) == plain]
    if len(alike) != 1:
        raise InputError(f"{path} has no row for the case '{name}'. Add one.")
    return alike[0]
