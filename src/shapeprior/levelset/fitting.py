"""Terms that compare each sample with the intensities on the two sides of the contour.

Images are (*spatial) or (*spatial, channels) at any intensity scale. Speeds are scaled by the
contrast between the sides, so a sample typical of one side gives about ±`weight`. Add `Curvature`
to resist noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import ClassVar

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.levelset.intensities import Window, standardised
from shapeprior.levelset.term import Force

_FASTEST = 2.0  # weights; an outlier must not shorten the time step
_TINY = 1e-6


@dataclass(frozen=True, eq=False)
class _OnImage:
    image: Array

    @cached_property
    def _values(self) -> Callable[[Grid], Array]:
        return cache(partial(standardised, self.image))


@dataclass(frozen=True, eq=False)
class ChanVese(_OnImage):
    """Give each sample to the side whose mean over the whole image is nearer."""

    weight: float = 1.0
    interval: int = 4
    everywhere: bool = True

    def force(self, phi: Array, grid: Grid) -> Force:
        values = self._values(grid).reshape(grid.size, -1)
        inside = (phi < 0).astype(np.float32).ravel()
        count, total = float(inside.sum()), inside @ values
        inner, outer = total / max(count, 1), -total / max(grid.size - count, 1)
        slope = 2 * (inner - outer) / (np.square(inner - outer).sum() + _TINY)
        speed = np.einsum("nc,c", values, slope) - slope @ (inner + outer) / 2
        return Force(_limited(speed, self.weight).reshape(grid.shape))


@dataclass(frozen=True, eq=False)
class LocalBinaryFitting(_OnImage):
    """Give each sample to the side whose means nearby fit it better, whatever the lighting.

    `sigma` is the physical width of the Gaussian that "nearby" stands for. A very wide one gives
    `ChanVese`.
    """

    sigma: float
    weight: float = 1.0
    interval: int = 4
    everywhere: bool = True

    def force(self, phi: Array, grid: Grid) -> Force:
        values, window = self._values(grid), Window(grid, self.sigma)
        inner, outer, both = _local_means(values, phi, window)
        gap = inner - outer
        contrast = np.square(gap).sum(axis=-1, keepdims=True)
        typical = (contrast * both).sum() / (both.sum() + _TINY)
        level = (gap * (inner + outer)).sum(axis=-1, keepdims=True)
        fits = window.smooth(np.concatenate([2 * gap, level, contrast], axis=-1))
        fits = window.spread(fits[..., :-1] / ((fits[..., -1:] + typical) / 2 + _TINY))
        speed = np.einsum("...c,...c", values, fits[..., :-1]) - fits[..., -1]
        return Force(_limited(speed, self.weight))


@dataclass(frozen=True, eq=False)
class Threshold(_OnImage):
    """Move at ±`weight` * (I - T) towards the place where the brightness I crosses a threshold T.

    I is in standard deviations of the image. T lies halfway between the means on the two sides of
    the contour, within a Gaussian of physical width `sigma`. `bright` says whether the object is
    brighter than its surroundings; without it the current contour decides.
    """

    sigma: float
    weight: float = 1.0
    bright: bool | None = None
    interval: int = 8
    everywhere: ClassVar[bool] = False

    def force(self, phi: Array, grid: Grid) -> Force:
        grey = standardised(self._values(grid).mean(axis=-1), grid)
        window = Window(grid, self.sigma)
        inner, outer, both = _local_means(grey, phi, window)
        bright = np.vdot(inner - outer, both) > 0 if self.bright is None else self.bright
        # Where the two sides look alike, the level is borrowed from where they differ.
        trust = both * np.square(inner - outer)
        middle, doubt = (inner + outer) / 2, 0.03 * trust.max() + _TINY
        usual = np.vdot(trust, middle) / (trust.sum() + _TINY)
        excess = (grey - window.spread((trust * middle + doubt * usual) / (trust + doubt)))[..., 0]
        return Force(_limited(excess if bright else -excess, self.weight))


def _local_means(values: Array, phi: Array, window: Window) -> tuple[Array, Array, Array]:
    """Return the inner and outer means, and a weight that is high where both sides are near."""
    inside = (phi < 0).astype(np.float32)[..., None]
    sums = window.mean(np.concatenate([inside, inside * values, values], axis=-1))
    share, (within, whole) = np.clip(sums[..., :1], 0, 1), np.split(sums[..., 1:], 2, axis=-1)
    both = share * (1 - share)
    trace = 1e-3  # of the other side, so that both means are defined far from the contour
    inner = (within + trace * whole) / (share + trace)
    outer = (whole - within + trace * whole) / (1 - share + trace)
    return inner, outer, both


def _limited(speed: Array, weight: float) -> Array:
    return np.float32(weight) * np.clip(speed, -_FASTEST, _FASTEST, dtype=np.float32)
