"""NRRD and MetaImage, through SimpleITK. The axes are ([slice,] row, column)."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from shapeprior.files.headers import (
    LPS_TO_RAS,
    Header,
    check_size,
    chosen,
    from_world,
    header_of,
    three_sides,
    to_world,
)
from shapeprior.files.options import ReadOptions, millimetres
from shapeprior.files.segments import merge_segments
from shapeprior.files.sidecars import text_fields
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image


@dataclass(frozen=True)
class _Layout:
    """How the source stated its geometry: in how many dimensions, and in what unit."""

    ndim: int
    unit: str


def read(path: Path, options: ReadOptions, as_mask: bool) -> Image:
    """Read a picture or volume. A fourth spatial axis is time, and components are channels."""
    reader: Any = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size, channels = reader.GetSize(), reader.GetNumberOfComponents()
        check_size((*size, channels), options)
        stored = SimpleITK.GetArrayFromImage(reader.Execute())
    except RuntimeError as error:  # its first lines name ITK's own source files
        raise ValueError(str(error).strip().splitlines()[-1].rpartition("): ")[2]) from error
    values = stored.reshape(-1, *three_sides(size)[::-1], channels).transpose(3, 2, 1, 0, 4)
    if (options.axes or "").upper() == "XYZC":
        values = values.reshape(*three_sides(size), -1)
    else:
        hint = ", or read them as channels with --axes XYZC"
        values = values[
            ..., chosen(values.shape[3], options.time, "time points", "--time", hint), :
        ]
    names: dict[int, str] = {}
    if as_mask:
        metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        values, names = merge_segments(values, metadata, options)

    fields, ndim = text_fields(path), min(len(size), 3)
    units = re.findall(r'"([^"]+)"', fields.get("space units") or fields.get("units", ""))
    unit = units[0] if units and millimetres(units[0]) else "mm"
    lps = np.eye(4)
    steps = np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing()
    lps[:ndim, :ndim], lps[:ndim, 3] = steps[:ndim, :ndim], reader.GetOrigin()[:ndim]
    blank = np.array_equal(lps, np.eye(4)) and not units
    lps[:3] *= millimetres(unit) or 1
    placed = bool({"space directions", "transformmatrix", "offset", "position"} & fields.keys())
    header = Header(placed=placed, sized=not blank, native=_Layout(ndim, unit), names=names)
    stated = placed or not blank or {"spacings", "elementspacing"} & fields.keys()
    return from_world(values, LPS_TO_RAS @ lps, header, "mm" if stated else "px")


def write(path: Path, image: Image) -> None:
    """Save compressed, with the source's geometry and none of its other fields."""
    values, world = to_world(image)
    source, is_nrrd = header_of(image).native, path.suffix.lower() == ".nrrd"
    if image.ndim == 1:
        raise InputError(f"This format cannot hold {image}. Save it as .nii.gz.")
    if not isinstance(source, _Layout):
        source = _Layout(3 if header_of(image).world is not None else image.ndim, "mm")
    ndim, unit = source.ndim, source.unit if is_nrrd else "mm"
    lps = (LPS_TO_RAS @ world)[:ndim] / millimetres(unit)
    stored = values.transpose(2, 1, 0, 3)[0 if ndim == 2 else ...]
    save(path, stored if image.channels > 1 else stored[..., 0], lps)
    if unit != "mm":  # ITK neither reads nor writes units
        line = "\nspace units:" + f' "{unit}"' * ndim + "\nspace origin:"
        path.write_bytes(path.read_bytes().replace(b"\nspace origin:", line.encode(), 1))


def save(path: Path, stored: Array, lps: Array) -> None:
    """Write `stored` ([z,] y, x[, channels]); `lps` (d, 4) takes its (x, y, z) to ITK's space."""
    ndim = len(lps)
    result: Any = SimpleITK.GetImageFromArray(stored, stored.ndim > ndim)
    spacing = np.linalg.norm(lps[:, :ndim], axis=0)
    result.SetSpacing(spacing.tolist())
    result.SetDirection((lps[:, :ndim] / spacing).ravel().tolist())
    result.SetOrigin(lps[:, 3].tolist())
    try:
        SimpleITK.WriteImage(result, str(path), useCompression=True)
    except RuntimeError as error:
        raise OSError("the disk refused it") from error
