"""NIfTI, Analyze and MGZ, through nibabel. The axes are the file's own: (x, y, z)."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from shapeprior.files.headers import (
    Header,
    check_size,
    chosen,
    from_world,
    header_of,
    three_sides,
    to_world,
)
from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by NIfTI's code for the unit
_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("srow_x", "srow_y", "srow_z"),
)


def read(path: Path, options: ReadOptions, as_mask: bool) -> Image:
    """Read scaled values. The fourth axis is time, and any further axes are channels."""
    source: Any = nibabel.load(path, mmap=False)
    shape, box = tuple(map(int, source.shape)), (...,)
    if len(shape) > 3 and (options.axes or "").upper() != "XYZC":
        hint = ", or read them as channels with --axes XYZC"
        time = chosen(shape[3], options.time, "time points", "--time", hint)
        shape, box = shape[:3] + shape[4:], (*[slice(None)] * 3, time, ...)  # type: ignore[assignment]
    check_size(shape, options)
    values = np.asarray(source.dataobj[box]).reshape(*three_sides(shape), -1)
    if values.dtype.names:
        values = structured_to_unstructured(values[..., 0])[..., :3]
    world, placed, sized = _geometry(source, options)
    header = Header(x_first=True, placed=placed, sized=sized, native=source.header)
    return from_world(values, world, header)


def write(path: Path, image: Image) -> None:
    """Save with the source's qform, sform and units, and none of its other header fields."""
    values, world = to_world(image)
    source = header_of(image).native
    if path.suffix.lower() in (".mgz", ".mgh"):
        if values.dtype != np.uint8:
            values = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
        nibabel.MGHImage(values if image.channels > 1 else values[..., 0], world).to_filename(path)
        return
    values = values[..., None, :] if image.channels > 1 else values[..., 0]
    if isinstance(source, nibabel.Nifti1Header):
        values = values if image.channels > 1 else values.reshape(source.get_data_shape()[:3])
        second_version = isinstance(source, nibabel.Nifti2Header)
        kind = nibabel.Nifti2Image if second_version else nibabel.Nifti1Image
        header = kind.header_class()
        header.set_data_shape(values.shape)
        for field in _GEOMETRY_FIELDS:
            header[field] = source[field]
        result = kind(values, None, header, dtype=values.dtype)
    else:
        result = nibabel.Nifti1Image(values, world, dtype=values.dtype)
        result.set_qform(_unsheared(world), code="aligned", update_affine=False)
        result.header.set_xyzt_units("mm" if image.unit == "mm" else "unknown")
    if image.channels > 1:
        result.header.set_intent("vector")
    result.to_filename(path)


def _geometry(source: Any, options: ReadOptions) -> tuple[Array, bool, bool]:
    """Return the affine in millimetres, and whether the file states a place and a size."""
    header, world = source.header, np.array(source.affine, float)
    if not isinstance(header, nibabel.Nifti1Header):
        return world, True, True
    placed = bool(header["sform_code"] or header["qform_code"])
    if header["sform_code"] and header["qform_code"]:
        if options.nifti_form == "qform":
            world = header.get_qform()
        elif not options.nifti_form and np.linalg.det(world) * header["pixdim"][0] < 0:
            raise InputError(
                "Its sform and qform mirror each other, so left and right are in doubt. Choose "
                "one with --nifti-form sform or --nifti-form qform."
            )
    unit = int(header["xyzt_units"]) % 8
    sized = bool(unit) or not np.allclose(np.linalg.norm(world[:3, :3], axis=0), 1)
    world[:3] *= _MILLIMETRES.get(unit, 1.0)
    return world, placed, sized


def _unsheared(world: Array) -> Array:
    """Return `world` with the slices stacked along their normal, as ITK reads a tilted series."""
    directions, triangle = np.linalg.qr(world[:3, :3])
    result = world.copy()
    lengths = np.linalg.norm(world[:3, :3], axis=0)
    result[:3, :3] = directions * np.sign(np.diag(triangle)) * lengths
    return result
