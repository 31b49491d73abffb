"""Terms whose force does not depend on the contour: curvature, a given region, and edges."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.levelset.term import Force


class _Fixed:
    """A force that is computed once and acts only at the contour."""

    interval: ClassVar[int] = 0
    everywhere: ClassVar[bool] = False


@dataclass(frozen=True, eq=False)
class Curvature(_Fixed):
    """Mean-curvature flow: a ball of radius r shrinks at weight * (d - 1) / r.

    Against an outward speed s, parts with a radius under weight * (d - 1) / s are smoothed away.
    `weight` is a number or a field (*grid.shape).
    """

    weight: float | Array = 1.0

    def force(self, phi: Array, grid: Grid) -> Force:
        return Force(curvature=self.weight)


@dataclass(frozen=True, eq=False)
class Regulariser(_Fixed):
    """Keep the level set near a distance map by the flow `weight` * (∇²φ - κ) over the whole grid.

    Without this term the narrow band holds the distances exactly, and is many times faster.
    """

    weight: float = 0.2

    def force(self, phi: Array, grid: Grid) -> Force:
        return Force(regularity=self.weight)


@dataclass(frozen=True, eq=False)
class Region(_Fixed):
    """Move the contour to the zero crossing of `log_odds` (*spatial), positive for the object.

    The speed is `weight` times the log-odds clipped to ±`limit`, so that a few certain samples
    neither shorten the time step nor silence the other terms.
    """

    log_odds: Array
    weight: float = 1.0
    limit: float = 8.0

    def force(self, phi: Array, grid: Grid) -> Force:
        speed = np.clip(np.asarray(self.log_odds, np.float32), -self.limit, self.limit)
        speed *= self.weight
        return Force(speed=speed)


@dataclass(frozen=True, eq=False)
class Edges(_Fixed):
    """Inflate or deflate the contour, and hold it at the image's edges.

    The outward speed is g * (balloon - smoothing * κ) - attraction * ∇g · n, where
    g = 1 / (1 + (|∇I| / contrast)²) on the smoothed image is near 1 on flat ground and near 0
    on an edge. Lengths are in units of the grid's finest spacing.

    Attributes
    ----------
    image
        Shape (*spatial) or (*spatial, channels), at any intensity scale.
    balloon
        Speed on flat ground: positive from a start inside the object, negative from around it.
    smoothing
        Weight of the curvature.
    attraction
        Pull towards the crest of an edge. With 0 an edge only slows the contour, which leaks
        through in the end.
    sigma
        Width of the Gaussian that smooths the image.
    contrast
        The gradient at which g is a half, as a multiple of the image's root-mean-square gradient.
    """

    image: Array
    balloon: float = 1.0
    smoothing: float = 0.5
    attraction: float = 4.0
    sigma: float = 1.5
    contrast: float = 0.7

    def force(self, phi: Array, grid: Grid) -> Force:
        g, unit = self.stopping(grid), float(grid.spacing.min())
        advection = None
        if self.attraction:
            advection = np.stack(self._gradient(g, grid), axis=-1) * (-self.attraction * unit)
        return Force(self.balloon * g, self.smoothing * unit * g, advection)

    def stopping(self, grid: Grid) -> Array:
        """Return g, float32 of shape (*grid.shape)."""
        if self.image.shape[: grid.ndim] != grid.shape or self.image.ndim > grid.ndim + 1:
            raise InputError(
                f"Edges has an image of shape {self.image.shape} and a grid of {grid.shape}. "
                "Build the term on the contour's grid."
            )
        if self.contrast <= 0:
            raise InputError(f"contrast={self.contrast} is not usable. Give a value above zero.")
        values = self.image.reshape(*grid.shape, -1).astype(np.float64)
        values -= values.min()
        values /= values.max() or 1
        smooth = gaussian(values, self.sigma * grid.spacing.min() / grid.spacing)
        strength = np.sum(
            [np.square(slope).sum(-1) for slope in self._gradient(smooth, grid)], axis=0
        )
        return 1 / (1 + strength / (self.contrast**2 * float(strength.mean()) or 1))

    def _gradient(self, values: Array, grid: Grid) -> list[Array]:
        """Return the physical derivative along each spatial axis.

        Across slices thicker than the smoothing it is taken as if they were that thin, so that
        a step of one height is as strong an edge in every direction.
        """
        steps = np.minimum(grid.spacing, max(self.sigma, 1) * grid.spacing.min())
        return [
            np.gradient(values, float(step), axis=axis) if count > 1 else np.zeros_like(values)
            for axis, (count, step) in enumerate(zip(grid.shape, steps, strict=True))
        ]
