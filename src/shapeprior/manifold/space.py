"""Samples together with a differentiable distance."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from shapeprior.grid.geometry import Array

Reduction = tuple["Space", Array, Callable[[Array], Array]]

_WIDE = 4096  # features, from which single precision is enough and halves the time


@dataclass(frozen=True, eq=False)
class Space(ABC):
    """All that a manifold asks of its `samples` (n, ...). A point has the shape of one sample.

    `known` holds the squared distances between the samples, if they have been computed.
    """

    samples: Array
    known: Array | None = field(default=None, kw_only=True)

    @abstractmethod
    def squared_distances(self, point: Array) -> Array:
        """Return the squared distance from `point` to each sample, shape (n,)."""

    @abstractmethod
    def gradients(self, point: Array, weights: Array) -> Array:
        """Return the gradient of Σ_j weights[k, j] d²(point, sample j) for each row k.

        These are gradients under `inner`, of shape (k, *point.shape).
        """

    def metric(self, directions: Array) -> Array:
        """Apply the symmetric M of the inner product a · M b to a stack of directions."""
        return directions

    def inner(self, first: Array, second: Array) -> Array:
        """Return the inner products between two stacks of directions, shape (a, b)."""
        return (as_rows(first) @ as_rows(self.metric(second)).T).astype(float)

    def pairwise(self) -> Array:
        """Return the squared distances between the samples, shape (n, n)."""
        return self._measure_pairs() if self.known is None else self.known

    def combine(self, weights: Array) -> Array:
        """Return Σ_j weights[..., j] · sample j."""
        used = np.flatnonzero(np.atleast_2d(weights).any(axis=0))
        samples = self.samples
        if len(used) < len(samples) // 2:
            weights, samples = weights[..., used], samples[used]
        flat = weights.astype(samples.dtype) @ as_rows(samples)
        return flat.reshape(weights.shape[:-1] + samples.shape[1:])

    def reduced(self, point: Array, rows: Array, squared: Array) -> Reduction:
        """Return the cheapest space for a flow among samples `rows`, `point` in it, and a way back.

        `squared` holds the point's squared distances to those samples.
        """
        return self._subset(rows), point, lambda moved: moved

    def _subset(self, rows: Array) -> Space:
        if len(rows) == len(self.samples):
            return self
        return replace(self, samples=self.samples[rows], known=None)

    def _measure_pairs(self) -> Array:
        squared = np.zeros((len(self.samples),) * 2)
        for row, sample in enumerate(self.samples[1:], 1):
            earlier = replace(self, samples=self.samples[:row])
            squared[row, :row] = earlier.squared_distances(sample)
        return squared + squared.T


@dataclass(frozen=True, eq=False)
class VectorSpace(Space):
    """The Euclidean distance. Subclasses change only `metric`."""

    def squared_distances(self, point: Array) -> Array:
        return self.squared_distances_of(point[None])[0]

    def squared_distances_of(self, points: Array) -> Array:
        """Like `squared_distances` for a stack of q points, shape (q, n)."""
        offsets = (points - self._mean).astype(self._centred.dtype)
        duals = as_rows(self.metric(offsets))
        norms = np.vecdot(as_rows(offsets), duals).astype(float)
        return self._from_products(norms, duals @ as_rows(self._centred).T, self._norms)

    def gradients(self, point: Array, weights: Array) -> Array:
        return 2 * (np.multiply.outer(weights.sum(axis=1), point) - self.combine(weights))

    def reduced(self, point: Array, rows: Array, squared: Array) -> Reduction:
        """Flows stay among the weighted sums of the samples and `point`, so move the weights."""
        if point.size <= len(rows):
            return super().reduced(point, rows, squared)
        between = self._subset(rows).pairwise() if self.known is None else self.known[rows][:, rows]
        distances = np.block([[between, squared[:, None]], [squared, 0]])
        corners = np.eye(len(distances))

        def restore(weights: Array) -> Array:
            shares = np.zeros(len(self.samples))
            shares[rows] = weights[:-1]
            return self.combine(shares) + float(weights[-1]) * point

        return _WeightSpace(corners[:-1], distances), corners[-1], restore

    def _measure_pairs(self) -> Array:
        gram = self.inner(self._centred, self._centred)
        gram = (gram + gram.T) / 2
        return self._from_products(np.diag(gram), gram, np.diag(gram))

    def _from_products(self, first: Array, products: Array, second: Array) -> Array:
        """Return |a - b|² from |a|², a · b and |b|²; what rounding explains becomes exactly 0."""
        norms = first[:, None] + second
        squared = norms - 2 * products
        return squared * (squared > 16 * np.finfo(self._centred.dtype).eps * norms)

    @cached_property
    def _mean(self) -> Array:
        """Any middle will do, so a few samples are enough."""
        return self.samples[:: len(self.samples) // 16 + 1].mean(axis=0)

    @cached_property
    def _centred(self) -> Array:
        """Products about the mean keep their digits when the samples lie far from the origin."""
        dtype = np.float32 if self._mean.size >= _WIDE else self.samples.dtype
        return np.subtract(self.samples, self._mean, out=np.empty(self.samples.shape, dtype))

    @cached_property
    def _norms(self) -> Array:
        blocks = np.array_split(self._centred, len(self.samples) * self._mean.size // 2**18 + 1)
        norms = [np.vecdot(as_rows(block), as_rows(self.metric(block))) for block in blocks]
        return np.concatenate(norms).astype(float)


@dataclass(frozen=True, eq=False)
class _WeightSpace(VectorSpace):
    """Weights that sum to one over some points, measured through their squared `distances`."""

    distances: Array

    def metric(self, directions: Array) -> Array:
        return directions @ self.distances / -2

    def squared_distances(self, point: Array) -> Array:
        means = self.distances @ point
        return np.maximum(means[:-1] - point @ means / 2, 0)


def as_rows(stack: Array) -> Array:
    """Flatten each member of a stack."""
    return stack.reshape(len(stack), int(np.prod(stack.shape[1:])))
