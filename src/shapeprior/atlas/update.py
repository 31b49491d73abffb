"""The mean of images whose warps are known."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from shapeprior.atlas.samples import Mapper, Sample, Samples
from shapeprior.atlas.warps import Family, Warp
from shapeprior.deform import fields
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array

Pair = tuple[Sample, Warp]

_SMOOTHING = 0.55  # samples
_UNSEEN = np.float32(1e-5)  # the weight of repeated edges: they fill what no image shows


@dataclass(frozen=True, eq=False)
class Average:
    """A weighted mean (*shape, channels), and (*shape) its variance and sum of weights."""

    values: Array
    variance: Array
    mass: Array


@dataclass(frozen=True, eq=False)
class Aligned:
    """Images and their warps. `warps` holds (index, warp), and may hold an image several times."""

    family: Family
    samples: Samples
    warps: Sequence[tuple[int, Warp]]
    mapper: Mapper = map

    def map(self, function: Callable[..., Any], *bound: Any) -> Iterator[Any]:
        """Yield `function(family, *bound, (sample, warp))` for each warp."""
        pairs = ((self.samples[index], warp) for index, warp in self.warps)
        return self.mapper(partial(function, self.family, *bound), pairs)

    def average(self) -> Average:
        """Carry each image back by its inverse warp, and weigh it by that map's Jacobian."""
        return accumulate(self.map(carried_back))

    def sharpened(self, average: Average, steps: int) -> Array:
        """Take conjugate-gradient steps from `average` on the images' exact squared residual.

        They undo the blur of interpolation. The preconditioner divides by each sample's weight,
        and smooths, as the finest patterns are those that the images' lattices settle least.
        """
        values = average.values
        if not steps:
            return values
        scale = (average.mass[..., None] + 0.5) ** -0.5

        def preconditioned(residual: Array) -> Array:
            return scale * gaussian(scale * residual, [_SMOOTHING] * average.mass.ndim)

        residual = reduce(np.add, self.map(_spread_residual, values))
        direction = preconditioned(residual)
        gain = _dot(residual, direction)
        for _ in range(steps):
            change = reduce(np.add, self.map(_spread_template, direction))
            curvature = _dot(direction, change)
            if not (gain > 0 and curvature > 0):
                break
            values = values + gain / curvature * direction
            residual -= gain / curvature * change
            steepest = preconditioned(residual)
            before, gain = gain, _dot(residual, steepest)
            direction = steepest + gain / before * direction
        return values


def accumulate(parts: Iterable[tuple[Array, Array]]) -> Average:
    """Average (values, weights) in one pass, by West's update, which cancels no digits."""
    remaining = iter(parts)
    first, weights = next(remaining)
    mean, mass = first.copy(), weights + _UNSEEN
    squares = np.zeros_like(mass)
    for values, weights in remaining:
        weights = weights + _UNSEEN
        share = weights / (mass + weights)
        step = values - mean
        squares += mass * share * np.einsum("...c,...c->...", step, step)
        step *= share[..., None]
        mean += step
        mass += weights
    return Average(mean, squares / (mass * mean.shape[-1]), mass)


def as_it_lies(sample: Sample) -> tuple[Array, Array]:
    """Return a sample's part in the pixel mean."""
    return sample.values, sample.seen


def carried_back(family: Family, pair: Pair) -> tuple[Array, Array]:
    """Return an image in the mean's frame, and its weights there."""
    sample, warp = pair
    seen, field = sample.seen, family.backward(warp)
    weights = family.jacobian(field)
    weights *= fields.covered(seen.shape, field)
    if not seen.all():
        weights *= fields.warp(seen, field) > 0.5
    return fields.warp(sample.values, field), weights


def _spread_residual(family: Family, template: Array, pair: Pair) -> Array:
    return _spread(family, template, pair, lambda warped: pair[0].values - warped)


def _spread_template(family: Family, template: Array, pair: Pair) -> Array:
    return _spread(family, template, pair, lambda warped: warped)


def _spread(family: Family, template: Array, pair: Pair, of: Callable[[Array], Array]) -> Array:
    """Warp `template` onto the image, and spread a function `of` it back by the adjoint."""
    shape = template.shape[:-1]
    field, matrix = family.forward(pair[1])
    shared = fields.covered(shape, field, matrix) & pair[0].seen
    values = of(fields.warp(template, field, matrix)) * shared[..., None]
    return fields.splat(values, field, shape, matrix)


def _dot(a: Array, b: Array) -> float:
    return float(np.einsum("i,i->", a.ravel(), b.ravel(), dtype=float))
