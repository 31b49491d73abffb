"""Samples together with a differentiable distance."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from shapeprior.grid.geometry import Array


class Space(Protocol):
    """All that a manifold asks of its n samples. A point has the shape of one sample."""

    def pairwise(self) -> Array:
        """Return the squared distances between the samples, shape (n, n)."""

    def squared_distances(self, point: Array) -> Array:
        """Return the squared distance from `point` to each sample, shape (n,)."""

    def gradients(self, point: Array, weights: Array) -> Array:
        """Return the gradient of Σ_j weights[k, j] d²(point, sample j) for each row k.

        These are gradients under `inner`, of shape (k, *point.shape).
        """

    def inner(self, first: Array, second: Array) -> Array:
        """Return the inner products between two stacks of directions, shape (a, b)."""

    def reduced(self, point: Array) -> tuple[Space, Array, Callable[[Array], Array]]:
        """Return the cheapest space for a flow from `point`, the point in it, and the way back."""


@dataclass(frozen=True, eq=False)
class VectorSpace:
    """`samples` (n, ...) under the Euclidean distance. Subclasses change only `metric`."""

    samples: Array

    def metric(self, directions: Array) -> Array:
        """Apply the symmetric M of the inner product a · M b to a stack of directions."""
        return directions

    def inner(self, first: Array, second: Array) -> Array:
        return (_rows(first) @ _rows(self.metric(second)).T).astype(float)

    def combine(self, weights: Array) -> Array:
        """Return Σ_j weights[..., j] · sample j."""
        flat = weights.astype(self._centred.dtype) @ _rows(self.samples)
        return flat.reshape(weights.shape[:-1] + self.samples.shape[1:])

    def pairwise(self) -> Array:
        norms = np.diag(self._gram)
        return np.maximum(norms[:, None] + norms - 2 * self._gram, 0)

    def squared_distances(self, point: Array) -> Array:
        products, norm = self._products(point)
        return np.maximum(norm + np.diag(self._gram) - 2 * products, 0)

    def gradients(self, point: Array, weights: Array) -> Array:
        return 2 * (np.multiply.outer(weights.sum(axis=1), point) - self.combine(weights))

    def reduced(self, point: Array) -> tuple[Space, Array, Callable[[Array], Array]]:
        """Flows stay among the weighted sums of the samples and `point`, so move the weights."""
        products, norm = self._products(point)
        gram = np.block([[self._gram, products[:, None]], [products, norm]])
        corners = np.eye(len(gram))

        def restore(weights: Array) -> Array:
            return self.combine(weights[:-1]) + float(weights[-1]) * point

        return _WeightSpace(corners[:-1], gram), corners[-1], restore

    def _products(self, point: Array) -> tuple[Array, float]:
        offset = (point - self._mean)[None].astype(self._centred.dtype)
        dual = self.metric(offset).ravel()
        return (_rows(self._centred) @ dual).astype(float), float(offset.ravel() @ dual)

    @cached_property
    def _mean(self) -> Array:
        return self.samples.mean(axis=0)

    @cached_property
    def _centred(self) -> Array:
        """Products about the mean keep their digits when the samples lie far from the origin."""
        return self.samples - self._mean

    @cached_property
    def _gram(self) -> Array:
        gram = self.inner(self._centred, self._centred)
        return (gram + gram.T) / 2


@dataclass(frozen=True, eq=False)
class _WeightSpace(VectorSpace):
    """Weights that sum to one over some points, measured through those points' Gram matrix."""

    gram: Array

    def metric(self, directions: Array) -> Array:
        return directions @ self.gram


def _rows(stack: Array) -> Array:
    return stack.reshape(len(stack), int(np.prod(stack.shape[1:])))
