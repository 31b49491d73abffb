"""The trusted part of a contour, as points with normals."""

from dataclasses import dataclass

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import sample

TRUSTED = 0.5  # below this trust, the contour says nothing


@dataclass(frozen=True, eq=False)
class Outline:
    """Physical `points` (p, d), their outward unit `normals` (p, d) and their `trust` (p,)."""

    points: Array
    normals: Array
    trust: Array

    @classmethod
    def of(cls, phi: Array, grid: Grid, trust: Array, limit: int = 2500) -> Outline:
        """Return up to `limit` zero crossings of `phi`, shuffled so that any first few are fair.

        Crossings beside an untrusted sample are left out: they may be the edge of the cover.
        """
        inside, values, trusts = (phi < 0).ravel(), phi.ravel(), trust.ravel()
        crossings = []
        for axis in range(grid.ndim):
            stride = int(np.prod(grid.shape[axis + 1 :]))
            low = np.flatnonzero(inside[:-stride] != inside[stride:])
            low = low[low // stride % grid.shape[axis] < grid.shape[axis] - 1]
            low = low[np.minimum(trusts[low], trusts[low + stride]) >= TRUSTED]
            indices = np.array(np.unravel_index(low, grid.shape), float)
            indices[axis] += values[low] / (values[low] - values[low + stride])
            crossings.append(indices.T)
        indices = np.concatenate(crossings)
        # Steps of the golden ratio spread every prefix evenly over the crossings.
        indices = indices[np.argsort(np.arange(len(indices)) * 0.6180339887 % 1)[:limit]]
        if not len(indices):
            return cls(indices, indices, np.empty(0))
        corners = np.array(list(np.ndindex((2,) * grid.ndim))) * 1.5 - 0.75
        around = indices[:, None] + corners
        weights = sample(trust, around).min(axis=1)
        normals = sample(phi, around) @ corners @ np.linalg.inv(grid.affine[:-1, :-1])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
        return cls(grid.to_physical(indices), normals, weights)[weights >= TRUSTED]

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Array | slice) -> Outline:
        return Outline(self.points[chosen], self.normals[chosen], self.trust[chosen])
