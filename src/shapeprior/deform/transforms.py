"""Families of maps from a grid into itself. Parameters of zero give the identity."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import expm

from shapeprior.deform import kernels
from shapeprior.deform.fields import invert
from shapeprior.deform.splines import (
    Matrix,
    along,
    contract,
    expand,
    linear_basis,
    membrane,
    smoother,
    spline_basis,
)
from shapeprior.grid.errors import InputError, check_choice
from shapeprior.grid.geometry import Array, Grid, homogeneous

Pullback = Callable[[Array], Array]
"""Turns a gradient by a field (d, *shape) into the gradient by the parameters."""

Deformer = Callable[[Array], tuple[Array, Pullback]]
"""Turns parameters into a field and its pullback."""

LINEAR_KINDS = ("translation", "rigid", "similarity", "affine")
_SQUARINGS = 4
_FEWEST_NODES = 4096


class Transform(ABC):
    """A family of displacement fields on `grid`, which may be given as a shape.

    Parameters are a flat float32 vector of length `size`. A change of 1 in one of them moves
    the image by about one sample, or by that many of the finest spacing on an uneven grid.
    """

    size: int

    def __init__(self, grid: Grid | tuple[int, ...]) -> None:
        self.grid = grid if isinstance(grid, Grid) else Grid.regular(grid)
        self._deformers: dict[tuple[int, ...], Deformer] = {}

    def deformer(self, shape: tuple[int, ...]) -> Deformer:
        """Return the family on `grid.resized(shape)`, with fields in that grid's samples."""
        if shape not in self._deformers:
            self._deformers[shape] = self._deformer(shape)
        return self._deformers[shape]

    def displacement(self, parameters: Array, shape: tuple[int, ...] | None = None) -> Array:
        """Return the field (d, *shape) in samples, on the grid or on `grid.resized(shape)`."""
        flat = np.asarray(parameters, np.float32).ravel()
        return self.deformer(shape or self.grid.shape)(flat)[0]

    def inverse(self, parameters: Array, shape: tuple[int, ...] | None = None) -> Array:
        """Return the field of the inverse map."""
        return self.displacement(-parameters, shape)

    def roughness(self, parameters: Array) -> tuple[float, Array]:
        """Return the penalty on the parameters, and its gradient."""
        return 0.0, np.zeros_like(parameters)

    def precondition(self, gradient: Array) -> Array:
        """Return the direction of steepest ascent in the family's own metric."""
        return gradient

    @abstractmethod
    def _deformer(self, shape: tuple[int, ...]) -> Deformer: ...

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_deformers": {}}  # closures cannot go to another process


class Linear(Transform):
    """Translations, or rigid, similarity or affine maps, in physical space about the centre.

    The matrix is the exponential of a weighted sum of generators, so it never folds, and
    negated parameters give its inverse. The first d parameters are the translation.
    """

    def __init__(self, grid: Grid | tuple[int, ...], kind: str = "affine") -> None:
        super().__init__(grid)
        check_choice("linear transform", kind, LINEAR_KINDS)
        grid = self.grid
        ndim, unit = grid.ndim, float(grid.spacing.min())
        axes = np.eye(ndim)
        linear = [np.outer(a, b) for a, b in itertools.product(axes, axes)]
        if kind != "affine":
            turns = [np.outer(b, a) - np.outer(a, b) for a, b in itertools.combinations(axes, 2)]
            linear = {"translation": [], "rigid": turns, "similarity": [*turns, axes]}[kind]
        spread = grid.affine[:-1, :-1] * np.array(grid.shape) / math.sqrt(12)
        generators = np.zeros((ndim + len(linear), ndim + 1, ndim + 1))
        generators[:ndim, :-1, -1] = unit * axes
        for generator, part in zip(generators[ndim:], linear, strict=True):
            generator[:-1, :-1] = unit * part / np.linalg.norm(part @ spread)
        centred = homogeneous(axes, -grid.centre) @ grid.affine
        self._generators = np.linalg.inv(centred) @ generators @ centred
        self.size = len(generators)

    def matrix(self, parameters: Array) -> Array:
        """Return the (d + 1, d + 1) map between the grid's indices."""
        return expm(np.tensordot(parameters, self._generators, 1))

    def _deformer(self, shape: tuple[int, ...]) -> Deformer:
        ndim = len(shape)
        to_grid = np.linalg.solve(self.grid.affine, self.grid.resized(shape).affine)
        generators = (np.linalg.inv(to_grid) @ self._generators @ to_grid).reshape(self.size, -1)
        places = np.ones((ndim + 1, math.prod(shape)), np.float32)
        places[:-1] = np.indices(shape).reshape(ndim, -1)
        identity = np.eye(ndim + 1)

        def deform(parameters: Array) -> tuple[Array, Pullback]:
            logarithm = (parameters @ generators).reshape(identity.shape)
            moves = (expm(logarithm) - identity)[:-1].astype(np.float32)

            def pullback(pull: Array) -> Array:
                # The corner of this block's exponential is the adjoint of exp's derivative.
                block = np.zeros((2 * ndim + 2, 2 * ndim + 2))
                block[: ndim + 1, : ndim + 1] = block[ndim + 1 :, ndim + 1 :] = logarithm.T
                block[:ndim, ndim + 1 :] = pull.reshape(ndim, -1) @ places.T
                corner = expm(block)[: ndim + 1, ndim + 1 :]
                return (generators @ corner.ravel()).astype(np.float32)

            return (moves @ places).reshape(ndim, *shape), pullback

        return deform


class Spline(Transform):
    """Small deformations x + h(x), with h a sum of tensor cubic B-splines. They can fold.

    Parameters
    ----------
    counts
        Splines along each axis. The parameters are their coefficients, (d, *counts) flattened.
    pinned
        Whether h vanishes on the border. Free it for images that the frame cuts off.
    """

    def __init__(self, grid: Grid | tuple[int, ...], counts: ArrayLike, pinned: bool = True):
        super().__init__(grid)
        self.counts = tuple(int(n) for n in np.broadcast_to(counts, self.grid.ndim))
        if min(self.counts) < 1:
            raise InputError(f"{self.counts} splines are too few. Give 1 or more an axis.")
        self.pinned = pinned
        self.size = self.grid.ndim * math.prod(self.counts)

    def inverse(self, parameters: Array, shape: tuple[int, ...] | None = None) -> Array:
        return invert(self.displacement(parameters, shape))

    def roughness(self, parameters: Array) -> tuple[float, Array]:
        """Return the mean squared slope between neighbouring coefficients, and its gradient."""
        planes = parameters.reshape(-1, *self.counts)
        parts = [along(planes, matrix, axis) for axis, matrix in enumerate(self._membranes, 1)]
        pull = sum(parts[1:], parts[0]).ravel()
        return float(parameters @ pull), 2 * pull

    def precondition(self, gradient: Array) -> Array:
        return expand(gradient.reshape(-1, *self.counts), self._smoothers).ravel()

    @cached_property
    def _membranes(self) -> list[Matrix]:
        spacing = self.grid.spacing
        gaps = spacing * self.grid.shape / (np.array(self.counts) + self.pinned) / spacing.min()
        weights = 1 / (gaps**2 * math.prod(self.counts))
        return [
            membrane(n, self.pinned) * float(w) for n, w in zip(self.counts, weights, strict=True)
        ]

    @cached_property
    def _smoothers(self) -> list[Matrix]:
        return [smoother(count) for count in self.counts]

    def _units(self, shape: tuple[int, ...]) -> Array:
        """Return how many samples of `shape` a coefficient of 1 spans, as (d, 1, ...)."""
        units = self.grid.spacing.min() / self.grid.resized(shape).spacing
        return units.astype(np.float32).reshape(-1, *(1,) * len(shape))

    def _deformer(self, shape: tuple[int, ...]) -> Deformer:
        units = self._units(shape)
        bases = [
            spline_basis(places, count, self.pinned)
            for places, count in zip(self._places(shape), self.counts, strict=True)
        ]

        def pullback(pull: Array) -> Array:
            return (contract(pull, bases) * units).ravel()

        def deform(parameters: Array) -> tuple[Array, Pullback]:
            return expand(parameters.reshape(-1, *self.counts) * units, bases), pullback

        return deform

    def _places(self, shape: tuple[int, ...]) -> list[Array]:
        """Return each axis's samples in the unit interval, whose ends are the view's border."""
        return [(np.arange(count) + 0.5) / count for count in shape]


class Flow(Spline):
    """Diffeomorphisms: the flow for unit time of a velocity field of tensor cubic B-splines.

    The flow is found by scaling and squaring on nodes that resolve the splines, and
    interpolated between them. The inverse is the flow of the negated velocity.
    """

    def inverse(self, parameters: Array, shape: tuple[int, ...] | None = None) -> Array:
        return self.displacement(-parameters, shape)

    def _deformer(self, shape: tuple[int, ...]) -> Deformer:
        ndim = len(shape)
        fewest = round(_FEWEST_NODES ** (1 / ndim))
        nodes = tuple(
            max(min(samples // 2 + 1, max(2 * count + 1, fewest)), count + 2, 9)
            for samples, count in zip(shape, self.counts, strict=True)
        )
        bases = [
            spline_basis(np.linspace(0, 1, n), count, self.pinned)
            for n, count in zip(nodes, self.counts, strict=True)
        ]
        between = [linear_basis(p, n) for p, n in zip(self._places(shape), nodes, strict=True)]
        units = self._units(shape)
        to_samples = (np.array(shape) / (np.array(nodes) - 1)).astype(np.float32)
        to_samples = to_samples.reshape(units.shape)
        first_step = units / to_samples / 2**_SQUARINGS
        block = (ndim, *(1,) * (3 - ndim), *nodes)

        def deform(parameters: Array) -> tuple[Array, Pullback]:
            velocity = expand(parameters.reshape(-1, *self.counts) * first_step, bases)
            flat, history = velocity.reshape(ndim, -1), []
            for _ in range(_SQUARINGS):
                field, further = flat.reshape(block), np.empty_like(flat)
                slopes = np.empty((ndim, *flat.shape), np.float32)
                kernels.gather(field, field, kernels.IDENTITY, further, slopes)
                history.append((field, slopes))
                flat = flat + further

            def pullback(pull: Array) -> Array:
                at_nodes = contract(pull, between) * to_samples
                total = at_nodes.reshape(ndim, -1)
                for field, slopes in reversed(history):
                    later = total.copy()
                    kernels.scatter(later, field, kernels.IDENTITY, total.reshape(block))
                    kernels.chain(slopes, later, total)
                return (contract(at_nodes, bases) * first_step).ravel()

            return expand(flat.reshape(velocity.shape) * to_samples, between), pullback

        return deform
