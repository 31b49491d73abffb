"""Images and masks from files or arrays, checked and ready to use."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.files.formats import format_of
from shapeprior.files.listing import PathLike
from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image

Source = PathLike | Image | ArrayLike


def read_image(path: PathLike, options: ReadOptions | None = None) -> Image:
    """Read a PNG, JPEG or NIfTI file.

    A picture has the axes (row, column[, RGB]), upright as a viewer shows it, in pixels.
    A NIfTI file keeps its axis order, with positions in RAS millimetres; one slice is 2D.
    """
    return _read(Path(path), lambda file: _finite(format_of(file).module.read_image(file)))


def read_mask(path: PathLike, options: ReadOptions | None = None) -> Image:
    """Read a file of labels: one channel of unsigned integers, where 0 is the background."""
    return _read(Path(path), lambda file: _labels(format_of(file).module.read_mask(file)))


def as_image(source: Source, options: ReadOptions | None = None) -> Image:
    """Return a path, an array or an `Image` as an `Image` with finite values."""
    if isinstance(source, str | os.PathLike):
        return read_image(source)
    return _finite(source if isinstance(source, Image) else Image(source))


def as_mask(source: Source, options: ReadOptions | None = None) -> Image:
    """Return a path, an array or an `Image` as labels, like `read_mask`."""
    if isinstance(source, str | os.PathLike):
        return read_mask(source)
    return _labels(source if isinstance(source, Image) else Image(source))


def _read(path: Path, decode: Callable[[Path], Image]) -> Image:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    format_of(path)
    try:
        return decode(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # decoders raise many unrelated types on a damaged file
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(
            f"{path} cannot be read ({cause}). Copy or export the file again."
        ) from error


def _finite(image: Image) -> Image:
    if image.array.dtype.kind == "f" and not np.isfinite(image.array).all():
        count = np.count_nonzero(~np.isfinite(image.array))
        raise InputError(f"{count} value(s) are NaN or infinite. Replace them with numbers.")
    return image


def _labels(mask: Image) -> Image:
    values = _finite(mask).array
    if values.ndim > mask.ndim:
        if (values != values[..., :1]).any():
            raise InputError(
                f"The mask has {mask.channels} channels that differ. Save it with one channel "
                "or a palette, one value a label."
            )
        values = values[..., 0]
    if values.dtype.kind == "f":
        rounded = np.rint(values)
        if np.abs(values - rounded).max() > 0.01:
            raise InputError("The mask has fractional values. Threshold it to whole numbers.")
        values = rounded
    if values.min() < 0 or int(values.max()) >= 2**32:
        raise InputError(
            f"The mask's values run from {values.min()} to {values.max()}. Use 0 for the "
            "background and small positive labels."
        )
    return mask.with_array(np.ascontiguousarray(values, np.min_scalar_type(int(values.max()))))
