"""A level set and the narrow band around its contour."""

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.levelset import kernels, motion

_SORT_EVERY = 4  # steps; lists in memory order miss the cache less


class Band:
    """The state of one evolution. Its buffers are reused, and a step visits only the band.

    `phi` is a read-only view of the level set, which is constant at ±`far` beyond the band.
    """

    def __init__(self, start: Array, grid: Grid) -> None:
        spacing = grid.spacing
        self.far = half_width(grid)
        shape = (1,) * (3 - grid.ndim) + grid.shape
        self._spacing = np.array([spacing.max()] * (3 - grid.ndim) + list(spacing), np.float32)
        self._diffusion = np.float32(np.sum(np.sort(spacing)[: max(grid.ndim - 1, 1)] ** -2.0))
        self._strides = (shape[1] * shape[2] if shape[0] > 1 else 0, shape[2], 1)
        self._flags = _frame_flags(shape)
        self._phi, self._rise = np.empty(grid.size, np.float32), np.empty(grid.size, np.float32)
        # The kernels write one entry past the end of a list, and a sample may change lists.
        self._active, self._outer = np.empty((2, grid.size + 1), np.uint32)
        self._work = np.zeros((0, motion.WIDTH), np.float32)
        self.phi = self._phi.reshape(grid.shape)
        self.phi.flags.writeable = False
        self._steps = 0
        self.restart(start)

    @property
    def contour(self) -> Array:
        """Flat indices of the samples that have a neighbour across the contour."""
        return self._active[: self._actives]

    def cells(self, indices: Array) -> Array:
        """Return the depth of the cells at flat `indices`, measured along the contour's normal."""
        return np.fmax(self._rise.take(indices), self._spacing.min())

    def restart(self, start: Array) -> None:
        """Take the contour of another float32 level set, of any scale."""
        self._actives = kernels.find_contour(
            start.ravel(),
            self._phi,
            self._rise,
            self._flags,
            self._active,
            self._strides,
            self._spacing,
            self.far,
        )
        self._outers = 0
        self._surround(self.contour)

    def step(self, speed: Array, curvature: Array, advection: Array) -> float:
        """Advance under flat fields as `kernels.gather` takes them; return the time that passed."""
        self._steps += 1
        if self._steps % _SORT_EVERY == 0:
            self.contour.sort()
            self._outer[: self._outers].sort()
        phi, flags, strides = self._phi, self._flags, self._strides
        active, h = self.contour, self._spacing
        blocks = -(-len(active) // motion.BLOCK)
        if blocks > len(self._work):
            self._work = np.zeros((2 * blocks, motion.WIDTH), np.float32)
        work = self._work.ravel()
        kernels.gather(phi, flags, active, work, strides, h, speed, curvature, advection)
        motion.velocities(self._work[:blocks], h, self._diffusion)
        duration = kernels.move(phi, self._rise, active, work)
        reached = self._extrapolate(0)
        stayed = kernels.retire(phi, flags, active, self._outer[self._outers :], strides)
        self._outers += len(active) - stayed
        self._actives = stayed + len(reached)
        self.contour[stayed:] = reached
        self._surround(self.contour[stayed:])
        return duration

    def finish(self) -> Array:
        """Return the signed distance, clamped at ±`far`. No step can follow."""
        kernels.widen(
            self._phi,
            self._flags,
            self._outer,
            self._outers,
            self._strides,
            self._spacing,
            self.far,
        )
        return self._phi.reshape(self.phi.shape)

    def _surround(self, fresh: Array) -> None:
        known = self._outers
        self._outers = kernels.enlist(self._flags, fresh, self._outer, known, self._strides)
        self._extrapolate(known)

    def _extrapolate(self, first: int) -> Array:
        """Update the outer layer from `first` on; take out and return what the contour reached."""
        outer, spare = self._outer[first : self._outers], self._active[self._actives :]
        kept, count = kernels.extrapolate(
            self._phi, self._rise, self._flags, outer, spare, self._strides, self._spacing, self.far
        )
        self._outers = first + kept
        return spare[:count]


def half_width(grid: Grid) -> np.float32:
    """Return the physical distance at which a level set is clamped."""
    return np.float32(max(3 * grid.spacing.min(), 2 * grid.spacing.max()))


def _frame_flags(shape: tuple[int, ...]) -> Array:
    """Return one byte a sample, with a bit set for each neighbour that lies inside the frame."""
    flags = np.full(shape, 0b111111, np.uint8)
    for axis in range(shape[0] == 1, 3):  # a single slice has a stride of 0 instead
        faces = np.moveaxis(flags, axis, 0)
        faces[0] -= 1 << 2 * axis
        faces[-1] -= 2 << 2 * axis
    return flags.ravel()
