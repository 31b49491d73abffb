"""Displacement fields in ITK's conventions."""

from pathlib import Path

import numpy as np

from shapeprior.files import itk
from shapeprior.files.atomic import atomic_write
from shapeprior.files.headers import LPS_TO_RAS, header_of
from shapeprior.grid.geometry import Array, transform_points
from shapeprior.grid.image import Image


def write_displacement(path: Path, like: Image, displacement: Array, source: Image) -> None:
    """Save physical moves (*like.shape, d) to `source`, for ITK's DisplacementFieldTransform."""
    here, sides = _itk_geometry(like)
    ndim = len(sides)
    indices = source.grid.to_index(like.grid.points() + displacement)
    ends = transform_points(_itk_geometry(source)[0], _file_indices(source, indices))
    own = _file_indices(like, np.moveaxis(np.indices(like.shape), 0, -1))
    moves = (ends - transform_points(here, own))[..., :ndim]
    if header_of(like).x_first:
        moves = moves.transpose(*range(like.ndim - 1, -1, -1), like.ndim)
    rounded = moves.astype(np.float32).astype(float)  # ITK wants doubles; these compress well
    with atomic_write(path) as temporary:
        itk.save(temporary, rounded.reshape(*sides[::-1], ndim), here[:ndim])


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
