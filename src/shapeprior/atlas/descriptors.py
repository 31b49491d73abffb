"""Descriptions of small images that a slight deformation hardly changes."""

import itertools

import numpy as np

from shapeprior.deform.splines import contract, linear_basis
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.sampling import resample

_CELLS = {1: 16, 2: 8, 3: 4}  # along each axis, for edges
_DIRECTIONS = 12  # in a picture


def edges(images: Array) -> Array:
    """Return, for `images` (n, *shape, channels), how much slope each cell has in each direction.

    Rows have length 1, so they depend on no gain or offset of the intensities.
    """
    grey = images.mean(axis=-1)
    shape = grey.shape[1:]
    slopes = np.zeros((len(grey), len(shape), *shape), np.float32)
    for axis, count in enumerate(shape):
        if count > 1:
            slopes[:, axis] = np.gradient(grey, axis=axis + 1)
    slopes = slopes.reshape(len(grey), len(shape), -1)
    sizes = np.sqrt(np.einsum("ndp,ndp->np", slopes, slopes))[:, None]
    directions, cut = _directions(len(shape))
    votes = np.maximum(directions @ slopes - cut * sizes, 0).reshape(-1, *shape)
    pooled = _pooled(votes, _CELLS[len(shape)]).reshape(len(grey), -1)
    return unit_rows(np.sqrt(pooled))


def shades(images: Array) -> Array:
    """Return the local means of `images` (n, *shape, channels), one row for each."""
    planes = np.moveaxis(images, -1, 1).reshape(-1, *images.shape[1:-1])
    return _pooled(planes, 2 * _CELLS[images.ndim - 2]).reshape(len(images), -1)


def unit_rows(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)


def upright(values: Array, grid: Grid) -> Array:
    """Centre, size and unslant what differs from the border in `values` (*shape, channels)."""
    rim = np.ones(grid.shape, bool)
    rim[(slice(1, -1),) * grid.ndim] = False
    mass = np.abs(values - np.median(values[rim], axis=0)).sum(axis=-1).ravel().astype(float)
    if not mass.any():
        return values
    points = np.indices(grid.shape).reshape(grid.ndim, -1)
    centre = points @ mass / mass.sum()
    spread = np.atleast_2d(np.cov(points, aweights=mass, ddof=0)) + np.eye(grid.ndim) / 12
    lower = np.linalg.cholesky(spread)
    widths = np.diag(lower) / (0.2 * np.array(grid.shape))
    # Proportions tell classes apart too, so they are only evened halfway.
    linear = lower / np.diag(lower) * np.sqrt(widths * widths.max())
    index = Grid.regular(grid.shape)
    return resample(values, index, index.moved(homogeneous(linear, centre - linear @ index.centre)))


def _pooled(planes: Array, cells: int) -> Array:
    """Average `planes` (m, *shape) in overlapping triangular windows, `cells` an axis at most."""
    windows = []
    for count in planes.shape[1:]:
        basis = linear_basis(np.linspace(0, 1, count), min(cells, count))
        windows.append(basis / basis.sum(axis=0))
    return contract(planes, windows)


def _directions(ndim: int) -> tuple[Array, float]:
    """Return unit vectors, and the cosine beyond which a slope gives one of them no vote."""
    if ndim == 2:
        angles = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
        vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return vectors.astype(np.float32), float(np.cos(1.2 * angles[1]))
    steps = [s for s in itertools.product((-1, 0, 1), repeat=ndim) if np.abs(s).sum() in (1, 3)]
    return unit_rows(np.array(steps, np.float32)), 0.6
