"""Pre-images, projection, attraction and denoising, in any space."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.manifold.attraction import attract, steer
from shapeprior.manifold.diffusion import Embedding
from shapeprior.manifold.space import Space
from shapeprior.manifold.triangulation import Triangulation

_DRIFT = 1e-3  # allowed change of the coordinates, as a share of the samples' spread
_STEPS = 6
_LONGEST_EDGE = 3  # in a sample's median edges; longer ones only close the hull


@dataclass(frozen=True, eq=False)
class Manifold:
    """The samples of `space`, their `embedding`, and the `triangulation` of where they embed."""

    space: Space
    embedding: Embedding
    triangulation: Triangulation

    def embed(self, point: Array) -> Array:
        return self.embedding.extend(self.space.squared_distances(point))

    def weighted_mean(self, coordinates: Array) -> Array:
        """Return the barycentric mean of the samples around `coordinates`."""
        return self.space.combine(self.triangulation.weights(coordinates))

    def attracted(self, point: Array, squared: Array, weights: Array) -> Array:
        """Pull `point` towards the samples under `weights` (n,), at constant embedding.

        `squared` (n,) holds its squared distances to the samples.
        """
        space, embedding, start, shares, restore = self._local(point, squared, weights)
        return restore(attract(space, embedding, start, shares, self._tolerance, _STEPS))

    def pre_image(self, coordinates: Array) -> Array:
        """Return the point that embeds at `coordinates` and is nearest to the samples around them.

        Coordinates that no point reaches give one that comes as close as possible.
        """
        weights = self.triangulation.weights(coordinates)
        mean = self.space.combine(weights)
        squared = self.space.squared_distances(mean)
        space, embedding, start, shares, restore = self._local(mean, squared, weights)
        start = steer(space, embedding, start, coordinates, self._tolerance)[0]
        found = restore(attract(space, embedding, start, shares, self._tolerance, _STEPS))
        if np.isfinite(self.embedding.graph.reach).any():  # the point has gained and lost links
            found = steer(self.space, self.embedding, found, coordinates, self._tolerance)[0]
        return found

    def project(self, point: Array) -> Array:
        """Return the pre-image of the point's coordinates."""
        squared = self.space.squared_distances(point)
        coordinates = self.embedding.extend(squared)
        found = self.pre_image(coordinates)
        miss = np.linalg.norm(self.embed(found) - coordinates)
        if miss <= 10 * self._tolerance:
            return found
        # The point itself has these coordinates, so the same minimum can be sought from there.
        other = self.attracted(point, squared, self.triangulation.weights(coordinates))
        other, _, left = steer(self.space, self.embedding, other, coordinates, self._tolerance)
        return other if left < miss else found

    def denoised(self, steps: int) -> Array:
        """Return the samples after `steps` moves towards their Delaunay neighbours.

        The graph and the coordinates stay fixed. A few steps remove noise; many flatten.
        """
        manifold, neighbours = self, self._delaunay_neighbours()
        for _ in range(steps):
            space = manifold.space
            moved = space.samples.copy()
            for row, others in enumerate(neighbours):
                if len(others):
                    weights = np.zeros(len(moved))
                    weights[others] = 1 / len(others)
                    squared = space.squared_distances(space.samples[row])
                    moved[row] = manifold.attracted(space.samples[row], squared, weights)
            manifold = replace(self, space=replace(space, samples=moved, known=None))
        return manifold.space.samples

    def _delaunay_neighbours(self) -> list[Array]:
        points, edges = self.triangulation.points, self.triangulation.edges()
        starts = np.searchsorted(edges[:, 0], np.arange(1, len(points)))
        neighbours = np.split(edges[:, 1], starts)
        for row, others in enumerate(neighbours):
            if len(others):
                gaps = self.space.squared_distances(self.space.samples[row])[others]
                neighbours[row] = others[gaps <= _LONGEST_EDGE**2 * np.median(gaps)]
        return neighbours

    def _local(
        self, point: Array, squared: Array, weights: Array
    ) -> tuple[Space, Embedding, Array, Array, Callable[[Array], Array]]:
        """Keep what a flow from `point` needs. It holds on to the links that it starts with."""
        linked = self.embedding.graph.links(squared)
        rows = np.flatnonzero(linked | (weights > 0))
        space, start, restore = self.space.reduced(point, rows, squared[rows])
        return space, self.embedding.among(rows, linked[rows]), start, weights[rows], restore

    @cached_property
    def _tolerance(self) -> float:
        return _DRIFT * float(np.sqrt(self.embedding.coordinates.var(axis=0).sum()))
