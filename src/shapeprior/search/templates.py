"""What the object and its surroundings look like, on sparse points of the object's frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import Pose


@dataclass(frozen=True, eq=False)
class Templates:
    """A few mean patterns of some maps, such as brightness or the chance of the object.

    `values` is (templates, *grid.shape, channels) and `weights` (*grid.shape) sums to 1.
    `importance` (channels,) sums to 1 and says how well each map repeats between examples.
    """

    grid: Grid
    values: Array
    weights: Array
    importance: Array

    @classmethod
    def learn(cls, grid: Grid, patterns: Array, seen: Array, count: int) -> Templates:
        """Average the examples' `patterns` (n, *grid.shape, channels) in `count` groups.

        The groups differ in the first channel. `seen` (n, *grid.shape) is true inside each image.
        """
        from sklearn.cluster import KMeans

        shapes = patterns[..., 0].reshape(len(patterns), -1)
        count = min(count, len(np.unique(shapes, axis=0)))
        groups = KMeans(count, n_init=3, random_state=0).fit_predict(shapes)
        values = np.array([patterns[groups == g].mean(axis=0) for g in np.unique(groups)])
        weights = seen.mean(axis=0) ** 2
        weights = (weights / weights.sum()).astype(np.float32)
        flat = patterns.reshape(len(patterns), grid.size, -1)
        repeats = []
        for index, pattern in enumerate(flat):
            peers = (groups == groups[index]) & (np.arange(len(flat)) != index)
            mean = flat[peers].mean(axis=0) if peers.any() else flat.mean(axis=0)
            repeats.append(concordance(pattern, mean, weights.ravel()))
        importance = np.maximum(np.mean(repeats, axis=0), 0.01) ** 3
        return cls(grid, values, weights, (importance / importance.sum()).astype(np.float32))


@dataclass(frozen=True, eq=False)
class PoseRange:
    """The lowest and highest scale (2,), and angles in radians, (2, 1) in 2D or (2, 3) in 3D."""

    scales: Array
    angles: Array

    @classmethod
    def around(cls, poses: Sequence[Pose]) -> PoseRange:
        """Return the range that the examples' `poses` span, widened a little."""
        scales, angles = np.array([p.scale for p in poses]), np.array([p.angles for p in poses])
        return cls(
            np.array([scales.min() / 1.15, scales.max() * 1.15]),
            np.array([angles.min(axis=0) - 0.1, angles.max(axis=0) + 0.1]),
        )

    def zoomed(self, zoom: float) -> PoseRange:
        return PoseRange(self.scales * zoom, self.angles)


def concordance(found: Array, expected: Array, weights: Array) -> Array:
    """Return 2 cov / (var + var) over the points of (..., points, channels), by channel.

    It is 1 for equal patterns. Unlike correlation, it is low for a faint copy.
    """
    found = found - (weights @ found)[..., None, :]
    expected = expected - weights @ expected
    return 2 * (weights @ (found * expected)) / (weights @ (found**2 + expected**2) + 1e-6)
