"""Carrying what separates a shape from the visible outline into the hidden part."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import sample
from shapeprior.shape.fitting import Placement
from shapeprior.shape.outline import Outline

P = dict(
    bl=0.7,
    ba=0.1,
    sl=0.3,
    sa=0.03,
    sc=0.03,
    noise=0.02,
    it=3,
    nodes=900,
    soft=1.0,
    ridge=1.0,
    pw=3.0,
)


def complete(placed: Placement, outline: Outline, radius: float, places: Array) -> Array:
    """Return the signed distance at physical `places` (q, d) of the shapes' joint completion."""
    points, normals = outline.points, outline.normals
    count, ndim = len(placed.chosen), points.shape[1]
    apart = _distances(points, points) / float(radius)
    bend, swell = _bend_covariance(apart), _swell_covariance(apart)
    along = bend * (normals @ normals.T).astype(np.float32)
    noise = np.diag(P["noise"] ** 2 / outline.trust**2)
    factor = cho_factor(along + swell + noise, check_finite=False)
    shifts = np.zeros((count, *points.shape))
    for _ in range(P["it"]):
        gaps, facing = placed.gaps(points + shifts, normals, 0.02 * radius)
        gaps = np.where((gaps > 0) & (facing < 0), gaps * facing, gaps)
        needed = np.einsum("kpd,pd->kp", shifts, normals) - gaps
        loads = cho_solve(factor, needed.T, check_finite=False)
        forces = (loads[:, :, None] * normals[:, None]).reshape(len(points), -1).astype(np.float32)
        shifts = (bend @ forces).reshape(len(points), count, ndim).swapaxes(0, 1)
    gaps = placed.distances(points + shifts)
    factor = cho_factor(swell + noise / 4, check_finite=False)
    swellings = cho_solve(factor, -gaps.T, check_finite=False)
    energy = np.einsum("pk,kp->k", loads, np.einsum("kpd,pd->kp", shifts, normals)) - np.einsum(
        "pk,kp->k", swellings, gaps
    )
    weights = (energy.min() / energy) ** P["pw"]
    weights /= weights.sum()
    extent = np.ptp(places, axis=0) + 0.1 * radius
    lattice = Grid.covering(places, (extent.prod() / P["nodes"]) ** (1 / ndim))
    lattice = Grid.covering(lattice.corners, lattice.spacing * 1.001)
    apart = _distances(lattice.points().reshape(-1, ndim), points) / float(radius)
    fields = np.column_stack(
        [
            _bend_covariance(apart) @ forces,
            _swell_covariance(apart) @ (swellings @ weights).astype(np.float32),
        ]
    )
    fields = sample(fields.reshape(*lattice.shape, -1), lattice.to_index(places))
    shifts = fields[:, :-1].reshape(len(places), count, ndim).swapaxes(0, 1)
    values = placed.distances(places + shifts)
    soft = P["soft"] * radius
    mean = weights @ (soft * np.tanh(values / soft))
    return mean + fields[:, -1]


def _distances(first: Array, second: Array) -> Array:
    centre = second.mean(axis=0)
    first, second = (first - centre).astype(np.float32), (second - centre).astype(np.float32)
    squared = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    return np.sqrt(np.maximum(squared, 0))


def _matern(apart: Array, length: float) -> Array:
    scaled = apart * np.float32(3**0.5 / length)
    return (1 + scaled) * np.exp(-scaled)


def _bend_covariance(apart: Array) -> Array:
    return P["ba"] ** 2 * _matern(apart, P["bl"])


def _swell_covariance(apart: Array) -> Array:
    return P["sa"] ** 2 * _matern(apart, P["sl"]) + P["sc"] ** 2
