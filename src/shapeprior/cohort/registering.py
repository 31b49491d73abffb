"""The `register` command's call."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.cohort.ledger import output_folder
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.deform.registration import Registration, register
from shapeprior.files.displacements import write_displacement
from shapeprior.files.listing import PathLike, entry_of
from shapeprior.files.pairing import on_grid_of
from shapeprior.files.reading import read_image, read_mask
from shapeprior.files.writing import write_csv, write_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import Progress, no_progress

SUMMARY = "registration.csv"
_POINTS, _FIELD, _INVERSE = "warped_points.csv", "displacement.mha", "inverse_displacement.mha"


def register_files(
    fixed: PathLike,
    moving: PathLike,
    output: PathLike,
    options: RunOptions = DEFAULT_RUN,
    *,
    moving_labels: PathLike | None = None,
    moving_points: PathLike | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Registration:
    """Register two files, and save the results in the folder `output`.

    It gets `warped.*` and `warped_labels.*` on the fixed image's grid, `warped_points.csv`, the
    fields `displacement.mha` and `inverse_displacement.mha` in ITK's conventions, and
    `registration.csv`. `moving_points` is a CSV file with a header, whose last columns are physical
    coordinates. `settings` are keywords of `register`, or of `RunOptions`.
    """
    options, settings = options.split(settings)
    entries = [entry_of(path) for path in (fixed, moving, moving_labels) if path is not None]
    target, source = (read_image(entry, options.reading) for entry in entries[:2])
    labels = None
    if moving_labels is not None:
        mask = read_mask(entries[2], options.reading)
        try:
            labels = on_grid_of(mask, source, options.reading)
        except InputError as error:
            raise InputError(f"{moving_labels} and {moving}: {error}") from error
    table = None if moving_points is None else _read_points(Path(moving_points), source.ndim)

    extension = entries[0].result_extension
    is_picture = source.array.dtype in (np.uint8, np.uint16) and source.channels in (1, 3)
    warped_extension = ".tif" if extension == ".png" and not is_picture else extension
    warped_name, labels_name = f"warped{warped_extension}", f"warped_labels{extension}"
    names = [warped_name, labels_name, _POINTS, _FIELD, _INVERSE, SUMMARY]
    read = [*(file for entry in entries for file in entry.files), *filter(None, [moving_points])]
    with output_folder(output, "register", names, read, options.overwrite) as folder:
        progress("Registering", 0, 1)
        try:
            found = register(target, source, **settings)
        except InputError as error:
            raise InputError(f"{moving} onto {fixed}: {error}") from error
        progress("Registering", 1, 1)
        progress("Saving", 0, 1)
        summary = {
            "fixed": str(fixed),
            "moving": str(moving),
            "status": found.status,
            "correlation": found.correlation,
            "smallest_jacobian": float(found.forward.jacobian().min()),
        }
        write_csv(folder / SUMMARY, list(summary), [summary])
        warped = found.warped
        if warped_extension == ".png":
            warped = warped.with_array(np.rint(warped.array).astype(source.array.dtype))
        write_image(folder / warped_name, warped)
        if labels is not None:
            write_image(folder / labels_name, found.warp_labels(labels))
        if table is not None:
            columns, rows, points = table
            moved = found.warp_points(points).tolist()
            cells = ([*row[: -source.ndim], *at] for row, at in zip(rows, moved, strict=True))
            write_csv(
                folder / _POINTS, columns, (dict(zip(columns, c, strict=True)) for c in cells)
            )
        write_displacement(folder / _FIELD, target, found.forward.displacement(), source)
        write_displacement(folder / _INVERSE, source, found.inverse.displacement(), target)
        progress("Saving", 1, 1)
    return found


def _read_points(path: Path, ndim: int) -> tuple[list[str], list[list[str]], Array]:
    """Return a table's header, its rows, and its last `ndim` columns as numbers."""
    remedy = (
        f"Give a CSV file with a header of distinct names, and {ndim} coordinates last in a row."
    )
    try:
        columns, *rows = filter(None, csv.reader(path.read_text("utf-8-sig").splitlines()))
        points = np.array(rows, str).reshape(len(rows), len(columns))[:, -ndim:].astype(float)
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as points. {remedy}") from error
    named = len(set(columns)) == len(columns) >= ndim and any(map(str.isalpha, columns[-1]))
    if not (named and np.isfinite(points).all()):
        raise InputError(f"{path} cannot be read as points. {remedy}")
    return columns, rows, points
