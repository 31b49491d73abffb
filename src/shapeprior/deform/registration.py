"""Registering two images in physical space, with nothing to tune."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.deform.aligner import Aligner, Fit, judge
from shapeprior.deform.deformation import Deformation
from shapeprior.deform.fields import covered, warp
from shapeprior.deform.optimisers import Annealing, Descent, Optimiser
from shapeprior.deform.similarities import (
    LocalCorrelation,
    MutualInformation,
    Similarity,
    SquaredDifference,
)
from shapeprior.deform.starts import starting_shifts
from shapeprior.deform.transforms import LINEAR_KINDS, Flow, Linear, Spline, Transform
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import in_view

TRANSFORMS = (*LINEAR_KINDS, "small", "diffeomorphic")
OPTIMISERS: dict[str, Optimiser] = {"descent": Descent(), "annealing": Annealing()}
# Each similarity, with the penalty that suits the size of its cost.
SIMILARITIES: dict[str, tuple[Similarity, float]] = {
    "correlation": (LocalCorrelation(), 0.07),
    "squared": (SquaredDifference(), 0.01),
    "mutual": (MutualInformation(), 0.5),
}

_COARSEST = {1: 32, 2: 600, 3: 600}  # samples in the smaller image
_FINEST = 1_500_000
_MOST_KNOTS = {1: 32, 2: 32, 3: 24}  # along the longest side
_STEPS = {1: 30, 2: 20, 3: 7}  # a level
_MOST_STRETCH = 3.0
_LEAST_CORRELATION = 0.3


@dataclass(frozen=True, eq=False)
class Registration:
    """What `register` found.

    `forward` takes points of the fixed image to the moving one, and so warps the moving image
    onto the fixed grid; `inverse` does the opposite. `status` is "ok", "folded" (a Jacobian at
    or below zero) or "diverged" (the images parted, were stretched over threefold, or do not
    resemble each other). `correlation` is that of the fixed and the warped image, and
    `parameters` pick the field that precedes the linear map from its `family`.
    """

    moving: Image
    forward: Deformation
    status: str
    correlation: float
    family: Transform
    parameters: Array

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @cached_property
    def warped(self) -> Image:
        """The moving image on the fixed image's grid, as float32, with 0 beyond its view."""
        return self.forward.warp(self.moving)

    @cached_property
    def inverse(self) -> Deformation:
        return self.forward.inverted(self.moving, self.family.inverse(self.parameters))

    def warp_labels(self, labels: Image | ArrayLike) -> Image:
        """Carry a mask of the moving image onto the fixed grid. A bare array lies on its grid."""
        if not isinstance(labels, Image):
            if np.shape(labels) != self.moving.shape:
                raise InputError(
                    f"Labels of shape {np.shape(labels)} do not fit the moving image's "
                    f"{self.moving.shape}. Give them on its grid, or as an Image."
                )
            labels = self.moving.with_array(labels)
        return self.forward.warp_labels(labels)

    def warp_points(self, points: ArrayLike) -> Array:
        """Return where physical `points` (..., d) of the moving image lie in the fixed one."""
        return self.inverse.map_points(points)


def register(
    fixed: Image | ArrayLike,
    moving: Image | ArrayLike,
    *,
    transform: str = "diffeomorphic",
    similarity: str = "correlation",
    optimiser: str = "descent",
    knot_spacing: float | None = None,
    penalty: float | None = None,
    bound: float | None = None,
) -> Registration:
    """Deform `moving` onto `fixed`. They may differ in size, geometry and intensity scale.

    Parameters
    ----------
    transform
        "translation", "rigid", "similarity" or "affine"; or an affine map followed by B-splines,
        as a displacement ("small") or as a velocity ("diffeomorphic").
    similarity
        "correlation" in local windows, "squared" difference, or "mutual" information, which
        also matches different modalities.
    optimiser
        "descent", or "annealing", which can leave a local minimum at each stage's first level.
    knot_spacing
        Physical distance between splines. Closer ones follow finer detail.
    penalty
        Weight of the splines' mean squared slope. More is stiffer.
    bound
        Largest physical size of a spline's coefficient.
    """
    fixed, moving = (i if isinstance(i, Image) else Image(i) for i in (fixed, moving))
    _check(fixed, moving, transform, similarity, optimiser)
    for name, size in {"knot_spacing": knot_spacing, "bound": bound, "penalty": penalty}.items():
        if size is not None and not (0 < size < math.inf or (size == 0 and name == "penalty")):
            raise InputError(f"{name}={size} is not usable. Give a number above zero.")
    grey = fixed.channels != moving.channels
    pair = _Pair(
        _unit(fixed, "fixed", grey), fixed.grid, _unit(moving, "moving", grey), moving.grid
    )
    measure, usual_penalty = SIMILARITIES[similarity]
    factors, is_linear = pair.factors(), transform in LINEAR_KINDS
    linear = Linear(fixed.grid, transform if is_linear else "affine")
    levels = [(f, 20) for f in factors] if is_linear else [(f, 10) for f in factors[:2]]
    aligner = Aligner(linear, measure, schedule=tuple(levels), overlap_only=True)
    placing = pair.place(linear, aligner, OPTIMISERS[optimiser])
    family: Transform = linear
    parameters = np.zeros(linear.size, np.float32)
    if not is_linear:
        family = _spline(fixed.grid, transform, knot_spacing)
        steps = _STEPS[fixed.ndim]
        aligner = replace(
            aligner,
            transform=family,
            penalty=usual_penalty if penalty is None else penalty,
            bound=None if bound is None else bound / float(fixed.spacing.min()),
            schedule=tuple((factor, steps) for factor in factors),
        )
        parameters = pair.fit(aligner, OPTIMISERS[optimiser], placing).parameters
    field = family.displacement(parameters)
    matrix = moving.affine @ placing @ np.linalg.inv(fixed.affine)
    stretches = np.linalg.svd(matrix[:-1, :-1], compute_uv=False)
    torn = np.abs(np.log(stretches)).max() > math.log(_MOST_STRETCH)
    status = "diverged" if torn else judge(field, moving.shape, placing)
    correlation = pair.correlation(field, placing)
    if status == "ok" and similarity != "mutual" and correlation < _LEAST_CORRELATION:
        status = "diverged"
    forward = Deformation(fixed, field, matrix)
    return Registration(moving, forward, status, correlation, family, parameters)


@dataclass(frozen=True, eq=False)
class _Pair:
    """Both images, with intensities from 0 to 1. A placing maps fixed indices to moving ones."""

    fixed: Array
    grid: Grid
    moving: Array
    other: Grid

    def factors(self) -> list[float]:
        """Return the pyramid's levels, coarsest first, in multiples of the finest fixed spacing."""
        unit, factors = float(self.grid.spacing.min()), [1.0]

        def samples(grid: Grid, factor: float) -> float:
            return float(
                np.prod(np.maximum(grid.shape * np.minimum(grid.spacing / (factor * unit), 1), 1))
            )

        while samples(self.grid, factors[0]) > _FINEST:
            factors[0] *= 1.25
        fewest = _COARSEST[self.grid.ndim]
        while min(samples(grid, 2 * factors[0]) for grid in (self.grid, self.other)) >= fewest:
            factors.insert(0, 2 * factors[0])
        return factors

    def fit(self, aligner: Aligner, first: Optimiser, placing: Array) -> Fit:
        """Run the schedule, with `first` as the optimiser of its coarsest level."""
        coarsest = replace(aligner, schedule=aligner.schedule[:1], optimiser=first)
        fit = coarsest.fit(self.fixed, self.moving, matrix=placing)
        rest = replace(aligner, schedule=aligner.schedule[1:])
        return (
            rest.fit(self.fixed, self.moving, fit.parameters, None, placing)
            if rest.schedule
            else fit
        )

    def place(self, linear: Linear, aligner: Aligner, first: Optimiser) -> Array:
        """Fit the linear map from each start, and keep the one that matches most over most."""
        spacing = aligner.schedule[0][0] * float(self.grid.spacing.min())
        by_edges = isinstance(aligner.similarity, MutualInformation)
        shifts = starting_shifts(self.fixed, self.grid, self.moving, self.other, spacing, by_edges)
        starts = [np.linalg.solve(self.other.affine, shift @ self.grid.affine) for shift in shifts]
        smaller = min(grid.size * grid.cell_volume for grid in (self.grid, self.other))
        trial = replace(aligner, schedule=aligner.schedule[:2])
        best, most = starts[0], -math.inf
        for start in starts:
            if self._overlap(start) < 0.2 * smaller and start is not starts[0]:
                continue
            fit = self.fit(trial, first, start)
            placing = start @ linear.matrix(fit.parameters)
            cost = fit.mismatch
            gain = (
                1 / (cost + 1e-9)
                if isinstance(aligner.similarity, SquaredDifference)
                else (not by_edges) - cost
            )
            score = gain * math.sqrt(min(self._overlap(placing) / smaller, 1))
            if score > most:
                best, most = placing, score
        if len(aligner.schedule) > 2:
            finer = replace(aligner, schedule=aligner.schedule[2:])
            best = best @ linear.matrix(finer.fit(self.fixed, self.moving, matrix=best).parameters)
        return best

    def correlation(self, field: Array, placing: Array) -> float:
        """Return the correlation of the fixed and the warped image where they overlap."""
        inside = covered(self.other.shape, field, placing)
        if not inside.any():
            return 0.0
        a, b = (
            v[inside] - v[inside].mean() for v in (self.fixed, warp(self.moving, field, placing))
        )
        return float(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12))

    def _overlap(self, placing: Array) -> float:
        """Return the physical volume of the fixed image that lands inside the moving one."""
        probe = self.grid.resized(tuple(min(n, 32) for n in self.grid.shape))
        back = Grid(self.other.shape, self.grid.affine @ np.linalg.inv(placing))
        return np.count_nonzero(in_view(back, probe)) * probe.cell_volume


def _spline(grid: Grid, transform: str, knot_spacing: float | None) -> Spline:
    extent = grid.spacing * grid.shape
    gap = knot_spacing or max(4 * grid.spacing.min(), extent.max() / _MOST_KNOTS[grid.ndim])
    counts = np.clip(np.rint(extent / gap), 1, grid.shape)
    return (Flow if transform == "diffeomorphic" else Spline)(grid, counts, pinned=False)


def _check(fixed: Image, moving: Image, transform: str, similarity: str, optimiser: str) -> None:
    for kind, name, known in (
        ("transform", transform, TRANSFORMS),
        ("similarity", similarity, SIMILARITIES),
        ("optimiser", optimiser, OPTIMISERS),
    ):
        if name not in known:
            raise InputError(f"No {kind} is called {name!r}. Use one of: {', '.join(known)}.")
    if fixed.ndim != moving.ndim:
        raise InputError(
            f"The fixed image is {fixed.ndim}D and the moving one {moving.ndim}D. "
            "Give two images with the same number of axes."
        )


def _unit(image: Image, role: str, grey: bool) -> Array:
    """Return values (*shape, channels) whose bulk spans 0 to 1, with outliers clipped."""
    values = image.as_float()
    values = values.mean(axis=-1, keepdims=True) if grey else values
    if not np.isfinite(values).all():
        raise InputError(f"The {role} image has NaN or infinite pixels. Replace them with numbers.")
    rows = values.reshape(-1, values.shape[-1])
    if not np.ptp(rows, axis=0).any():
        raise InputError(f"The {role} image is constant. Give an image with something to match.")
    low, high = np.percentile(rows[:: len(rows) // 10_000 | 1], [0.5, 99.5], axis=0)
    sparse = high <= low
    low, high = np.where(sparse, rows.min(axis=0), low), np.where(sparse, rows.max(axis=0), high)
    spread = np.where(high > low, high - low, 1)
    return np.clip((values - np.float32(low)) / np.float32(spread), 0, 1)
