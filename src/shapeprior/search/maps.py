"""The maps that templates are matched against: bounded, so that no glare or cover dominates."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import downsample, resample

_NEIGHBOURHOOD = 5  # samples over which an edge is compared with other edges
_FAINT = 0.03  # spreads a sample: a gradient that counts for little even on flat ground


def describe(values: Array, grid: Grid) -> Array:
    """Return float32 maps (*grid.shape, m), each of mean 0, on an axis-aligned `grid`.

    `values` (*grid.shape, channels) has a spread of about 1. The maps are the brightness, any
    tints, the direction of the gradient, and the edges' orientation whichever side is brighter.
    Maps that do not turn with the image may be added in front of these.
    """
    steps = grid.spacing.min() / grid.spacing
    planes = np.moveaxis(gaussian(values, 0.6 * steps), -1, 0).copy()
    grey = planes.mean(axis=0)
    slopes = [_slope(planes, axis + 1) * np.float32(step) for axis, step in enumerate(steps)]
    length = np.sqrt(np.square(slopes).sum(axis=0).mean(axis=0))
    scale = 1 / (length + 0.5 * gaussian(length, _NEIGHBOURHOOD * steps) + np.float32(_FAINT))
    maps = [np.tanh(grey / 2), *np.tanh(3 * (planes[:-1] - grey))]
    maps += [slope.mean(axis=0) * scale for slope in slopes]
    scale /= length + np.float32(1e-6)
    maps += list(outer_products(slopes).mean(axis=1) * scale)
    return np.stack([m - m.mean() for m in maps], axis=-1, dtype=np.float32)


def outer_products(vectors: Sequence[Array] | Array) -> Array:
    """Return the distinct entries of v vᵀ for `vectors` (d, ...), scaled to keep inner products."""
    pairs = _pairs(len(vectors))
    return np.array([vectors[a] * vectors[b] * (1 if a == b else 2**0.5) for a, b in pairs])


def turning(rotation: Array, count: int) -> Array:
    """Return the orthogonal (count, count) matrix that turns the maps along with the image."""
    ndim, basis = len(rotation), _symmetric_basis(len(rotation))
    matrix, first = np.eye(count, dtype=np.float32), count - len(basis)
    matrix[first - ndim : first, first - ndim : first] = rotation
    matrix[first:, first:] = np.einsum("pij,qij->pq", basis, rotation @ basis @ rotation.T)
    return matrix


def pooled(maps: Array, grid: Grid, cell: float) -> tuple[Array, Grid]:
    """Blur `maps` over a physical `cell`, onto a grid with two samples to a cell.

    The grid has a margin in which the maps fade to 0, the value that says nothing.
    """
    corners = grid.corners
    fine = Grid.covering([corners.min(axis=0) - cell, corners.max(axis=0) + cell], cell / 2, 2)
    return gaussian(downsample(maps, grid, fine, fill=0), [0.9] * grid.ndim), fine


def window(maps: Array, grid: Grid, frame: Grid, pose: Pose) -> Array:
    """Read pooled `maps` on the grid `frame`, as they look from the object's frame at `pose`."""
    values = resample(maps, grid, frame.moved(pose.matrix), fill=0)
    turned = values.reshape(frame.size, -1) @ turning(pose.rotation, maps.shape[-1])
    return turned.reshape(values.shape)


def _slope(planes: Array, axis: int) -> Array:
    return np.gradient(planes, axis=axis) if planes.shape[axis] > 1 else np.zeros_like(planes)


def _pairs(ndim: int) -> list[tuple[int, ...]]:
    return list(itertools.combinations_with_replacement(range(ndim), 2))


@cache
def _symmetric_basis(ndim: int) -> Array:
    basis = np.zeros((len(_pairs(ndim)), ndim, ndim))
    for matrix, (a, b) in zip(basis, _pairs(ndim), strict=True):
        matrix[a, b] = matrix[b, a] = 1 if a == b else 0.5**0.5
    return basis
