"""Separable linear maps: B-spline bases, linear interpolation, and their use along axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapeprior.grid.geometry import Array

Matrix = Any
"""A float32 matrix: dense, or sparse where that is faster."""

_DENSE_SIDE = 96


def spline_basis(places: Array, count: int, pinned: bool = False) -> Matrix:
    """Evaluate `count` cubic B-splines with even knots at `places` in [0, 1]: (places, count).

    Splines that cross the border are mirrored back. With `pinned` the mirror image is
    subtracted, so that all vanish on the border; otherwise it is added, and they sum to 1.
    """
    at = places * (count + 1) if pinned else places * count - 0.5
    knots = np.floor(at).astype(int)[:, None] + np.arange(-1, 3)
    away = np.abs(at[:, None] - knots)
    weights = ((2 - away) ** 3 - 4 * np.maximum(1 - away, 0) ** 3) / 6
    if pinned:
        knots %= 2 * count + 2
        weights *= np.sign(count + 1 - knots) * (knots > 0)
        columns = np.clip(np.minimum(knots, 2 * count + 2 - knots) - 1, 0, count - 1)
    else:
        knots %= 2 * count
        columns = np.minimum(knots, 2 * count - 1 - knots)
    return _matrix(weights, columns, count)


def linear_basis(places: Array, count: int) -> Matrix:
    """Interpolate from `count` even nodes, the outer ones at 0 and 1, to `places`."""
    at = np.clip(places, 0, 1) * (count - 1)
    low = at.astype(int)
    weights = np.stack([1 - (at - low), at - low], axis=1)
    return _matrix(weights, np.stack([low, np.minimum(low + 1, count - 1)], axis=1), count)


def membrane(count: int, pinned: bool) -> Matrix:
    """Return M such that a @ M @ a sums the squared steps of a, and to 0 beyond if `pinned`."""
    columns = np.arange(count)[:, None] + np.arange(-1, 2)
    weights = np.tile([-1.0, 2.0, -1.0], (count, 1))
    if pinned:
        weights[(columns < 0) | (columns >= count)] = 0
    return _matrix(weights, np.clip(columns, 0, count - 1), count)


def smoother(count: int, decay: float = 0.4) -> Matrix:
    """Return a positive definite matrix that spreads a value, by `decay` a neighbour."""
    offsets = np.arange(-6, 7)
    columns = np.arange(count)[:, None] + offsets
    weights = decay ** np.abs(offsets) * ((columns >= 0) & (columns < count))
    return _matrix(weights, np.clip(columns, 0, count - 1), count)


def expand(planes: Array, matrices: Sequence[Matrix]) -> Array:
    """Apply one matrix along each spatial axis of `planes` (channels, *spatial)."""
    for axis in range(len(matrices), 0, -1):  # the last axis is the slowest: take it while small
        planes = along(planes, matrices[axis - 1], axis)
    return planes


def contract(planes: Array, matrices: Sequence[Matrix]) -> Array:
    """Apply the transposed matrices: the adjoint of `expand`."""
    for axis, matrix in enumerate(matrices, 1):
        planes = along(planes, matrix.T, axis)
    return planes


def along(planes: Array, matrix: Matrix, axis: int) -> Array:
    """Apply `matrix` along one axis."""
    shape = planes.shape
    if not isinstance(matrix, np.ndarray):
        lines = planes.swapaxes(0, axis)
        product = matrix @ lines.reshape(shape[axis], -1)
        return np.ascontiguousarray(product.reshape(-1, *lines.shape[1:]).swapaxes(0, axis))
    if axis == len(shape) - 1:
        return (planes.reshape(-1, shape[-1]) @ matrix.T).reshape(*shape[:-1], -1)
    product = matrix @ planes.reshape(*shape[: axis + 1], -1)
    return product.reshape(*shape[:axis], -1, *shape[axis + 1 :])


def _matrix(weights: Array, columns: Array, count: int) -> Matrix:
    rows = np.repeat(np.arange(len(weights)), weights.shape[1])
    if min(len(weights), count) > _DENSE_SIDE:
        from scipy.sparse import csr_array

        entries = weights.ravel().astype(np.float32), (rows, columns.ravel())
        return csr_array(entries, shape=(len(weights), count))
    dense = np.bincount(rows * count + columns.ravel(), weights.ravel(), len(weights) * count)
    return dense.reshape(-1, count).astype(np.float32)
