"""Distances between shapes, each shape being a signed distance map on one common grid."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.manifold.space import Space, VectorSpace, as_rows

# Lengths as shares of the frame's side.
_FOCUS = 0.055
_SLOPES = 0.04

_POWER = 16  # of the mean that stands for a maximum; higher ones stall the flows


@dataclass(frozen=True, eq=False)
class L2Space(VectorSpace):
    """The root mean square difference between maps (n, *grid.shape), in physical units.

    `focus` weighs the cells: a number, or a field (*grid.shape) with a mean of 1.
    """

    grid: Grid
    focus: Array | float = field(default=1.0, kw_only=True)

    def metric(self, directions: Array) -> Array:
        return directions * (self.focus / self.grid.size)


@dataclass(frozen=True, eq=False)
class SobolevSpace(L2Space):
    """L2 of the maps plus L2 of their gradients; the physical `length` balances the two."""

    length: float

    def metric(self, directions: Array) -> Array:
        result = super().metric(directions)
        weights = super().metric(np.ones((1, *self.grid.shape), directions.dtype))
        for axis, step in enumerate(self.grid.spacing, start=1):
            low, high = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
            slopes = directions[high] - directions[low]
            slopes *= (weights[low] + weights[high]) * (float(self.length / step) ** 2 / 2)
            result[high] += slopes
            result[low] -= slopes
        return result


@dataclass(frozen=True, eq=False)
class _CurvedSpace(Space):
    """A distance that comes from no inner product; its gradients are those of plain L2."""

    grid: Grid

    def metric(self, directions: Array) -> Array:
        return directions / self.grid.size

    def gradients(self, point: Array, weights: Array) -> Array:
        slopes = self._slopes(point.ravel())
        return (weights.astype(slopes.dtype) @ slopes).reshape(len(weights), *point.shape)

    @abstractmethod
    def _slopes(self, point: Array) -> Array:
        """Return the gradient of the squared distance to each sample, (n, point.size)."""


@dataclass(frozen=True, eq=False)
class OverlapSpace(_CurvedSpace):
    """Half the area of the symmetric difference, over the side of the frame (its face in 3D).

    The smooth form is ½ ∫ (H(φ) - H(ψ))², with a step H that is about a cell wide.
    """

    def squared_distances(self, point: Array) -> Array:
        return (self._unit * self._silhouettes.squared_distances(self._step(point))) ** 2

    def _measure_pairs(self) -> Array:
        return (self._unit * self._silhouettes.pairwise()) ** 2

    def _slopes(self, point: Array) -> Array:
        differences = self._step(point) - as_rows(self._silhouettes.samples)
        distances = self._unit * np.vecdot(differences, differences)
        width = float(self.grid.spacing.min())
        step_slope = -0.5 * width**2 / (point**2 + width**2) ** 1.5
        return differences * distances[:, None] * (4 * self._unit * point.size * step_slope)

    def _step(self, maps: Array) -> Array:
        return 0.5 - 0.5 * maps / np.sqrt(maps**2 + float(self.grid.spacing.min()) ** 2)

    @cached_property
    def _silhouettes(self) -> VectorSpace:
        return VectorSpace(self._step(self.samples))

    @cached_property
    def _unit(self) -> float:
        return self.grid.side / self.grid.size / 2


@dataclass(frozen=True, eq=False)
class HausdorffSpace(_CurvedSpace):
    """The largest difference between the maps, which is the shapes' Hausdorff distance or that
    of their complements. The smooth form is a power mean."""

    def squared_distances(self, point: Array) -> Array:
        return self._means(point.ravel())[0].astype(float) ** 2

    def _slopes(self, point: Array) -> Array:
        distances, differences, powers = self._means(point)
        scales = 2 * distances**2 / powers.mean(axis=1)
        return scales[:, None] * powers / np.where(differences == 0, np.inf, differences)

    def _means(self, point: Array) -> tuple[Array, Array, Array]:
        """Return the distances (n,), the maps' differences, and their powers up to a factor."""
        differences = point.astype(self.samples.dtype) - as_rows(self.samples)
        powers = np.abs(differences)
        largest = powers.max(axis=1)
        powers /= np.where(largest > 0, largest, 1)[:, None]
        np.maximum(powers, 0.01, out=powers)  # smaller powers are slow subnormal numbers
        for _ in range(_POWER.bit_length() - 1):
            np.square(powers, out=powers)
        return largest * powers.mean(axis=1) ** (1 / _POWER), differences, powers


def shape_space(distance: str, maps: Array, grid: Grid, known: Array | None = None) -> Space:
    """Return the space of `maps` (n, *grid.shape) under the distance of that name."""
    if distance == "overlap":
        return OverlapSpace(maps, grid, known=known)
    if distance == "hausdorff":
        return HausdorffSpace(maps, grid, known=known)
    # Most of the frame lies far from the object, where one stray speck changes the whole map.
    mean = maps.mean(axis=0)
    focus = np.exp(-np.square(np.maximum(mean - max(mean.min(), 0), 0) / (_FOCUS * grid.side)))
    focus = (focus + 0.005) / (focus.mean() + 0.005)
    if distance == "l2":
        return L2Space(maps, grid, known=known, focus=focus)
    return SobolevSpace(maps, grid, _SLOPES * grid.side, known=known, focus=focus)
