"""What one label's examples say about its shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import resample
from shapeprior.manifold.diffusion import Embedding
from shapeprior.manifold.graph import neighbour_gaps
from shapeprior.manifold.manifold import Manifold
from shapeprior.manifold.triangulation import Triangulation
from shapeprior.shape.alignment import (
    align,
    crop_to_object,
    moments,
    turn_angle,
)
from shapeprior.shape.distance import redistance, signed_distance
from shapeprior.shape.flaws import usual_severity
from shapeprior.shape.linear import Modes
from shapeprior.shape.settings import DEFAULT_PRIOR, PriorSettings
from shapeprior.shape.spaces import shape_space
from shapeprior.shape.tracker import Tracker

RIGID = 0.04
"""The `variation` of examples whose outlines nearly agree."""

ODD_NOVELTY = 3.0
"""Distance to the nearest example, in typical gaps, beyond which a shape deserves a look."""

_FRAME_SAMPLES = {2: 14_000, 3: 70_000}
_ALL_SAMPLES = 24_000_000  # of all maps together, which each step reads once
_MARGIN = 0.3  # room around the examples for an unusual shape, in radii
_MOST_LINKED = 128  # examples in a full graph; a step's cost grows with their cube


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """Aligned examples of one object and the manifold that they span.

    Attributes
    ----------
    frame
        Isotropic grid around the object's centroid, in the examples' typical physical units.
    maps
        The examples' signed distance maps on `frame`, (n, *frame.shape).
    positions, scales, rotations
        Each example's pose, from the frame to its own physical space: (n, d), (n,), (n, d, d).
    radius
        Root mean square distance from the centroid over a typical example.
    between
        Squared distances between the maps, (n, n).
    """

    settings: PriorSettings
    frame: Grid
    maps: Array
    positions: Array
    scales: Array
    rotations: Array
    radius: float
    between: Array
    embedding: Embedding
    triangulation: Triangulation

    @classmethod
    def learn(
        cls,
        masks: Sequence[Image],
        settings: PriorSettings = DEFAULT_PRIOR,
        groups: Sequence[str] | None = None,
    ) -> ShapePrior:
        """Learn from boolean masks, each on its own grid.

        `groups` names each mask's class, for an embedding that sets the classes apart.
        """
        poses = align(masks)
        objects = [crop_to_object(mask) for mask in masks]
        radius = moments(objects[0].array, objects[0].grid)[1] / poses[0].scale
        grids = [o.grid.moved(p.inverse().matrix) for o, p in zip(objects, poses, strict=True)]
        frame = _frame_around(objects, grids, _MARGIN * radius)
        maps = np.empty((len(masks), *frame.shape), np.float32)
        for row, item, grid in zip(maps, objects, grids, strict=True):
            row[:] = _on_frame(item.array, grid, frame)

        if settings.graph == "auto" and not settings.radius and len(maps) > _MOST_LINKED:
            settings = replace(settings, graph="knn")
        between = shape_space(settings.distance, maps, frame).pairwise()
        embedding = Embedding.fit(between, settings, groups)
        prior = cls(
            settings,
            frame,
            maps,
            np.array([pose.position for pose in poses]),
            np.array([pose.scale for pose in poses]),
            np.array([pose.rotation for pose in poses]),
            radius,
            between,
            embedding,
            Triangulation.of(embedding.extend(between)),
        )
        return prior._denoised() if settings.denoise else prior

    def track(self, grid: Grid, trust: Array | None = None) -> Tracker:
        """Return a tracker for one contour on `grid`.

        `trust` lies in [0, 1] on `grid`, and is 0 where the object may be covered.
        """
        return Tracker(self, grid, trust)

    def pose_of(self, example: int) -> Pose:
        return Pose(self.positions[example], float(self.scales[example]), self.rotations[example])

    def map_of(self, mask: Image, pose: Pose) -> Array:
        """Return the distance map on the frame of a boolean mask that lies at `pose`."""
        item = crop_to_object(mask)
        return _on_frame(item.array, item.grid.moved(pose.inverse().matrix), self.frame)

    def pulled(self, shape: Array, squared: Array, weights: Array) -> Array:
        """Return the map that this kind of prior pulls the map `shape` towards.

        `squared` holds its squared distances to the examples and `weights` its barycentric ones.
        """
        if self.settings.prior == "pca":
            return self._modes.project(shape)
        if self.settings.prior == "mean":
            return self.manifold.space.combine(weights)
        return self.manifold.attracted(shape, squared, weights)

    def representatives(self, count: int) -> Array:
        """Return up to `count` examples, chosen one by one to be near as many others as can be."""
        distances = np.sqrt(self.between[:, :: len(self.between) // 250 + 1])
        nearest = np.full(distances.shape[1], np.inf)
        chosen: list[int] = []
        for _ in range(min(count, len(distances))):
            costs = np.minimum(distances, nearest).sum(axis=1)
            costs[chosen] = np.inf
            chosen.append(int(costs.argmin()))
            nearest = np.minimum(nearest, distances[chosen[-1]])
        return np.array(chosen)

    @cached_property
    def manifold(self) -> Manifold:
        space = shape_space(self.settings.distance, self.maps, self.frame, self.between)
        return Manifold(space, self.embedding, self.triangulation)

    @cached_property
    def variation(self) -> float:
        """How far the examples' outlines scatter about their mean, in radii."""
        rim = np.abs(self.mean_map) < max(0.1 * self.radius, self.frame.spacing[0])
        return float(self.maps[:, rim].std(axis=0).mean()) / self.radius

    @cached_property
    def mean_map(self) -> Array:
        return self.maps.mean(axis=0)

    @cached_property
    def landmarks(self) -> Array:
        """The examples that a search starts from: all, unless there are very many."""
        count = len(self.maps)
        return np.arange(count) if count <= _MOST_LINKED else self.representatives(48)

    @cached_property
    def usual_turn(self) -> float:
        """Root mean square angle of the examples' rotations, in radians."""
        return float(np.sqrt(np.mean(turn_angle(self.rotations) ** 2)))

    @cached_property
    def typical_gap(self) -> float:
        """Median distance from an example to the nearest other, and at least that of a shift of
        the outline by half a cell."""
        gaps = neighbour_gaps(np.sort(self.between, axis=1))
        first = shape_space(self.settings.distance, self.maps[:1], self.frame)
        least = first.squared_distances(self.maps[0] + float(self.frame.spacing[0]) / 2)[0] ** 0.5
        return float(max(np.median(gaps) if len(gaps) else 0, least))

    @cached_property
    def tolerance(self) -> float:
        """The severity of a flaw that sound shapes seldom reach."""
        return usual_severity(self)

    @cached_property
    def _modes(self) -> Modes:
        return Modes.of(self.maps, self.settings.dimension)

    def _denoised(self) -> ShapePrior:
        moved = self.manifold.denoised(self.settings.denoise)
        maps = np.array([redistance(phi, self.frame.spacing) for phi in moved])
        between = shape_space(self.settings.distance, maps, self.frame).pairwise()
        triangulation = Triangulation.of(self.embedding.extend(between))
        return replace(self, maps=maps, between=between, triangulation=triangulation)


def _on_frame(inside: Array, grid: Grid, frame: Grid) -> Array:
    phi = resample(signed_distance(inside, grid.spacing), grid, frame, fill=frame.spacing[0])
    return redistance(phi, frame.spacing)


def _frame_around(objects: list[Image], grids: list[Grid], margin: float) -> Grid:
    """Cover the objects as finely as they were drawn, within a budget of samples."""
    ends = []
    for item, grid in zip(objects, grids, strict=True):
        points = grid.to_physical(np.argwhere(item.array))
        reach = margin + grid.spacing.max()
        ends += [points.min(axis=0) - reach, points.max(axis=0) + reach]
    ndim = grids[0].ndim
    budget = min(_FRAME_SAMPLES[ndim], _ALL_SAMPLES / len(objects))
    affordable = (np.ptp(ends, axis=0).prod() / budget) ** (1 / ndim)
    return Grid.covering(ends, max(affordable, np.median([grid.spacing.min() for grid in grids])))
