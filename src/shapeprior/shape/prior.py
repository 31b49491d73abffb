"""What one label's examples say about its shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import resample
from shapeprior.manifold.diffusion import Embedding, neighbour_gaps
from shapeprior.manifold.space import VectorSpace
from shapeprior.manifold.triangulation import Triangulation
from shapeprior.shape.alignment import align, centre_and_covariance, crop_to_object
from shapeprior.shape.distance import redistance, signed_distance
from shapeprior.shape.spaces import shape_space
from shapeprior.shape.tracker import Tracker

_FRAME_SAMPLES = {2: 14_000, 3: 70_000}
_MARGIN = 0.3  # room around the examples for an unusual shape, in radii


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """Aligned examples of one object and the manifold that they span.

    Attributes
    ----------
    frame
        Isotropic grid around the object's centroid, in the examples' typical physical units.
    maps
        The examples' signed distance maps on `frame`, (n, *frame.shape).
    rotations
        Each example's rotation from the frame to its own physical space, (n, d, d).
    radius
        Root mean square distance from the centroid over a typical example.
    distance
        Name of the distance between shapes.
    """

    frame: Grid
    maps: Array
    rotations: Array
    radius: float
    distance: str
    embedding: Embedding
    triangulation: Triangulation

    @classmethod
    def learn(
        cls, masks: Sequence[Image], distance: str = "sobolev", dimension: int | None = None
    ) -> ShapePrior:
        """Learn from boolean masks, each on its own grid.

        `distance` is "l2" or "sobolev". Without `dimension`, the spectrum settles the number
        of coordinates.
        """
        poses = align(masks)
        objects = [crop_to_object(mask) for mask in masks]
        covariance = centre_and_covariance(objects[0].array, objects[0].grid)[1]
        radius = float(np.sqrt(np.trace(covariance))) / poses[0].scale
        grids = [o.grid.moved(p.inverse().matrix) for o, p in zip(objects, poses, strict=True)]
        frame = _frame_around(objects, grids, _MARGIN * radius)
        maps = np.empty((len(masks), *frame.shape), np.float32)
        for row, item, grid in zip(maps, objects, grids, strict=True):
            phi = resample(signed_distance(item.array, grid.spacing), grid, frame, fill=radius)
            row[:] = redistance(phi, frame.spacing)
        embedding = Embedding.fit(shape_space(distance, maps, frame).pairwise(), dimension)
        rotations = np.array([pose.rotation for pose in poses])
        triangulation = Triangulation.of(embedding.coordinates)
        return cls(frame, maps, rotations, radius, distance, embedding, triangulation)

    def track(self, grid: Grid, trust: Array | None = None) -> Tracker:
        """Return a tracker for one contour on `grid`.

        `trust` lies in [0, 1] on `grid`, and is 0 where the object may be covered.
        """
        return Tracker(self, grid, trust)

    @cached_property
    def space(self) -> VectorSpace:
        return shape_space(self.distance, self.maps, self.frame)

    @cached_property
    def mean_map(self) -> Array:
        return self.maps.mean(axis=0)

    @cached_property
    def typical_gap(self) -> float:
        """Median distance from an example to the nearest other, and at least half a cell."""
        gaps = neighbour_gaps(self.space.pairwise())
        return float(max(np.median(gaps) if len(gaps) else 0, self.frame.spacing[0] / 2))


def _frame_around(objects: list[Image], grids: list[Grid], margin: float) -> Grid:
    """Cover the objects as finely as they were drawn, within a budget of samples."""
    ends = []
    for item, grid in zip(objects, grids, strict=True):
        points = grid.to_physical(np.argwhere(item.array))
        reach = margin + grid.spacing.max()
        ends += [points.min(axis=0) - reach, points.max(axis=0) + reach]
    ndim = grids[0].ndim
    affordable = (np.ptp(ends, axis=0).prod() / _FRAME_SAMPLES[ndim]) ** (1 / ndim)
    return Grid.covering(ends, max(affordable, np.median([grid.spacing.min() for grid in grids])))
