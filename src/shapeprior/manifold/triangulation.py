"""Delaunay neighbours among embedded samples."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.grid.geometry import Array


@dataclass(frozen=True, eq=False)
class Triangulation:
    """`points` (n, m) and their `simplices` (s, m + 1). Only `of` needs Qhull."""

    points: Array
    simplices: Array

    @classmethod
    def of(cls, points: Array) -> Triangulation:
        """Triangulate points; duplicates count once, and a flat set is cut in its own plane."""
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
        weights, nearest = np.zeros(len(self.points)), np.inf
        for corners, edges, inverses in self._faces:
            offsets = point - self.points[corners[:, 0]]
            shares = np.einsum("fm,fme->fe", offsets, inverses)
            misses = np.square(offsets - np.einsum("fe,fem->fm", shares, edges)).sum(axis=1)
            shares = np.column_stack([1 - shares.sum(axis=1), shares])
            misses[shares.min(axis=1) < -1e-9] = np.inf
            best = misses.argmin()
            if misses[best] < nearest:
                nearest = misses[best]
                weights[:] = 0
                weights[corners[best]] = np.maximum(shares[best], 0)
        return weights / weights.sum()

    @cached_property
    def _faces(self) -> list[tuple[Array, Array, Array]]:
        """Corners, edges and inverted edges of the simplices, then of the hull's faces by size."""
        groups = [self.simplices]
        while (size := groups[-1].shape[1] - 1) > 0:
            choices = list(itertools.combinations(range(size + 1), size))
            faces = np.sort(groups[-1][:, choices].reshape(-1, size), axis=1)
            faces, uses = np.unique(faces, axis=0, return_counts=True)
            groups.append(faces[uses == 1] if len(groups) == 1 else faces)
        edges = [self.points[group[:, 1:]] - self.points[group[:, :1]] for group in groups]
        return [(g, e, np.linalg.pinv(e)) for g, e in zip(groups, edges, strict=True)]
