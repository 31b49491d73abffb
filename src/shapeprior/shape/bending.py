"""Carrying what separates shapes from the visible outline into the hidden part.

A shape differs from the outline by a smooth displacement, which moves thin parts without
erasing them, and by a smooth swelling. Both are Gaussian processes observed on the outline.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import sample
from shapeprior.shape.fitting import Placement
from shapeprior.shape.outline import Outline

# Lengths in radii of the object. The first three are standard deviations.
_BEND = 0.08
_SWELL = 0.03
_NOISE = 0.02
_CORRELATION_LENGTH = 0.6
_NEAR = 0.2
_LOOSE = 0.25  # the noise of a robust bend
_STRAY = 2.0  # in median gaps; a robust bend starts to let go there

_ROUNDS = 3
_OUTLINE_POINTS = {2: 130, 3: 240}
_LATTICE_NODES = 500
_REGROWTH = 0.7  # restoring all of the volume overshoots where the shapes scatter widely


def complete(shapes: Placement, outline: Outline, radius: float, places: Array) -> Array:
    """Bend every shape onto the outline, and return their fused signed distance at `places`.

    `places` (q, d) and the object's `radius` are physical.
    """
    outline = _nearest_part(outline, places, radius)
    return _mean_keeping_volume(*bent(shapes, outline, radius, places))


def bent(
    shapes: Placement, outline: Outline, radius: float, places: Array, robust: bool = False
) -> tuple[Array, Array]:
    """Return the signed distances (k, q) of the shapes bent onto the outline, and their shares.

    A `robust` bend follows the outline loosely, and lets go where it strays from all shapes.
    """
    points, normals = outline.points.astype(np.float32), outline.normals.astype(np.float32)
    count, ndim = len(shapes.chosen), points.shape[1]
    correlation = _correlation(points, points, radius)
    noise = np.diag((_NOISE / outline.trust) ** 2).astype(float)
    swelling = _SWELL**2 * (correlation + 1)
    bending = _BEND**2 * correlation * (normals @ normals.T)

    # Observed along the outline's own normals, all shapes share one factorisation.
    factor = cho_factor(bending + swelling + noise, check_finite=False)
    shifts = np.zeros((count, *points.shape), np.float32)
    advances = np.zeros((count, len(points)))
    for _ in range(_ROUNDS):
        gaps, facing = shapes.gaps(points + shifts, normals, 0.02 * radius)
        if robust:
            strays = np.quantile(np.abs(gaps), 0.3, axis=0)
            strays /= _STRAY * np.median(strays) + shapes.frame.spacing[0] * shapes.scales[0] / 4
            noise = np.diag((_LOOSE * (1 + strays**2) / outline.trust) ** 2).astype(float)
            factor = cho_factor(bending + swelling + noise, check_finite=False)
        # Beyond a thin part the slope is reversed, and the way to the part is outwards.
        gaps = np.where((gaps > 0) & (facing < 0), gaps * facing, gaps)
        loads = cho_solve(factor, (advances - gaps).T, check_finite=False)
        forces = (_BEND**2 * loads[..., None] * normals[:, None]).astype(np.float32)
        forces = forces.reshape(len(points), -1)
        shifts = (correlation @ forces).reshape(-1, count, ndim).swapaxes(0, 1)
        advances = np.einsum("kpd,pd->kp", shifts, normals)

    shares = _fusion_shares(loads.T @ (bending + swelling) @ loads)

    # Swelling alone takes up what is left, more tightly, so that the outlines join.
    gaps = shapes.distances(points + shifts)
    factor = cho_factor(swelling + noise / (1 if robust else 4), check_finite=False)
    pressures = cho_solve(factor, -gaps.T, check_finite=False)
    pressure = (_SWELL**2 * pressures @ shares).astype(np.float32)

    lattice = _lattice_over(places, radius)
    nodes = lattice.points().reshape(-1, ndim)
    fields = _correlation(nodes, points, radius) @ np.column_stack([forces, pressure])
    fields = sample(fields.reshape(*lattice.shape, -1), lattice.to_index(places))
    shifts = fields[:, :-1].reshape(-1, count, ndim).swapaxes(0, 1)
    maps = shapes.distances(places.astype(np.float32) + shifts)
    return maps + (fields[:, -1] + pressure.sum()), shares


def _mean_keeping_volume(maps: Array, shares: Array) -> Array:
    """Average maps (k, q). That erodes thin parts, so grow them back where the maps disagree."""
    mean = shares @ maps
    votes = np.maximum(shares, 0) / np.maximum(shares, 0).sum()
    spread = np.sqrt(votes @ np.square(maps - mean)) + 1e-9
    volume = min(int(votes @ (maps < 0).sum(axis=1)), len(mean) - 1)
    growth = np.partition(mean / spread, volume)[volume]
    return mean - _REGROWTH * np.clip(growth, 0, 1) * spread


def _fusion_shares(efforts: Array) -> Array:
    """Return the weights under which the shapes' errors cancel best.

    `efforts` (k, k) holds the inner products between the deformations that the shapes needed.
    """
    own = np.abs(np.diag(efforts)) + 1e-12
    ridge = 0.3 * own**2 / own.min()  # shapes that fit badly get little say
    shares = np.linalg.solve(efforts + np.diag(ridge), np.ones(len(own)))
    return shares / shares.sum()


def _nearest_part(outline: Outline, places: Array, radius: float) -> Outline:
    """Thin the outline to a budget, keeping it densest beside `places`."""
    away = _distances(outline.points, places[:: len(places) // 100 + 1]).min(axis=1)
    priority = np.arange(1, len(outline) + 1) * (1 + (away / (_NEAR * radius)) ** 2)
    return outline[priority.argsort()[: _OUTLINE_POINTS[places.shape[1]]]]


def _lattice_over(places: Array, radius: float) -> Grid:
    """Return a coarse grid whose samples enclose `places`; the smooth fields are solved there."""
    low, high = places.min(axis=0), places.max(axis=0)
    step = max(((high - low).prod() / _LATTICE_NODES) ** (1 / len(low)), 0.06 * radius)
    return Grid.covering([low - step / 2, high + step / 2], step)


def _correlation(first: Array, second: Array, radius: float) -> Array:
    """Matérn 3/2, smooth enough to continue an outline's direction, at two lengths."""
    scaled = _distances(first, second) * np.float32(3**0.5 / (_CORRELATION_LENGTH * radius))
    wide = np.exp(scaled / -4)
    return (1 + scaled) * np.square(np.square(wide)) + (2 + scaled / 2) * wide


def _distances(first: Array, second: Array) -> Array:
    centre = second.mean(axis=0)
    first, second = (first - centre).astype(np.float32), (second - centre).astype(np.float32)
    squared = first @ np.ascontiguousarray(-2 * second.T)
    squared += np.square(first).sum(axis=1)[:, None]
    squared += np.square(second).sum(axis=1)
    return np.sqrt(np.abs(squared, out=squared), out=squared)
