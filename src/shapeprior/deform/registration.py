"""Registering two images in physical space, with nothing to tune."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.deform.aligner import Aligner, judge
from shapeprior.deform.deformation import Deformation
from shapeprior.deform.optimisers import Annealing, Descent, Optimiser
from shapeprior.deform.pair import Pair
from shapeprior.deform.similarities import (
    LocalCorrelation,
    MutualInformation,
    Similarity,
    SquaredDifference,
)
from shapeprior.deform.transforms import LINEAR_KINDS, Flow, Linear, Spline, Transform
from shapeprior.grid.display import Displayed
from shapeprior.grid.errors import InputError, check_choice
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image

TRANSFORMS = (*LINEAR_KINDS, "small", "diffeomorphic")
OPTIMISERS: dict[str, Optimiser] = {"descent": Descent(), "annealing": Annealing()}
# Each similarity, with the penalty that suits the size of its cost.
SIMILARITIES: dict[str, tuple[Similarity, float]] = {
    "correlation": (LocalCorrelation(), 0.07),
    "squared": (SquaredDifference(), 0.01),
    "mutual": (MutualInformation(), 0.5),
}

_MOST_KNOTS = {1: 32, 2: 32, 3: 24}  # along the longest side
_STEPS = {1: 30, 2: 20, 3: 7}  # a level
_MOST_STRETCH = 3.0
_LEAST_CORRELATION = 0.2


@dataclass(frozen=True, eq=False)
class Registration(Displayed):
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
        "descent", or "annealing", which also tries large turns and leaves local minima.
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
    pair = Pair(_unit(fixed, "fixed", grey), fixed.grid, _unit(moving, "moving", grey), moving.grid)
    measure, usual_penalty = SIMILARITIES[similarity]
    factors, is_linear = pair.factors(), transform in LINEAR_KINDS
    linear = Linear(fixed.grid, transform if is_linear else "affine")
    levels = [(f, 20) for f in factors] if is_linear else [(f, 10) for f in factors[:2]]
    aligner = Aligner(linear, measure, schedule=tuple(levels), overlap_only=True)
    may_zoom = transform not in ("translation", "rigid") and "px" in (fixed.unit, moving.unit)
    placing = pair.place(linear, aligner, OPTIMISERS[optimiser], may_zoom)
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
    correlation = pair.correlation(field, placing)
    # Splines can make even two noises correlate, so the linear stage must have found a likeness.
    unlike = similarity != "mutual" and pair.correlation(0 * field, placing) < _LEAST_CORRELATION
    lost = unlike or _is_torn(matrix, pair.zoom)
    status = "diverged" if lost else judge(field, moving.shape, placing)
    forward = Deformation(fixed, field, matrix)
    return Registration(moving, forward, status, correlation, family, parameters)


def _is_torn(matrix: Array, zoom: float) -> bool:
    """Say whether a linear map stretches too far, from equal sizes and from equal frames."""
    stretches = np.log(np.linalg.svd(matrix[:-1, :-1], compute_uv=False))
    least = min(np.abs(stretches - math.log(scale)).max() for scale in (1, zoom))
    return bool(least > math.log(_MOST_STRETCH))


def _spline(grid: Grid, transform: str, knot_spacing: float | None) -> Spline:
    extent = grid.spacing * grid.shape
    gap = knot_spacing or max(4 * grid.spacing.min(), extent.max() / _MOST_KNOTS[grid.ndim])
    counts = np.clip(np.rint(extent / gap), 1, grid.shape)
    return (Flow if transform == "diffeomorphic" else Spline)(grid, counts, pinned=False)


def _check(fixed: Image, moving: Image, transform: str, similarity: str, optimiser: str) -> None:
    check_choice("transform", transform, TRANSFORMS)
    check_choice("similarity", similarity, SIMILARITIES)
    check_choice("optimiser", optimiser, OPTIMISERS)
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
