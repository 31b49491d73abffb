"""TIFF pictures and stacks, through tifffile. The axes are ([slice,] row, column)."""

import logging
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from shapeprior.files.headers import Header, check_size, chosen, header_of, native_order, turned
from shapeprior.files.options import ReadOptions, millimetres
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image

_MOST_CHANNELS = 4  # of a single plane; more are often slices that their writer left unnamed
_GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)

# tifffile logs the damage that `_check_whole` refuses, which should be said once.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read(path: Path, options: ReadOptions, as_mask: bool) -> Image:
    """Read a picture or stack with its ImageJ or OME spacing; a print resolution is not one."""
    with tifffile.TiffFile(path) as file:
        _check_whole(file)
        parts, shape, axes = _layout(file, options)
        check_size(shape, options)
        stored = [part.asarray(maxworkers=1) for part in parts]
        values = (np.stack(stored) if len(stored) > 1 else stored[0]).reshape(shape)
        if "T" in axes:
            time = chosen(
                shape[axes.index("T")], options.time, "time points", "--time", _hint(axes)
            )
            values, axes = values.take(time, axes.index("T")), axes.replace("T", "")
        values = values.transpose([axes.index(axis) for axis in "ZYXCS" if axis in axes])
        ndim = 2 + ("Z" in axes)
        values = values.reshape(*values.shape[:ndim], -1)
        page = parts[0].keyframe
        values, alpha, palette = _colours(values, page, file.is_imagej, as_mask)
        steps, unit = _spacing(file, page, ndim)
        turn = int(page.tags.valueof("Orientation", 1))
    turn = turn if turn in range(1, 9) else 1
    if steps and turn >= 5:
        steps[-2:] = steps[:-3:-1]
    header = Header(
        sized=bool(steps),
        native=unit,
        turn=turn,
        drawn=True,
        lossy=page.compression in (6, 7),
        alpha=alpha,
        palette=palette,
    )
    values = native_order(turned(values, turn, ndim - 2))
    return Image(values, steps or [1] * ndim, unit="mm" if steps else "px", header=header)


def is_picture(path: Path, options: ReadOptions) -> bool:
    with tifffile.TiffFile(path) as file:
        return "Z" not in _layout(file, options)[2]


def write(path: Path, image: Image) -> None:
    """Save in ImageJ's layout, with the spacing in the source's unit."""
    header = header_of(image)
    values, steps = image.array.reshape(*image.shape, image.channels), image.spacing
    if header.x_first:
        values, steps = values.swapaxes(0, image.ndim - 1), steps[::-1]
    with np.errstate(invalid="ignore"):
        kinds: tuple[Any, ...] = (np.uint8, np.uint16, np.float32)
        exact = (kind for kind in kinds if np.array_equal(values.astype(kind), values))
        kind = np.float32 if values.dtype.kind == "f" else next(exact, None)
    if image.ndim == 1 or kind is None:
        raise InputError(f"A TIFF cannot hold {image} exactly. Save it as .nii.gz.")
    metadata: dict[str, Any] = {"axes": "ZCYX"[3 - image.ndim :]}
    resolution = None
    if image.unit == "mm":
        unit = header.native if isinstance(header.native, str) and header.drawn else "mm"
        steps = steps / (millimetres(unit) or 1)
        resolution = 1 / steps[-1], 1 / steps[-2]
        metadata |= {"unit": "um" if millimetres(unit) == 1e-3 else unit, "spacing": steps[0]}
    planes = np.moveaxis(values.astype(kind), -1, -3)
    tifffile.imwrite(
        path, planes, imagej=True, resolution=resolution, metadata=metadata, compression="zlib"
    )


def _check_whole(file: Any) -> None:
    """Refuse a file that is cut off, of which tifffile would return the first pages."""
    file.filehandle.seek(file.pages.next_page_offset)
    ends = file.filehandle.read(file.tiff.offsetsize) == bytes(file.tiff.offsetsize)
    declared = (file.imagej_metadata or {}).get("images", 1)
    found = sum(series.size // series.keyframe.size for series in file.series)
    missing = file.is_ome and any(page is None for series in file.series for page in series)
    if not ends or found < declared or missing:
        raise ValueError("some of its pages are missing")


def _layout(file: Any, options: ReadOptions) -> tuple[list[Any], tuple[int, ...], str]:
    """Return the series to read, their joint shape, and its axes as letters of TZCYXS."""
    parts = [series for series in file.series if not series.keyframe.is_reduced] or file.series
    alike = all(part.shape == parts[0].shape and part.axes in ("YX", "YXS") for part in parts)
    if file.is_ome or not alike:
        index = int(options.series) if options.series and options.series.isdecimal() else None
        parts = [parts[chosen(len(parts), index, "separate images", "--series")]]
    sides = zip("Q" + parts[0].axes, (len(parts), *parts[0].shape), strict=True)
    kept = [(axis, side) for axis, side in sides if side > 1 or axis in "YX"]
    axes = "".join(axis if axis in "TZCYXS" else "Z" for axis, _ in kept)
    shape = tuple(side for _, side in kept)
    given, planes = (options.axes or "").upper(), dict(kept).get("C", 1)
    if given and set(given) <= set("TZCYX") and len(given) == len(shape):
        axes = given
    elif given and len(given) == len(shape) - 1 and axes.endswith("S") and "C" not in given:
        axes = given + "S"
    elif "Z" not in axes and options.channel is None and planes > _MOST_CHANNELS:
        raise InputError(
            f"Its {planes} planes are marked as channels, and may be slices. Give --axes {axes} "
            f"or --axes {axes.replace('C', 'Z')}."
        )
    if len(set(axes)) < len(axes) or not set("YX") <= set(axes) <= set("TZCYXS"):
        raise InputError(
            f"The axes of its shape {shape} are not named. Give a letter for each with --axes, "
            "such as ZCYX."
        )
    return parts, shape, axes


def _hint(axes: str) -> str:
    slices = axes.replace("T", "Z").removesuffix("S")
    return "" if "Z" in axes else f", or read them as slices with --axes {slices}"


def _colours(
    values: Array, page: Any, imagej: bool, as_mask: bool
) -> tuple[Array, bool, Array | None]:
    """Return grey or RGB values, whether alpha follows them, and a mask's palette."""
    kind, palette = page.photometric, None
    if values.dtype == bool:
        values = values * np.uint8(255)
    # ImageJ's palettes and inverted greys are only ways of showing the measured values.
    if kind == PHOTOMETRIC.PALETTE and not imagej:
        table = page.colormap.T
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        if as_mask:
            palette = np.pad(table, ((0, 0), (0, 1)), constant_values=255)
        else:
            values = table[values[..., 0]]
    elif kind == PHOTOMETRIC.MINISWHITE and not (imagej or as_mask) and values.dtype.kind == "u":
        values = ~values
    elif kind == PHOTOMETRIC.SEPARATED:
        light = ~values
        rgb = light[..., :3] * (light[..., 3:4] / np.float32(np.iinfo(values.dtype).max))
        return np.rint(rgb).astype(values.dtype), False, None
    elif kind not in (*_GREYS, PHOTOMETRIC.RGB) and page.compression not in (6, 7):
        raise InputError("Its colours are neither grey, RGB nor CMYK. Save it as one of those.")
    colour = kind not in _GREYS
    # Photoshop's alpha channels follow RGB as samples of no stated meaning.
    alpha = values.shape[-1] == (4 if colour else 2) and (colour or any(page.extrasamples))
    if alpha and not as_mask:
        return values[..., :-1], False, None
    return values, alpha, palette


def _spacing(file: Any, page: Any, ndim: int) -> tuple[list[float], str | None]:
    """Return the millimetres along ([slice,] row, column), if all are known, and their unit."""
    sizes: list[tuple[Any, str]] = []
    if file.is_ome:
        pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        stated = {} if pixels is None else pixels.attrib
        names = [f"PhysicalSize{axis}" for axis in "ZYX"]
        sizes = [(stated.get(name, 0), stated.get(f"{name}Unit", "um")) for name in names]
    elif file.is_imagej:
        stated = file.imagej_metadata
        unit = str(stated.get("unit", ""))
        across, down = (1 / count if count else 0 for count in page.resolution)
        if unit != "inch":  # ImageJ's name for a picture's DPI
            sizes = [
                (stated.get("spacing", 1), str(stated.get("zunit", unit))),
                (down, str(stated.get("yunit", unit))),
                (across, unit),
            ]
    steps = [abs(float(size)) * (millimetres(unit) or 0) for size, unit in sizes[-ndim:]]
    return (steps, sizes[-1][1]) if steps and all(steps) else ([], None)
