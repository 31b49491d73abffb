"""The `register` command's call."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.cohort.guards import check_outputs, in_the_way
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.deform.deformation import Deformation
from shapeprior.deform.registration import Registration, register
from shapeprior.files.atomic import atomic_write
from shapeprior.files.headers import LPS_TO_RAS, header_of
from shapeprior.files.listing import PathLike, entry_of
from shapeprior.files.pairing import on_grid_of
from shapeprior.files.reading import read_image, read_mask
from shapeprior.files.writing import write_csv, write_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, transform_points
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import Progress, no_progress

SUMMARY = "registration.csv"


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
    folder = Path(output)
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
    names = (
        *(f"warped{warped_extension}", f"warped_labels{extension}", "warped_points.csv"),
        *("displacement.mha", "inverse_displacement.mha", SUMMARY),
    )
    paths = [folder / name for name in names]
    read = [file for entry in entries for file in entry.files]
    check_outputs(paths, read if moving_points is None else [*read, moving_points])
    present = [path for path in paths if path.exists()]
    if present and not (options.overwrite or (folder / SUMMARY).exists()):
        raise in_the_way(present[0])

    progress("Registering", 0, 1)
    try:
        found = register(target, source, **settings)
    except InputError as error:
        raise InputError(f"{moving} onto {fixed}: {error}") from error
    progress("Registering", 1, 1)
    progress("Saving", 0, 1)
    for path in present:  # nothing of another registration may stay beside these results
        path.unlink()
    warped_path, labels_path, points_path, field_path, inverse_path, summary_path = paths
    summary = {
        "fixed": str(fixed),
        "moving": str(moving),
        "status": found.status,
        "correlation": found.correlation,
        "smallest_jacobian": float(found.forward.jacobian().min()),
    }
    write_csv(summary_path, list(summary), [summary])
    warped = found.warped
    if warped_extension == ".png":
        warped = warped.with_array(np.rint(warped.array).astype(source.array.dtype))
    write_image(warped_path, warped)
    if labels is not None:
        write_image(labels_path, found.warp_labels(labels))
    if table is not None:
        columns, rows, points = table
        moved = found.warp_points(points).tolist()
        cells = ([*row[: -source.ndim], *point] for row, point in zip(rows, moved, strict=True))
        write_csv(points_path, columns, (dict(zip(columns, row, strict=True)) for row in cells))
    _write_field(field_path, found.forward, source)
    _write_field(inverse_path, found.inverse, target)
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


def _write_field(path: Path, deformation: Deformation, source: Image) -> None:
    """Save the moves to `source`, as ITK's DisplacementFieldTransform takes them."""
    import SimpleITK

    like = deformation.like
    here, sides = _itk_geometry(like)
    ndim = len(sides)
    indices = source.grid.to_index(like.grid.points() + deformation.displacement())
    ends = transform_points(_itk_geometry(source)[0], _file_indices(source, indices))
    own = _file_indices(like, np.moveaxis(np.indices(like.shape), 0, -1))
    moves = (ends - transform_points(here, own))[..., :ndim]
    if header_of(like).x_first:
        moves = moves.transpose(*range(like.ndim - 1, -1, -1), like.ndim)
    rounded = moves.astype(np.float32).astype(float)  # ITK wants doubles; these compress well
    field: Any = SimpleITK.GetImageFromArray(rounded.reshape(*sides[::-1], ndim), True)
    spacing = np.linalg.norm(here[:ndim, :ndim], axis=0)
    field.SetSpacing(spacing.tolist())
    field.SetDirection((here[:ndim, :ndim] / spacing).ravel().tolist())
    field.SetOrigin(here[:ndim, 3].tolist())
    with atomic_write(path) as temporary:
        try:
            SimpleITK.WriteImage(field, str(temporary), useCompression=True)
        except RuntimeError as error:
            raise OSError("the disk refused it") from error


def _itk_geometry(image: Image) -> tuple[Array, tuple[int, ...]]:
    """Return the (4, 4) matrix from the file's (x, y, z) to ITK's space, and the size ITK sees."""
    header = header_of(image)
    if header.world is None:
        return np.diag([*image.spacing[::-1], 1, 1][:4]), image.shape[::-1]
    native = header.native
    stored = len(native.get_data_shape()) if header.x_first else getattr(native, "ndim", 3)
    return LPS_TO_RAS @ header.world, header.sides[: max(stored, 2)]


def _file_indices(image: Image, indices: Array) -> Array:
    """Return array `indices` (..., d) as the file's (x, y, z)."""
    header = header_of(image)
    indices = indices if header.x_first else indices[..., ::-1]
    if image.ndim == 3:
        return indices
    flat = 2 - header.sides[::-1].index(1) if header.sides else 2
    return np.insert(indices, flat, 0, axis=-1)
