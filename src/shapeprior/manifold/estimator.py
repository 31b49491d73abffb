"""The manifold of plain vectors, as a scikit-learn transformer."""

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from shapeprior.grid.errors import InputError, check_choice
from shapeprior.grid.geometry import Array
from shapeprior.manifold.diffusion import Embedding
from shapeprior.manifold.graph import MOST_DENSE, graph_kind, neighbour_gaps
from shapeprior.manifold.manifold import Manifold
from shapeprior.manifold.neighbours import TREE_FEATURES, links_of, sparse_graph
from shapeprior.manifold.settings import EmbeddingKind, ExtensionKind, GraphKind, MapSettings
from shapeprior.manifold.space import VectorSpace
from shapeprior.manifold.triangulation import Triangulation

_BLOCK = 2**21  # distances held at once


class DiffusionMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Embed vectors by a diffusion map, go back from the embedding, project and denoise.

    Parameters
    ----------
    n_components
        Number of coordinates. None chooses up to 4 from the eigenvalues, or from `groups`.
        Coordinates beyond those that the distinct samples span are 0.
    bandwidth
        h in the weights exp(-d² / 2h²). None takes it from the gaps between the samples.
    time
        Number of diffusion steps. None is 1, or with `groups` what separates them best.
    graph
        "full", "knn" (`n_neighbors` each) or "ball" (within `radius`, by default 2.5 h).
        "auto" is "full" for up to 500 samples and "knn" for more.
    embedding
        "diffusion", or the Laplacian eigenmap "unnormalised", "normalised" or "random-walk".
    extension
        How `transform` places a point: "nystrom", which gives a sample its own coordinates, or
        "regression", which stays within the samples' range.
    metric
        "euclidean", or "precomputed" for distances (not squared) to the training samples.

    Attributes
    ----------
    embedding_
        The training samples' coordinates, (n_samples, n_components_).
    eigenvalues_
        The positive eigenvalues that were computed, in falling order, less the constant's 1.
    n_components_, bandwidth_, time_
        The values in use.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        bandwidth: float | None = None,
        time: float | None = None,
        graph: GraphKind = "auto",
        n_neighbors: int | None = None,
        radius: float | None = None,
        embedding: EmbeddingKind = "diffusion",
        extension: ExtensionKind = "nystrom",
        metric: str = "euclidean",
    ) -> None:
        self.n_components = n_components
        self.bandwidth = bandwidth
        self.time = time
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.embedding = embedding
        self.extension = extension
        self.metric = metric

    def fit(self, X: ArrayLike, y: Any = None, groups: ArrayLike | None = None) -> DiffusionMap:
        """Learn from `X` (n_samples, n_features). `y` is ignored.

        `groups` (n_samples,) names classes that the dimension and time should set apart.
        """
        settings = self._settings()
        samples = self._checked(X, reset=True)
        for stale in ("_manifold", "_tree"):
            self.__dict__.pop(stale, None)
        count, known = len(samples), None
        if self.metric == "precomputed":
            if samples.shape != (count, count) or not np.allclose(samples, samples.T, 1e-4, 0):
                raise InputError(
                    f"Distances of shape {samples.shape} are not square and symmetric. Give the "
                    "distance between every two samples."
                )
            known = np.square((samples + samples.T) / 2, dtype=float)
            np.fill_diagonal(known, 0)
        self._space = VectorSpace(samples, known=known)
        if known is not None or count <= MOST_DENSE or graph_kind(count, settings) == "full":
            squared = self._space.pairwise()
            self._embedding = Embedding.fit(squared, settings, groups)
            nearest = np.sort(squared, axis=1)
            self._own = self._embedding.extend(squared)
        else:
            graph, links = sparse_graph(samples, settings)
            self._embedding = Embedding.on_graph(graph, graph.weights(links)[0], settings, groups)
            nearest = np.full((count, 1), np.inf)
            apart = links.squared > 0
            np.minimum.at(nearest[:, 0], links.rows[apart], links.squared[apart])
            self._own = self._embedding.extend(links)
        gaps = neighbour_gaps(nearest)
        gaps = gaps[np.isfinite(gaps)]
        self._typical_gap = float(np.median(gaps)) if len(gaps) else self._embedding.bandwidth
        self.n_components_ = self._n_features_out = self.n_components or max(
            self._embedding.dimension, 1
        )
        self.embedding_ = self._padded(self._embedding.coordinates)
        self.eigenvalues_ = self._embedding.eigenvalues
        self.bandwidth_, self.time_ = self._embedding.bandwidth, self._embedding.time
        return self

    def fit_transform(self, X: ArrayLike, y: Any = None, groups: ArrayLike | None = None) -> Array:
        """Fit, and return what `transform` gives for `X`."""
        return self._padded(self.fit(X, groups=groups)._own)

    def transform(self, X: ArrayLike) -> Array:
        """Return the coordinates (n, n_components_) of the points `X`."""
        points, graph = self._checked(X), self._embedding.graph
        many = len(points) * len(graph.reach) > _BLOCK and len(points) > 100
        searchable = self.metric == "euclidean" and points.shape[1] <= TREE_FEATURES
        if many and searchable and np.isfinite(graph.reach).any():
            return self._padded(self._embedding.extend(links_of(points, self._tree, graph)))
        blocks = [self._embedding.extend(self._squared(block)) for block in self._blocks(points)]
        return self._padded(np.concatenate(blocks))

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Return the pre-images (n, n_features) of the coordinates `X`."""
        return np.array([self._manifold.pre_image(place) for place in self._places(X)])

    def weighted_mean(self, X: ArrayLike) -> Array:
        """Return the barycentric means (n, n_features) of the samples around coordinates `X`."""
        return np.array([self._manifold.weighted_mean(place) for place in self._places(X)])

    def project(self, X: ArrayLike) -> Array:
        """Return the points on the manifold (n, n_features) that embed where `X` does."""
        return np.array([self._manifold.project(point) for point in self._checked(X)])

    def denoise(self, steps: int = 2) -> Array:
        """Return the training samples after `steps` moves towards the manifold."""
        check_is_fitted(self)
        if not (isinstance(steps, Integral) and steps >= 0):
            raise InputError(f"steps={steps!r} is not usable. Give a whole number, 0 or more.")
        return self._manifold.denoised(steps).copy()

    def novelty(self, X: ArrayLike) -> Array:
        """Return each point's distance to its nearest sample, in usual gaps between samples."""
        least = [self._squared(block).min(axis=1) for block in self._blocks(self._checked(X))]
        return np.sqrt(np.concatenate(least)) / self._typical_gap

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _settings(self) -> MapSettings:
        check_choice("metric", self.metric, ("euclidean", "precomputed"))
        return MapSettings(
            dimension=self.n_components,
            bandwidth=self.bandwidth,
            time=self.time,
            graph=self.graph,
            neighbours=self.n_neighbors,
            radius=self.radius,
            embedding=self.embedding,
            extension=self.extension,
        )

    def _checked(self, X: ArrayLike, reset: bool = False) -> Array:
        if not reset:
            check_is_fitted(self)
        points = validate_data(self, X, reset=reset, dtype=np.float64, order="C")
        if self.metric == "precomputed":
            check_non_negative(points, "DiffusionMap")
        return points

    def _places(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        places = check_array(X, dtype=np.float64)
        if places.shape[1] != self.n_components_:
            raise InputError(
                f"X has {places.shape[1]} columns, and the embedding {self.n_components_}. Give "
                "coordinates as `transform` returns them."
            )
        return places[:, : self._embedding.dimension]

    def _blocks(self, points: Array) -> list[Array]:
        size = max(_BLOCK // len(self.embedding_), 1)
        return [points[start : start + size] for start in range(0, len(points), size)]

    def _squared(self, points: Array) -> Array:
        if self.metric == "precomputed":
            return np.square(points)
        return self._space.squared_distances_of(points)

    def _padded(self, coordinates: Array) -> Array:
        padded = np.zeros((len(coordinates), self.n_components_))
        padded[:, : coordinates.shape[1]] = coordinates
        return padded

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._space.samples)

    @cached_property
    def _manifold(self) -> Manifold:
        if self.metric == "precomputed":
            raise InputError(
                "Distances alone give no way back to vectors. Fit with metric='euclidean'."
            )
        return Manifold(self._space, self._embedding, Triangulation.of(self._own))
