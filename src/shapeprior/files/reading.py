"""Images and masks from files or arrays, checked and ready to use."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.files.formats import DICOM, format_of
from shapeprior.files.headers import check_size, chosen, header_of, with_header
from shapeprior.files.labels import labels_of
from shapeprior.files.listing import Entry, PathLike, entry_of
from shapeprior.files.options import DEFAULTS, ReadOptions, millimetres
from shapeprior.files.tables import spacing_of
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image

Source = PathLike | Image | ArrayLike


def read_image(path: PathLike, options: ReadOptions | None = None) -> Image:
    """Read a file, a folder of DICOM slices, or a case from `list_cases`.

    NIfTI, Analyze and MGZ files have the axes (x, y, z), and all others ([slice,] row, column);
    channels come last, and one slice is 2D. Pictures are upright as a viewer shows them.
    Positions are RAS millimetres where the file has an orientation.
    """
    return _read(path, options or DEFAULTS, False, _checked_image)


def read_mask(path: PathLike, options: ReadOptions | None = None) -> Image:
    """Read a file of labels: one channel of unsigned integers, where 0 is the background."""
    return _read(path, options or DEFAULTS, True, _checked_mask)


def as_image(source: Source, options: ReadOptions | None = None) -> Image:
    """Return a path, an array or an `Image` as an `Image` with finite values."""
    if isinstance(source, str | os.PathLike):
        return read_image(source, options)
    image = source if isinstance(source, Image) else Image(source)
    return _checked_image(image, options or DEFAULTS, None)


def as_mask(source: Source, options: ReadOptions | None = None) -> Image:
    """Return a path, an array or an `Image` as labels. Only a file can be dark on light."""
    if isinstance(source, str | os.PathLike):
        return read_mask(source, options)
    mask = source if isinstance(source, Image) else Image(source)
    return _checked_mask(mask, options or DEFAULTS, None)


def _read(
    source: PathLike,
    options: ReadOptions,
    as_mask: bool,
    check: Callable[[Image, ReadOptions, str], Image],
) -> Image:
    entry = entry_of(source)
    format_of(entry.path)
    try:
        return check(_decode(entry, options, as_mask), options, entry.name)
    except InputError as error:
        raise InputError(f"{entry}: {error}") from error
    except MemoryError as error:
        raise InputError(f"{entry} does not fit in memory. Crop or shrink it.") from error
    except Exception as error:  # decoders raise many unrelated types on a damaged file
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(
            f"{entry} cannot be read ({cause}). Copy or export the file again."
        ) from error


def _decode(entry: Entry, options: ReadOptions, as_mask: bool) -> Image:
    module = format_of(entry.path).module
    if entry.path.is_dir():
        return DICOM.module.read_series(entry.files, options)
    if entry.picture:
        return module.read(entry.path, options, as_mask, entry.picture)
    first = module.read(entry.path, options, as_mask)
    return _with_channels(first, entry.channels[1:], options) if entry.channels else first


def _with_channels(first: Image, others: tuple[Path, ...], options: ReadOptions) -> Image:
    check_size((*first.array.shape, 1 + len(others)), options)
    parts = [first, *(format_of(path).module.read(path, options, False) for path in others)]
    for path, part in zip(others, parts[1:], strict=True):
        if not part.grid.matches(first.grid):
            raise InputError(f"The channel {path.name} lies on another grid. Resample it.")
    return first.with_array(np.concatenate([p.array.reshape(*p.shape, -1) for p in parts], -1))


def _checked_image(image: Image, options: ReadOptions, name: str | None) -> Image:
    if options.channel is not None and image.channels > 1:
        channel = chosen(image.channels, options.channel, "channels", "--channel")
        image = image.with_array(np.ascontiguousarray(image.array[..., channel]))
    return _sized(_finite(image, options), options, name)


def _checked_mask(mask: Image, options: ReadOptions, name: str | None) -> Image:
    if name is None and header_of(mask).drawn:  # an image's header does not describe new values
        mask = with_header(mask, mask.array, lossy=False)
    return _sized(labels_of(_finite(mask, options), options, name is not None), options, name)


def _finite(image: Image, options: ReadOptions) -> Image:
    values, largest = image.array, np.finfo(np.float32).max
    if values.dtype.kind != "f" or -largest <= values.min() <= values.max() <= largest:
        return image
    bad = ~(np.abs(values) <= largest)
    if options.nan is None:
        raise InputError(
            f"{np.count_nonzero(bad)} value(s) are NaN or infinite. Give --nan the number that "
            "replaces them."
        )
    return image.with_array(np.where(bad, options.nan, values))


def _sized(image: Image, options: ReadOptions, name: str | None) -> Image:
    """Apply `--spacing` to an image that has no pixel size of its own."""
    header, steps = header_of(image), options.spacing
    if steps is None or header.sized:
        return image
    if isinstance(steps, str | os.PathLike):
        if name is None:
            raise InputError(f"An array has no row in {steps}. Give --spacing as numbers.")
        steps = spacing_of(steps, name)
    if np.size(steps) not in (1, image.ndim):
        raise InputError(
            f"It is {image.ndim}D, and --spacing has {np.size(steps)} sizes. Give 1 or "
            f"{image.ndim}."
        )
    affine = image.affine.copy()
    affine[:-1, :-1] *= np.multiply(steps, millimetres(options.unit) or 1) / image.spacing
    return Image(image.array, affine=affine, header=replace(header, placed=False, sized=True))
