"""The principal ways in which images differ from their mean."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shapeprior.atlas.samples import at_most
from shapeprior.atlas.update import Aligned, Pair, carried_back
from shapeprior.atlas.warps import Family
from shapeprior.deform import fields
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import resample

_FIELD_SAMPLES = {1: 256, 2: 4096, 3: 16_384}
_SPARE_MODES = 8  # followed while streaming, so that the leading ones lose little


@dataclass(frozen=True, eq=False)
class Modes:
    """Principal components on `grid`, which spans the mean's field of view.

    Each of `patterns` (modes, *grid.shape, components) is one standard deviation long, and
    `shares` are their parts of the whole variance.
    """

    grid: Grid
    patterns: Array
    shares: Array

    def added(self, mean: Image, mode: int, deviations: float) -> Array:
        """Return the mean's values (*shape, channels) with a pattern of intensity added."""
        return mean.as_float() + deviations * resample(self.patterns[mode], self.grid, mean.grid)

    def moved(self, mean: Image, mode: int, deviations: float) -> Array:
        """Return the mean's values (*shape, channels) displaced by a pattern of deformation."""
        physical = deviations * resample(self.patterns[mode], self.grid, mean.grid)
        field = fields.planes_of(physical @ np.linalg.inv(mean.affine)[:-1, :-1].T, mean.ndim)
        return fields.warp(mean.as_float(), fields.invert(field))


def deformation_modes(aligned: Aligned, count: int) -> Modes:
    """Analyse how far, in physical units, each point of the mean moves to reach each image."""
    grid = at_most(aligned.family.grid, _FIELD_SAMPLES[aligned.family.grid.ndim])
    family = aligned.family.on(grid)
    moves = aligned.mapper(family.backward, [warp for _, warp in aligned.warps])
    axes = grid.affine[:-1, :-1].T.astype(np.float32)
    return _principal(grid, (np.moveaxis(move, 0, -1) @ axes for move in moves), count)


def intensity_modes(aligned: Aligned, template: Array, count: int) -> Modes:
    """Analyse what is left of each image once it is carried onto `template`."""
    return _principal(aligned.family.grid, aligned.map(_residual, template), count)


def _residual(family: Family, template: Array, pair: Pair) -> Array:
    values, weights = carried_back(family, pair)
    return (values - template) * (weights > 0)[..., None]


def _principal(grid: Grid, rows: Iterator[Array], count: int) -> Modes:
    """Stream `rows`, a batch at a time, keeping only the leading patterns of their scatter."""
    seen, variation, followed = 0, 0.0, count + _SPARE_MODES
    centre, patterns = np.zeros(1), list[Array]()
    for batch in itertools.batched((row.ravel() for row in rows), followed, strict=False):
        own = np.mean(batch, axis=0, dtype=float)
        share, gap = len(batch) / (seen + len(batch)), own - centre
        fresh = np.vstack([batch - own, np.sqrt(seen * share) * gap])
        seen, centre = seen + len(batch), centre + share * gap
        variation += float(np.vdot(fresh, fresh))
        stack = np.vstack([*patterns, fresh])
        sizes, mixes = np.linalg.eigh(stack @ stack.T)
        patterns = list(mixes[:, ::-1][:, :followed].T @ stack)
    shares = sizes[::-1][:count] / max(variation, 1e-30)
    kept = int(np.count_nonzero(shares > 1e-6))
    signed = [p * np.sign(p[np.abs(p).argmax()]) / np.sqrt(seen - 1) for p in patterns[:kept]]
    shape = (kept, *grid.shape, len(centre) // grid.size)
    return Modes(grid, np.array(signed, np.float32).reshape(shape), shares[:kept])
