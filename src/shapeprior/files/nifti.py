"""NIfTI, through nibabel. The axes are the file's own, and positions are RAS millimetres."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, homogeneous
from shapeprior.grid.image import Image

_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("srow_x", "srow_y", "srow_z"),
)


def read_image(path: Path) -> Image:
    """Read scaled values. One slice is a 2D image, and axes past the third are channels."""
    source: Any = nibabel.load(path, mmap=False)
    values = np.asanyarray(source.dataobj)
    if values.dtype.names:
        values = structured_to_unstructured(values.reshape(_three_sides(values.shape)))[..., :3]
    sides = _three_sides(values.shape)
    affine = source.affine.copy()
    affine[:3] *= _MILLIMETRES.get(source.header.get_xyzt_units()[0], 1.0)
    if 1 in sides:
        flat = 2 - sides[::-1].index(1)
        sides, affine = sides[:flat] + sides[flat + 1 :], _in_plane(affine, flat)
    values = values.reshape(*sides, -1)
    values = values[..., 0] if values.shape[-1] == 1 else values
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return Image(values, affine=affine, header=source.header)


read_mask = read_image


def write(path: Path, image: Image) -> None:
    """Save with the source's qform, sform and units, and none of its other header fields."""
    values = image.array.astype(np.uint8) if image.array.dtype == bool else image.array
    channels = (image.channels,) if image.channels > 1 else ()
    source = image.header
    if isinstance(source, nibabel.Nifti1Header):
        sides = source.get_data_shape()[:3]
        values = values.reshape((_three_sides(sides) if channels else sides) + channels)
        header = type(source)()
        header.set_data_shape(values.shape)
        for field in _GEOMETRY_FIELDS:
            header[field] = source[field]
        second_version = isinstance(source, nibabel.Nifti2Header)
        kind = nibabel.Nifti2Image if second_version else nibabel.Nifti1Image
        result = kind(values, None, header, dtype=values.dtype)
    else:
        affine = np.eye(4)
        affine[: image.ndim, [*range(image.ndim), 3]] = image.affine[:-1]
        values = values.reshape(_three_sides(image.shape) + channels)
        result = nibabel.Nifti1Image(values, affine, dtype=values.dtype)
        result.header.set_xyzt_units("mm" if image.unit == "mm" else "unknown")
    result.to_filename(path)


def _three_sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 1, 1)[:3]


def _in_plane(affine: Array, flat: int) -> Array:
    """Return a slice's 2D affine, true to length, along the two world axes nearest its plane."""
    steps = np.delete(affine[:3, :3], flat, axis=1)
    if not np.isfinite(affine).all():
        raise InputError("The affine is not finite. Correct the geometry.")
    normal = np.cross(*steps.T)
    plane = np.linalg.qr(steps)[0]
    left, _, right = np.linalg.svd(np.delete(plane, np.abs(normal).argmax(), axis=0))
    axes = left @ right @ plane.T
    return homogeneous(axes @ steps, axes @ affine[:3, 3])
