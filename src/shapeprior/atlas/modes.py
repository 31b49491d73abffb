"""The principal ways in which images differ from their mean."""

from __future__ import annotations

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
    moves = (family.backward(warp) for _, warp in aligned.warps)
    axes = grid.affine[:-1, :-1].T.astype(np.float32)
    return _principal(grid, (np.moveaxis(move, 0, -1) @ axes for move in moves), count)


def intensity_modes(aligned: Aligned, template: Array, count: int) -> Modes:
    """Analyse what is left of each image once it is carried onto `template`."""
    return _principal(aligned.family.grid, aligned.map(_residual, template), count)


def _residual(family: Family, template: Array, pair: Pair) -> Array:
    values, weights = carried_back(family, pair)
    return (values - template) * (weights > 0)[..., None]


def _principal(grid: Grid, rows: Iterator[Array], count: int) -> Modes:
    """Stream `rows`, a batch at a time, through an incremental analysis."""
    from sklearn.decomposition import IncrementalPCA

    analysis = IncrementalPCA()  # the first batch's size settles how many modes it follows
    with np.errstate(invalid="ignore", divide="ignore"):  # identical images have no variance
        while batch := list(itertools.islice(rows, count + _SPARE_MODES)):
            analysis.partial_fit(np.reshape(batch, (len(batch), -1)))
    shares = np.nan_to_num(analysis.explained_variance_ratio_[:count])
    kept = int(np.count_nonzero(shares > 1e-6))
    patterns = analysis.components_[:kept] * np.sqrt(analysis.explained_variance_[:kept, None])
    components = analysis.components_.shape[1] // grid.size
    return Modes(grid, patterns.reshape(kept, *grid.shape, components), shares[:kept])
