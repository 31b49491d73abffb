"""The diffusion map of a set of samples, and its Nyström extension to new points."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array

MAX_DIMENSION = 4  # triangulations grow too fast beyond this
_SMALLEST_EIGENVALUE = 1e-5  # the extension divides by eigenvalues


@dataclass(frozen=True, eq=False)
class Embedding:
    """Diffusion coordinates of n samples in m dimensions, corrected for uneven sampling.

    Attributes
    ----------
    bandwidth
        h in the weights exp(-d² / 2h²), in the distance's units.
    density
        Each sample's sum of weights, (n,).
    eigenvalues
        The positive spectrum in falling order, less the constant's 1. The first m are in use.
    eigenvectors
        (n, m), of unit norm under the stationary distribution.
    time
        Number of diffusion steps.
    """

    bandwidth: float
    density: Array
    eigenvalues: Array
    eigenvectors: Array
    time: float

    @classmethod
    def fit(
        cls,
        squared: Array,
        dimension: int | None = None,
        bandwidth: float | None = None,
        time: float = 1.0,
    ) -> Embedding:
        """Embed samples from their squared distances (n, n); None takes a value from the data.

        The dimension is at most the number of distinct samples less one, so it can be 0.
        """
        if dimension is not None and dimension < 1:
            raise InputError(f"dimension={dimension} is not usable. Give 1 or more.")
        if bandwidth is not None and not bandwidth > 0:
            raise InputError(f"bandwidth={bandwidth} is not usable. Give a distance above zero.")
        bandwidth = bandwidth or _choose_bandwidth(squared)
        weights = np.exp(-squared / (2 * bandwidth**2))
        density = weights.sum(axis=1)
        weights /= np.outer(density, density)
        degree = weights.sum(axis=1)
        root = np.sqrt(degree / degree.sum())
        # Subtracting the constant's part finds it even when a graph in pieces repeats the 1.
        conjugate = weights / np.sqrt(np.outer(degree, degree)) - np.outer(root, root)
        values, vectors = np.linalg.eigh(conjugate)
        values = values[values > _SMALLEST_EIGENVALUE][::-1].copy()
        count = min(dimension or _choose_dimension(values), len(values))
        vectors = vectors[:, ::-1][:, :count] / root[:, None]
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
        return cls(float(bandwidth), density, values, vectors, float(time))

    @property
    def dimension(self) -> int:
        return self.eigenvectors.shape[1]

    @property
    def coordinates(self) -> Array:
        """The samples' coordinates, (n, m)."""
        return self.eigenvectors * self.eigenvalues[: self.dimension] ** self.time

    def extend(self, squared: Array) -> Array:
        """Return coordinates (..., m) of points from their squared distances (..., n)."""
        return self._transitions(squared) @ self._extension

    def derivative(self, squared: Array) -> Array:
        """Return the derivative (m, n) of one point's coordinates by its squared distances."""
        steps = self._transitions(squared)
        centred = self._extension - steps @ self._extension
        return centred.T * steps / (-2 * self.bandwidth**2)

    @property
    def _extension(self) -> Array:
        return self.eigenvectors * self.eigenvalues[: self.dimension] ** (self.time - 1)

    def _transitions(self, squared: Array) -> Array:
        """A softmax, because far from every sample the plain weights underflow to 0 / 0."""
        logits = squared / (-2 * self.bandwidth**2) - np.log(self.density)
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)


def neighbour_gaps(squared: Array, rank: int = 1) -> Array:
    """Return each sample's distance to its `rank`-th nearest distinct sample, or to its last.

    The result is empty when all samples are the same.
    """
    distinct = squared > 1e-6 * squared.max()
    ordered = np.sort(np.where(distinct, squared, np.inf), axis=1)
    counts = distinct.sum(axis=1)
    rows = np.flatnonzero(counts)
    return np.sqrt(ordered[rows, np.minimum(rank, counts[rows]) - 1])


def _choose_bandwidth(squared: Array) -> float:
    """Reach about log n neighbours, and keep the loneliest sample attached."""
    gaps = neighbour_gaps(squared, math.ceil(math.log(len(squared) + 1)))
    return max(float(np.median(gaps)), neighbour_gaps(squared).max() / 2) if len(gaps) else 1.0


def _choose_dimension(eigenvalues: Array) -> int:
    """Cut where the decay rate -log λ jumps most, or keep the most allowed if it never does.

    It grows fourfold after a line's first coordinate or a loop's second, and twofold after a
    square's second.
    """
    rates = np.maximum(-np.log(eigenvalues[: MAX_DIMENSION + 1]), 1e-9)
    jumps = rates[1:] / rates[:-1]
    return int(jumps.argmax()) + 1 if jumps.max(initial=0) > 1.8 else MAX_DIMENSION
