"""An image's values at unit scale, and their differences and averages around each sample."""

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.filters import block_mean, gaussian
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.sampling import resample


def standardised(image: Array, grid: Grid) -> Array:
    """Return float32 (*grid.shape, channels) of mean 0, whose channels' variances sum to 1."""
    if image.shape[: grid.ndim] != grid.shape or image.ndim > grid.ndim + 1:
        raise InputError(
            f"The image has shape {image.shape} and the contour's grid {grid.shape}. "
            "Build the term on the contour's grid."
        )
    values = image.reshape(grid.size, -1).astype(np.float64)
    values -= values[0].copy()  # so that a constant image is exactly 0
    values -= values.mean(axis=0)
    values /= np.sqrt(np.vdot(values, values) / grid.size) or 1
    return values.astype(np.float32).reshape(*grid.shape, -1)


def ahead(values: Array, axis: int) -> Array:
    """Return the difference to the next sample, which is 0 at the frame."""
    return np.diff(values, axis=axis, append=values.take([-1], axis))


class Window:
    """A Gaussian of physical width `sigma` that gives no weight to what lies beyond the frame.

    Its sums vary slowly, so they are kept on a grid of about two samples a `sigma`.
    """

    def __init__(self, grid: Grid, sigma: float) -> None:
        if not sigma > 0:
            raise InputError(f"sigma={sigma} is not usable. Give a width above zero.")
        sigma = min(sigma, 8 * float((grid.spacing * grid.shape).max()))  # flat within 1%
        factors = np.clip(sigma / grid.spacing // 1.5, 1, grid.shape).astype(int)
        shape = tuple(int(n) for n in -(-np.array(grid.shape) // factors))
        self._grid, self._factors = grid, tuple(factors)
        self._coarse = Grid(shape, grid.affine @ homogeneous(np.diag(factors), (factors - 1) / 2))
        self._sigmas = sigma / self._coarse.spacing
        self._filled = np.ones((*shape, 1), np.float32)  # the last blocks may be partial
        for axis, (count, factor) in enumerate(zip(grid.shape, factors, strict=True)):
            np.moveaxis(self._filled, axis, 0)[-1] *= ((count - 1) % factor + 1) / factor
        self._total = self._sum(np.ones_like(self._filled))

    def mean(self, values: Array) -> Array:
        """Average `values` (*grid.shape, channels), onto the coarse grid."""
        return self.smooth(block_mean(values, self._factors))

    def smooth(self, coarse: Array) -> Array:
        """Average values (..., channels) that are on the coarse grid already."""
        return self._sum(coarse) / self._total

    def spread(self, coarse: Array) -> Array:
        """Interpolate from the coarse grid onto the full one."""
        return coarse if max(self._factors) == 1 else resample(coarse, self._coarse, self._grid)

    def _sum(self, coarse: Array) -> Array:
        inner = (slice(1, -1),) * self._grid.ndim
        padded = np.zeros((*(n + 2 for n in self._coarse.shape), coarse.shape[-1]), np.float32)
        np.multiply(coarse, self._filled, out=padded[inner])
        return gaussian(padded, self._sigmas)[inner]
