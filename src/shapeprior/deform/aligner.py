"""The registration loop: any transform, any similarity, coarse to fine."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shapeprior.deform import kernels
from shapeprior.deform.fields import as_block, as_matrix, covered, jacobian, planes_of
from shapeprior.deform.optimisers import Descent, Objective, Optimiser, Problem
from shapeprior.deform.similarities import Similarity, SquaredDifference
from shapeprior.deform.transforms import Transform
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import downsample

_FEWEST_SAMPLES = 4
_LEAST_OVERLAP = 0.1
_SQUARED_DIFFERENCE = SquaredDifference()
_DESCENT = Descent()


@dataclass(frozen=True, eq=False)
class Fit:
    """Fitted parameters. `cost` is `mismatch` plus the penalty, at the schedule's last level."""

    parameters: Array
    cost: float
    mismatch: float


@dataclass(frozen=True, eq=False)
class Aligner:
    """Finds the parameters under which `warp(moving, field, matrix)` matches `fixed`.

    It works on plain arrays, and checks and rescales nothing. Build it once and use it for
    many pairs, from any thread.

    Parameters
    ----------
    transform
        The family of fields, on the fixed image's grid.
    penalty
        Weight of `transform.roughness` beside the similarity's cost.
    bound
        Largest size of a parameter: one number, or one for each.
    schedule
        For each level, how many times coarser it is than the finest axis, and its most steps.
    overlap_only
        Whether to ignore samples that lie beyond the moving image when a level starts.
        Otherwise they read its nearest value.
    """

    transform: Transform
    similarity: Similarity = _SQUARED_DIFFERENCE
    penalty: float = 0.0
    bound: float | Array | None = None
    schedule: tuple[tuple[float, int], ...] = ((1, 20),)
    optimiser: Optimiser = _DESCENT
    overlap_only: bool = False

    def fit(
        self,
        fixed: Array,
        moving: Array,
        start: Array | None = None,
        weights: Array | None = None,
        matrix: Array | None = None,
    ) -> Fit:
        """Register two arrays of shape (*spatial[, channels]), from the parameters `start`.

        `weights` (0 to 1) lie on the fixed image. `matrix` takes its indices to the moving
        image's, whose shape may differ.
        """
        parameters = np.zeros(self.transform.size, np.float32)
        if start is not None:
            parameters[:] = np.ravel(start)
        cost = math.nan
        for factor, iterations in self.schedule:
            objective = self.objective(fixed, moving, parameters, weights, matrix, factor)
            problem = Problem(objective, self.transform.precondition, self.bound, factor)
            parameters, cost = self.optimiser.minimise(problem, parameters, iterations)
        roughness = self.transform.roughness(parameters)[0] if self.penalty else 0.0
        return Fit(parameters, cost, cost - self.penalty * roughness)

    def objective(
        self,
        fixed: Array,
        moving: Array,
        start: Array,
        weights: Array | None = None,
        matrix: Array | None = None,
        factor: float = 1,
    ) -> Objective:
        """Return one level's cost as a function of flat float32 parameters."""
        ndim, penalty = self.transform.grid.ndim, self.penalty
        if factor > 1:
            fixed, moving, weights, matrix = self._coarser(fixed, moving, weights, matrix, factor)
        shape = fixed.shape[:ndim]
        deform = self.transform.deformer(shape)
        if self.overlap_only:
            inside = covered(moving.shape[:ndim], deform(start)[0], matrix)
            weights = inside if weights is None else inside * weights
        target, volume = planes_of(fixed, ndim), as_block(planes_of(moving, ndim))
        weights = None if weights is None else np.asarray(weights, np.float32)
        mismatch = self.similarity.against(target, weights)
        placing = as_matrix(matrix)

        def evaluate(parameters: Array) -> tuple[float, Callable[[], Array]]:
            field, pullback = deform(parameters)
            warped = np.empty((len(volume), target[0].size), np.float32)
            slopes = np.empty((len(volume), ndim, warped.shape[1]), np.float32)
            kernels.gather(volume, as_block(field), placing, warped, slopes)
            cost, pull = mismatch(warped.reshape(target.shape))
            roughness, smoothing = self.transform.roughness(parameters) if penalty else (0.0, 0.0)

            def gradient() -> Array:
                force: Array = np.zeros(slopes.shape[1:], np.float32)
                kernels.chain(slopes, pull.reshape(warped.shape), force)
                if matrix is not None:
                    force = placing[3 - ndim : 3, 3 - ndim : 3].T @ force
                return pullback(force.reshape(field.shape)) + float(penalty) * smoothing

            return cost + penalty * roughness, gradient

        return evaluate

    def _coarser(
        self,
        fixed: Array,
        moving: Array,
        weights: Array | None,
        matrix: Array | None,
        factor: float,
    ) -> tuple[Array, Array, Array | None, Array]:
        grid = self.transform.grid
        affine = grid.affine if matrix is None else grid.affine @ np.linalg.inv(matrix)
        other = Grid(moving.shape[: grid.ndim], affine)
        spacing = factor * float(grid.spacing.min())
        fixed, coarse = reduced(fixed, grid, spacing)
        moving, other = reduced(moving, other, spacing)
        weights = None if weights is None else downsample(weights, grid, coarse)
        return fixed, moving, weights, np.linalg.solve(other.affine, coarse.affine)


def judge(field: Array, shape: tuple[int, ...] | None = None, matrix: Array | None = None) -> str:
    """Return "ok", "folded" or "diverged" for a field that reads an image of `shape`.

    It has diverged if it is not finite, or if it leaves the images under a tenth of the smaller
    one in common. It has folded if its Jacobian is at or below zero anywhere.
    """
    shape = shape or field.shape[1:]
    if not np.isfinite(field).all():
        return "diverged"
    gain = 1.0 if matrix is None else abs(float(np.linalg.det(matrix)))
    smaller = min(field[0].size, math.prod(shape) / gain)
    if np.count_nonzero(covered(shape, field, matrix)) < _LEAST_OVERLAP * smaller:
        return "diverged"
    return "ok" if jacobian(field).min() > 0 else "folded"


def reduced(values: Array, grid: Grid, spacing: float) -> tuple[Array, Grid]:
    """Return the smoothed image with samples about `spacing` apart, or as they are if coarser."""
    counts = np.rint(grid.shape * np.minimum(grid.spacing / spacing, 1))
    counts = np.maximum(counts, np.minimum(grid.shape, _FEWEST_SAMPLES))
    coarse = grid.resized(tuple(int(n) for n in counts))
    return gaussian(downsample(values, grid, coarse), 0.5 * spacing / coarse.spacing), coarse
