"""A level set that evolves over its whole grid, kept near a distance map by a regulariser."""

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.levelset.band import half_width
from shapeprior.levelset.intensities import ahead
from shapeprior.shape.distance import redistance


class Field:
    """The state of one evolution, with the methods of `Band`.

    A step follows φ_t = -δ(φ) (speed - curvature κ + advection · n) + `regularity` (∇²φ - κ),
    where δ(φ) = 1 / (1 + (φ / ε)²) and ε is the coarsest spacing.
    """

    def __init__(self, start: Array, grid: Grid, regularity: float) -> None:
        self.far, self._regularity = half_width(grid), regularity
        self._spacing = grid.spacing.astype(np.float32)
        self._phi = np.empty(grid.shape, np.float32)
        self.phi = self._phi.view()
        self.phi.flags.writeable = False
        self.restart(start)

    def cells(self, indices: Array) -> Array:
        return np.full(len(indices), self._spacing.min())

    def restart(self, start: Array) -> None:
        self._phi[:] = redistance(start, self._spacing)
        self._find_contour()

    def step(self, speed: Array, curvature: Array, advection: Array) -> float:
        """Advance under flat fields, as `Band.step` does; return the time that passed."""
        phi, spacing = self._phi, self._spacing
        speed, curvature = (f.reshape(phi.shape) if len(f) > 1 else f for f in (speed, curvature))
        slopes = [ahead(phi, axis) / h for axis, h in enumerate(spacing)]
        central = [(slope + np.roll(slope, 1, axis)) / 2 for axis, slope in enumerate(slopes)]
        length = np.sqrt(np.square(central).sum(axis=0))
        if len(advection):
            along = advection.reshape(*phi.shape, 3)[..., -phi.ndim :]
            speed = speed + np.einsum("...d,d...", along, central) / (length + 1e-6)
        laplacian, bend = np.zeros((2, *phi.shape), np.float32)
        for axis, (slope, h) in enumerate(zip(slopes, spacing, strict=True)):
            # The normal is taken on the faces between cells, which leaves no ripple undamped.
            across = length**2 - central[axis] ** 2
            face = np.sqrt(slope**2 + np.maximum(across + ahead(across, axis) / 2, 0))
            normal = slope / np.maximum(face, 0.1)
            laplacian += (slope - np.roll(slope, 1, axis)) / h
            bend += (normal - np.roll(normal, 1, axis)) / h
        delta = 1 / (1 + np.square(phi / spacing.max()))
        diffusion = 2.5 * (self._regularity + curvature.max()) * np.sum(spacing**-2)
        duration = 1 / (diffusion + 2 * np.abs(delta * speed).max() / spacing.min())
        phi += duration * (
            self._regularity * (laplacian - bend) - delta * (speed - curvature * bend)
        )
        self._find_contour()
        return float(duration)

    def finish(self) -> Array:
        """Return the signed distance, clamped at ±`far`."""
        return np.clip(redistance(self._phi, self._spacing), -self.far, self.far)

    def _find_contour(self) -> None:
        inside = (self._phi < 0).view(np.int8)
        crossed = np.zeros(inside.shape, bool)
        for axis in range(inside.ndim):
            face = ahead(inside, axis) != 0
            crossed |= face | np.roll(face, 1, axis)
        self.contour = np.flatnonzero(crossed)
