"""Distances between shapes, each shape being a signed distance map on one common grid."""

from dataclasses import dataclass

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid
from shapeprior.manifold.space import VectorSpace


@dataclass(frozen=True, eq=False)
class L2Space(VectorSpace):
    """The root mean square difference between maps (n, *grid.shape), in physical units."""

    grid: Grid

    def metric(self, directions: Array) -> Array:
        return directions / self.grid.size


@dataclass(frozen=True, eq=False)
class SobolevSpace(L2Space):
    """L2 of the maps plus L2 of their gradients; the physical `length` balances the two."""

    length: float

    def metric(self, directions: Array) -> Array:
        result = directions.copy()
        for axis, step in enumerate(self.grid.spacing, start=1):
            slopes = np.diff(directions, axis=axis) * float(self.length / step) ** 2
            before = (slice(None),) * axis
            result[(*before, slice(1, None))] += slopes
            result[(*before, slice(-1))] -= slopes
        return super().metric(result)


def shape_space(distance: str, maps: Array, grid: Grid) -> VectorSpace:
    """Return the space of `maps` (n, *grid.shape) under the distance of that name."""
    if distance == "l2":
        return L2Space(maps, grid)
    if distance == "sobolev":
        return SobolevSpace(maps, grid, 0.1 * (grid.size * grid.cell_volume) ** (1 / grid.ndim))
    raise InputError(f"There is no shape distance '{distance}'. Choose 'l2' or 'sobolev'.")
