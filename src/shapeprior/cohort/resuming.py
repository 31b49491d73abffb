"""Bringing one case's outputs up to date."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.cohort.case import Case
from shapeprior.cohort.fingerprints import digest_of, fingerprint
from shapeprior.cohort.ledger import Ledger, Record
from shapeprior.cohort.outputs import DRAWN_FROM_MASK, describe_mask
from shapeprior.files.listing import Entry
from shapeprior.files.options import ReadOptions
from shapeprior.files.pairing import on_grid_of
from shapeprior.files.reading import read_mask
from shapeprior.files.tables import spacing_of
from shapeprior.files.writing import Row
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image

CORRECTED = "corrected"

Work = Callable[[Case], Iterable[Row]]


def update_case(work: Work, ledger: Ledger, settings: str, case: Case) -> tuple[list[Row], bool]:
    """Return the rows of `case`, and whether they come from an earlier run.

    `work` runs only if an output is missing, or the input or `settings` have changed. A mask that
    someone has corrected stays, and is measured instead.
    """
    record = ledger.read(case.name)
    wanted, corrected = _wanted(ledger, record, settings, case)
    if ledger.holds(record, wanted):
        return list(record.rows), True
    with ledger.staging() as folder:
        staged = replace(case, folder=folder)
        found = _measure_again(staged, case.mask_path, record) if corrected else work(staged)
        wanted.rows = [{column: _plain(value) for column, value in row.items()} for row in found]
        others = [file for file in record.files if not file.startswith(DRAWN_FROM_MASK)]
        ledger.publish(case.name, folder, wanted, keep=others if corrected else ())
    return list(wanted.rows), False


def give_up(ledger: Ledger, settings: str, case: Case) -> list[Row] | None:
    """Remove the outputs of a case that failed, so that none passes for a result.

    If they are up to date, and so only a worker failed, they stay and their rows are returned.
    """
    record = ledger.read(case.name)
    with suppress(InputError, OSError):
        if ledger.holds(record, _wanted(ledger, record, settings, case)[0]):
            return list(record.rows)
    with suppress(OSError):
        ledger.withdraw(case.name)
    return None


def source_fingerprint(*entries: Entry) -> str:
    """Return the `Record.source` of a case with these inputs."""
    return fingerprint([digest_of(file) for entry in entries for file in entry.files])


def read_saved_mask(path: Path, image: Image, reading: ReadOptions) -> Array:
    """Read a mask in an output folder onto the grid of `image`; the inputs' flags do not apply."""
    as_saved = ReadOptions(invert=False, mask_grid="upright", max_values=reading.max_values)
    return on_grid_of(read_mask(path, as_saved), image, as_saved).array


def _wanted(ledger: Ledger, record: Record, settings: str, case: Case) -> tuple[Record, bool]:
    """Return the fingerprints of up-to-date outputs, and whether the mask has been corrected."""
    source = source_fingerprint(case.entry, *case.companions)
    corrected = not ledger.overwrite and case.entry.mask_file in ledger.altered(record)
    if corrected and record.source != source:
        raise InputError(
            f"The input has changed since {case.mask_path} was corrected. Move that mask away, "
            "or replace it with --overwrite."
        )
    correction = digest_of(case.mask_path) if corrected else None
    return Record({}, source, fingerprint(settings, _reading(case), correction)), corrected


def _reading(case: Case) -> object:
    """Return the reading options, with the case's own row in place of a table of spacings."""
    reading = case.options.reading
    if not isinstance(reading.spacing, str | os.PathLike):
        return reading
    with suppress(InputError):  # a file with a pixel size of its own needs no row
        return replace(reading, spacing=spacing_of(reading.spacing, case.name))
    return replace(reading, spacing=None), "no row"


def _measure_again(case: Case, corrected: Path, record: Record) -> list[Row]:
    image = case.read_image()
    mask = read_saved_mask(corrected, image, case.options.reading)
    earlier = (row["label"] for row in record.rows if row.get("label"))
    labels = sorted({*earlier, *np.unique(mask[mask > 0]).tolist()})
    return [{**row, "status": CORRECTED} for row in describe_mask(case, image, mask, labels)]


def _plain(value: Any) -> Any:
    """Return a cell as a record gives it back, so that a resumed run has the same table."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not np.isfinite(value):
        return None
    if value is None or isinstance(value, int | float):
        return value
    return str(value).encode(errors="backslashreplace").decode()
