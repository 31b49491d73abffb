"""Examples as a classifier sees them: shifted, turned, relit and partly covered."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from shapeprior.appearance.covers import add_cover
from shapeprior.grid.geometry import Array, Grid, homogeneous, transform_points
from shapeprior.grid.pose import rotation_matrix
from shapeprior.grid.sampling import resample, sample


@dataclass(frozen=True, eq=False)
class View:
    """One example on `grid`, in the image's physical space.

    `values` (*shape, channels) is normalised, `labels` (*shape, k) holds each label's share of a
    pixel, and `seen` and `covered` (*shape) are 1 inside the image's frame and under a cover.
    `size` is the physical radius of a ball with the object's volume.
    """

    grid: Grid
    values: Array
    labels: Array
    seen: Array
    covered: Array
    size: float

    @cached_property
    def anything(self) -> Array:
        """The share of each pixel that any label takes, shape (*shape)."""
        return self.labels @ np.ones(self.labels.shape[-1], np.float32)

    def on(self, grid: Grid, displacement: Array | None = None) -> View:
        """Return the example resampled onto another grid, without covers.

        `displacement` (*grid.shape, d) moves the points that are read, in samples of `grid`.
        """
        if displacement is None:
            values, labels = (resample(a, self.grid, grid) for a in (self.values, self.labels))
            seen = resample(self.seen, self.grid, grid, fill=0)
        else:
            indices = self._indices(grid, displacement)
            values, labels = sample(self.values, indices), sample(self.labels, indices)
            seen = sample(self.seen, indices, fill=0)
        return View(grid, values, labels, seen, np.zeros_like(seen), self.size)

    def values_on(self, grid: Grid, displacement: Array) -> Array:
        """Return only the values of `on(grid, displacement)`."""
        return sample(self.values, self._indices(grid, displacement))

    def _indices(self, grid: Grid, displacement: Array) -> Array:
        matrix = np.linalg.solve(self.grid.affine, grid.affine).astype(np.float32)
        moved = displacement + np.moveaxis(np.indices(grid.shape, np.float32), 0, -1)
        return transform_points(matrix, moved.reshape(-1, grid.ndim)).reshape(moved.shape)

    def relit(self, strength: float, rng: Generator) -> View:
        """Return the view with another contrast, brightness and colour cast."""
        channels = self.values.shape[-1]
        gain = np.exp(rng.normal(0, strength) + rng.normal(0, strength / 4, channels))
        shift = rng.normal(0, strength) + rng.normal(0, strength / 3, channels)
        return replace(self, values=self.values * np.float32(gain) + np.float32(shift))

    def with_cover(self, other: View, rng: Generator) -> View:
        """Return the view with a random cover, which may take its texture from `other`."""
        values, inside = self.values.copy(), self.anything > 0.5
        covered = add_cover(values, inside, self.grid.spacing, self.size, other.values, rng)
        return replace(self, values=values, covered=np.maximum(self.covered, covered))

    def with_neighbour(self, other: View, rng: Generator) -> View:
        """Return the view with something like a cover behind the object, where it hides nothing."""
        behind = self.with_cover(other, rng).values
        return replace(self, values=behind + self.anything[..., None] * (self.values - behind))


def jittered(grid: Grid, strength: float, rng: Generator) -> Grid:
    """Move `grid` at random about its centre.

    `strength` is the standard deviation of the log scale and of the angle in radians. Thick
    slices are only turned in their plane and shifted by whole slices.
    """
    spacing, ndim = grid.spacing, grid.ndim
    fine = spacing < 2 * spacing.min()
    angles = rng.normal(0, strength, 1 if ndim == 2 else 3)
    if ndim == 3:
        angles *= 0.6 if fine.all() else ~fine
    stretch = np.exp((rng.normal(0, strength) + rng.normal(0, strength / 2, ndim)) * fine)
    linear = rotation_matrix(angles) * (stretch * spacing) / spacing[:, None]
    middle = (np.array(grid.shape) - 1) / 2
    shift = rng.normal(0, 0.3 * strength, ndim) * grid.shape
    offset = middle - linear @ middle + np.where(fine, shift, np.round(shift))
    return Grid(grid.shape, grid.affine @ homogeneous(linear, offset))
