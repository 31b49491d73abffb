"""Telling a contour at rest from one that still travels."""

import numpy as np

from shapeprior.levelset.band import Band
from shapeprior.levelset.field import Field

_GLANCE = 1000  # samples that are enough to see a contour travel
_TREMOR = 0.25  # cells: the widest back-and-forth that counts as rest
_SWINGS = 3  # crossings of one sample, after which more are no progress


class Rest:
    """Compares the contour at the two ends of a run of steps.

    Where the forces balance on a sample, the discrete curvature can rock it to and fro for ever.
    Only movement beyond the small range of values that a sample has already had is progress.
    A few samples may swing more widely, so the contour is also at rest once no sample has crossed
    it anew for as long as the allowed progress takes to cover a whole cell.
    """

    def __init__(self, band: Band | Field, allowed: float) -> None:
        """`allowed` is the progress, in cells a run, below which the contour is at rest."""
        self._band, self._allowed = band, allowed
        self._low, self._high = np.full((2, band.phi.size), np.nan, np.float32)
        self._crossings, self._idle_runs = np.zeros(band.phi.size, np.uint8), 0

    def mark(self) -> None:
        """Start a run."""
        self._watched = self._band.contour.astype(np.intp)
        self._before = self._band.phi.take(self._watched)

    def reached(self) -> bool:
        """End a run, and say whether the contour stayed where it was."""
        band, watched, before = self._band, self._watched, self._before
        idle_runs, self._idle_runs = self._idle_runs, 0
        some = slice(None, None, len(watched) // _GLANCE + 1)
        moved = np.abs(band.phi.take(watched[some]) - before[some])
        if not len(watched) or (moved > 2 * _TREMOR * band.cells(watched[some])).mean() > 0.1:
            return False  # plainly on its way, and the ranges are not worth keeping
        now, cells = band.phi.take(watched), band.cells(watched)
        low = np.maximum(np.fmin(self._low[watched], before), before - _TREMOR * cells)
        high = np.minimum(np.fmax(self._high[watched], before), before + _TREMOR * cells)
        self._low[watched], self._high[watched] = low, high
        flipped = watched[(now < 0) != (before < 0)]
        anew = flipped[self._crossings[flipped] < _SWINGS]
        self._crossings[anew] += 1
        self._idle_runs = 0 if len(anew) else idle_runs + 1
        if self._idle_runs * self._allowed >= 1:
            return True
        # Of two samples across the contour, the nearer one says where it is.
        near = np.minimum(np.abs(now), np.abs(before)) <= 0.6 * cells
        if (near & (np.maximum(low - now, now - high) >= self._allowed * cells)).any():
            return False
        # A sample that changes side adds its neighbours at most: any more is a new piece.
        return bool(len(band.contour) <= len(watched) + 2 * band.phi.ndim * len(flipped))
