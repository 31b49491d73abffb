"""Delaunay neighbours among embedded samples."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.grid.geometry import Array

_Frames = tuple[Array, Array, Array]  # faces' corners, edges and inverted edges

_MOST_DIMENSIONS = 5  # further coordinates are left out, as simplices multiply with each one


@dataclass(frozen=True, eq=False)
class Triangulation:
    """`points` (n, m) and their `simplices` (s, m + 1). Only `of` needs Qhull."""

    points: Array
    simplices: Array

    @classmethod
    def of(cls, points: Array) -> Triangulation:
        """Triangulate points; duplicates count once, and a flat set is cut in its own plane."""
        points = np.ascontiguousarray(points[:, :_MOST_DIMENSIONS])
        centred = points - points.mean(axis=0)
        _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
        flat = centred @ axes[spreads > 1e-7 * spreads.max(initial=0)].T
        rank = flat.shape[1]
        if rank == 0:
            return cls(points, np.zeros((1, 1), np.int64))
        flat /= np.abs(flat).max()
        _, distinct = np.unique(flat.round(9), axis=0, return_index=True)
        if rank == 1:  # np.unique has sorted them
            return cls(points, np.column_stack([distinct[:-1], distinct[1:]]))
        if len(distinct) == rank + 1:
            return cls(points, distinct[None])
        from scipy.spatial import Delaunay

        return cls(points, distinct[Delaunay(flat[distinct], qhull_options="QJ").simplices])

    def weights(self, point: Array) -> Array:
        """Return barycentric weights (n,), non-zero at the corners of the simplex around `point`.

        Outside the hull they are those of the hull's nearest point.
        """
        point = point[:_MOST_DIMENSIONS]
        low, high = self._boxes
        around = np.arange(len(self.simplices))
        for axis, value in enumerate(point):
            around = around[(low[axis, around] <= value) & (value <= high[axis, around])]
        best = self._nearest(self._frames(self.simplices[around]), point)
        if not best[0] <= 1e-20 * (point @ point):
            best = min(best, *(self._nearest(f, point) for f in self._hull), key=lambda b: b[0])
        weights = np.zeros(len(self.points))
        weights[best[1]] = np.maximum(best[2], 0)
        return weights / weights.sum()

    def edges(self) -> Array:
        """Return each pair of Delaunay neighbours in both orders, sorted, shape (e, 2)."""
        pairs = list(itertools.permutations(range(self.simplices.shape[1]), 2))
        return np.unique(self.simplices[:, np.array(pairs, int)].reshape(-1, 2), axis=0)

    def _nearest(self, frames: _Frames, point: Array) -> tuple[float, Array, Array]:
        """Return the squared miss, corners and weights of the nearest face that `point` is over."""
        corners, edges, inverses = frames
        if not len(corners):
            return np.inf, corners, corners
        offsets = point - self.points[corners[:, 0]]
        shares = np.einsum("fm,fme->fe", offsets, inverses)
        misses = np.square(offsets - np.einsum("fe,fem->fm", shares, edges)).sum(axis=1)
        shares = np.column_stack([1 - shares.sum(axis=1), shares])
        misses[shares.min(axis=1) < -1e-9] = np.inf
        best = misses.argmin()
        return misses[best], corners[best], shares[best]

    def _frames(self, corners: Array) -> _Frames:
        edges = self.points[corners[:, 1:]] - self.points[corners[:, :1]]
        return corners, edges, np.linalg.pinv(edges)

    @cached_property
    def _boxes(self) -> tuple[Array, Array]:
        corners = self.points.T[:, self.simplices]
        return corners.min(axis=2), corners.max(axis=2)

    @cached_property
    def _hull(self) -> list[_Frames]:
        """The hull's faces by size. A flat set's simplices are part of its hull."""
        groups = [self.simplices]
        while (size := groups[-1].shape[1] - 1) > 0:
            choices = list(itertools.combinations(range(size + 1), size))
            faces = np.sort(groups[-1][:, choices].reshape(-1, size), axis=1)
            faces = faces[np.lexsort(faces.T)]
            changes = np.r_[True, (faces[1:] != faces[:-1]).any(axis=1), True]
            groups.append(faces[changes[:-1] & changes[1:] if len(groups) == 1 else changes[:-1]])
        solid = self.simplices.shape[1] > max(self.points.shape[1], 1)
        return [self._frames(group) for group in groups[solid:]]
