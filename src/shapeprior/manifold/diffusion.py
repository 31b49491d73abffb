"""Diffusion maps and Laplacian eigenmaps of a set of samples, and their extension to new points."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.manifold.graph import MOST_DENSE, Graph, Pairs, Weights
from shapeprior.manifold.settings import MapSettings
from shapeprior.manifold.spectrum import (
    PROFILE,
    best_separation,
    dimension_from_profile,
    leading_pairs,
)

_SMALLEST_EIGENVALUE = 1e-5  # the extension divides by eigenvalues
_DEFAULTS = MapSettings()


@dataclass(frozen=True, eq=False)
class Embedding:
    """Coordinates of n samples in m dimensions.

    Attributes
    ----------
    kind, extension
        As `MapSettings.embedding` and `MapSettings.extension`.
    density
        Each sample's sum of weights q, (n,). `least_density` is the smallest of them.
    outflow
        Each sample's sum of weights after the density correction, if any: Σ_j w_ij / q_j, (n,).
    eigenvalues
        The positive spectrum in falling order, less the constant's 1. The first m are in use.
        A Laplacian's eigenvalue μ is held as 1 - μ, or 1 - μ / `least_density` if unnormalised.
    eigenvectors
        (n, m), of unit norm under the stationary distribution.
    time
        Number of diffusion steps; 0 for a Laplacian eigenmap.
    """

    kind: str
    extension: str
    graph: Graph
    density: Array
    least_density: float
    outflow: Array
    eigenvalues: Array
    eigenvectors: Array
    time: float

    @classmethod
    def fit(
        cls, squared: Array, settings: MapSettings = _DEFAULTS, groups: ArrayLike | None = None
    ) -> Embedding:
        """Embed samples from their squared distances (n, n).

        With `groups`, a class for each sample, the dimension and time are those that separate the
        classes best. The dimension is at most the number of distinct samples less one.
        """
        graph = Graph.choose(np.sort(squared, axis=1), settings)
        weights = graph.weights(squared)[0]
        if len(squared) > MOST_DENSE and np.isfinite(graph.reach).any():
            from scipy.sparse import csr_array

            weights = csr_array(weights)
        return cls.on_graph(graph, weights, settings, groups)

    @classmethod
    def on_graph(
        cls, graph: Graph, weights: Weights, settings: MapSettings, groups: ArrayLike | None
    ) -> Embedding:
        """Like `fit`, from the graph's symmetric weights (n, n)."""
        kind, density = settings.embedding, weights.sum(axis=1)
        correction = _correction(kind, density)
        outflow = weights @ correction
        if kind == "unnormalised":
            root = np.full(len(density), len(density) ** -0.5)
            matrix = _with_diagonal(weights / density.min(), 1 - density / density.min())
        else:
            degree = correction * outflow
            root, scale = np.sqrt(degree / degree.sum()), correction / np.sqrt(degree)
            matrix = weights * scale * scale[:, None]
            matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        values, vectors = leading_pairs(matrix, root, settings.dimension or PROFILE)
        values = np.minimum(values[values > _SMALLEST_EIGENVALUE], 1)
        vectors = vectors[:, : len(values)] / root[:, None]
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])

        count, time = settings.dimension, settings.time if kind == "diffusion" else 0.0
        if groups is not None:
            classes = _checked_groups(groups, len(density))
            if len(values):
                count, time = best_separation(values, vectors, classes, count, time)
        return cls(
            kind,
            settings.extension,
            graph,
            density,
            float(density.min()),
            outflow,
            values,
            vectors[:, : count or dimension_from_profile(values)].copy(),
            1.0 if time is None else float(time),
        )

    @property
    def dimension(self) -> int:
        return self.eigenvectors.shape[1]

    @property
    def bandwidth(self) -> float:
        return self.graph.bandwidth

    @cached_property
    def coordinates(self) -> Array:
        """The samples' coordinates, (n, m)."""
        stretch = np.sqrt(self.density[:, None]) if self.kind == "normalised" else 1
        return self.eigenvectors * stretch * self.eigenvalues[: self.dimension] ** self.time

    def extend(self, squared: Array | Pairs) -> Array:
        """Return coordinates (..., m) of points from their squared distances (..., n)."""
        weights, largest = self.graph.weights(squared)
        return self._from_sums(weights @ self._table, largest[..., None])

    def derivative(self, squared: Array) -> Array:
        """Return the derivative (m, n) of one point's coordinates by its squared distances."""
        weights, largest = self.graph.weights(squared)
        sums = weights @ self._table
        # An imaginary step differentiates the few sums exactly, whichever formula joins them.
        slopes = self._from_sums(sums + 1e-30j * np.eye(len(sums)), largest).imag * 1e30
        return (self._table @ slopes).T * (weights / (-2 * self.bandwidth**2))

    def among(self, rows: Array, linked: Array) -> Embedding:
        """Return the extension over the samples `rows`, held to the links that `linked` marks."""
        part = replace(
            self,
            graph=Graph(self.bandwidth, 0, np.full(len(rows), np.inf)),
            density=self.density[rows],
            outflow=self.outflow[rows],
            eigenvectors=self.eigenvectors[rows],
        )
        part._table[~linked] *= 1e-100  # not 0, which gives 0 / 0 beside an unlinked sample
        return part

    @cached_property
    def _table(self) -> Array:
        """What a point sums over the samples under its weights: one row for each sample."""
        correction = _correction(self.kind, self.density)[:, None]
        columns = [np.ones_like(correction), correction]
        if self.extension == "nystrom":
            return np.hstack([*columns, correction * self.eigenvectors])
        back = 1 / self.outflow[:, None]
        return np.hstack([*columns, correction * self.coordinates, back, back * self.coordinates])

    def _from_sums(self, sums: Array, largest: Array) -> Array:
        """Return coordinates from the sums of `_table` under weights divided by their `largest`."""
        count = self.dimension
        total, mean = sums[..., :1], sums[..., 2 : count + 2] / sums[..., 1:2]
        if self.extension == "regression":
            # Steps to the samples sum to 1; steps back from them are added to these.
            back = sums[..., count + 2 :] * (1 / total if self.kind == "diffusion" else largest)
            return (mean + back[..., 1:]) / (1 + back[..., :1])
        values = self.eigenvalues[:count]
        if self.kind in ("diffusion", "random-walk"):
            return mean * values ** (self.time - 1)
        # Thinner than at any sample, these formulas fade to 0 or pass through a pole.
        density = total * largest
        density = np.where(density.real > self.least_density, density, self.least_density)
        if self.kind == "normalised":
            return mean * np.sqrt(density) / values
        return mean * density / (density - (1 - values) * self.least_density)


def _correction(kind: str, density: Array) -> Array:
    """Return each sample's factor against uneven sampling, which only diffusion maps apply."""
    return 1 / density if kind == "diffusion" else np.ones(len(density))


def _with_diagonal(matrix: Weights, added: Array) -> Weights:
    if isinstance(matrix, np.ndarray):
        return matrix + np.diag(added)
    matrix.setdiag(matrix.diagonal() + added)
    return matrix


def _checked_groups(groups: ArrayLike, count: int) -> Array:
    classes = np.asarray(groups)
    if classes.shape != (count,):
        raise InputError(f"There are {classes.size} groups for {count} examples. Give one each.")
    if len(np.unique(classes)) < 2:
        raise InputError("All examples are in one group. Give two groups or more, or none.")
    return classes
