"""The linear baseline: principal components of the examples' distance maps."""

from dataclasses import dataclass

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.manifold.space import as_rows

_EXPLAINED = 0.98  # share of the variance that the modes keep
_LIMIT = 3  # standard deviations along a mode


@dataclass(frozen=True, eq=False)
class Modes:
    """The `mean` map, orthonormal `axes` (k, mean.size) and the `spreads` (k,) along them."""

    mean: Array
    axes: Array
    spreads: Array

    @classmethod
    def of(cls, maps: Array, count: int | None = None) -> Modes:
        """Keep `count` modes of `maps` (n, ...), or those that explain 98% of the variance."""
        mean = maps.mean(axis=0)
        centred = as_rows(maps - mean)
        powers, mixes = np.linalg.eigh((centred @ centred.T).astype(float))
        powers, mixes = powers[::-1], mixes[:, ::-1]
        needed = np.cumsum(powers) - powers < _EXPLAINED * powers.sum()
        kept = np.flatnonzero(powers > 1e-6 * powers[0] if count else needed)[:count]
        axes = (mixes[:, kept] / np.sqrt(powers[kept])).T.astype(maps.dtype) @ centred
        return cls(mean, axes, np.sqrt(powers[kept] / len(maps)).astype(maps.dtype))

    def project(self, shape: Array) -> Array:
        """Return the nearest map within three standard deviations along each mode."""
        limits = _LIMIT * self.spreads
        scores = np.clip(self.axes @ (shape - self.mean).ravel(), -limits, limits)
        return self.mean + (scores @ self.axes).reshape(self.mean.shape)
