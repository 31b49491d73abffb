"""Moving a rough match to the best pose nearby."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import Pose, rotation_matrix
from shapeprior.grid.sampling import sample
from shapeprior.search.maps import turning
from shapeprior.search.templates import Details, PoseRange, Templates

_ROUNDS = 4

Judge = Callable[[Array, Array, Array], Array]
"""Turns filters' sums (n,) at positions (n, d) and log scales (n,) into scores."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A pose of the object's frame and the template that matched there.

    `score` is about 0 on background and 1 on an object like the examples.
    """

    pose: Pose
    template: int
    score: float


def refine(
    maps: Array,
    grid: Grid,
    templates: Templates,
    start: Candidate,
    allowed: PoseRange,
    judge: Judge,
) -> Candidate:
    """Climb the score of the whole filter in pooled `maps`."""
    points, weights = templates.taps[start.template]
    pose, score = _climb(maps, grid, points, weights, start.pose, allowed, judge)
    return Candidate(pose, start.template, score)


def polish(
    maps: Array, grid: Grid, details: Details, start: Candidate, allowed: PoseRange
) -> Candidate:
    """Lay the object's finest `details` on unblurred `maps`; the score stays as it is."""
    points, weights, pose = details.points, details.weights, start.pose

    def judge(sums: Array, positions: Array, log_scales: Array) -> Array:
        return sums * (np.exp(log_scales) / start.pose.scale) ** details.power

    for _ in range(2):  # the second climb starts with long steps again
        pose = _climb(maps, grid, points, weights, pose, allowed, judge)[0]
    return replace(start, pose=pose)


def _climb(
    maps: Array,
    grid: Grid,
    points: Array,
    weights: Array,
    start: Pose,
    allowed: PoseRange,
    judge: Judge,
) -> tuple[Pose, float]:
    """Fit a parabola along position, log scale and each angle, and leap, in shrinking steps."""
    ndim, spacing = grid.ndim, grid.spacing
    weights = (weights @ turning(start.rotation, maps.shape[-1]).T).ravel()

    def scores(trials: Array) -> Array:
        linear = np.exp(trials[:, ndim, None, None]) * _rotations(trials[:, ndim + 1 :])
        indices = points @ (linear.swapaxes(1, 2) / spacing).astype(np.float32)
        indices += ((trials[:, :ndim] - grid.affine[:-1, -1]) / spacing)[:, None]
        sums = sample(maps, indices, fill=0).reshape(len(trials), -1) @ weights
        return judge(sums, trials[:, :ndim], trials[:, ndim])

    here = np.r_[start.position, math.log(start.scale), start.angles]
    low, high = np.c_[np.outer([-1, 1], [np.inf] * ndim), np.log(allowed.scales), allowed.angles]
    lever = start.scale * np.sqrt(np.square(points).sum(axis=1).mean())
    moves = np.diag(np.r_[spacing, [0.8 * spacing.min() / lever] * (len(here) - ndim)])
    for _ in range(_ROUNDS):
        around = scores(np.vstack([here + moves, here - moves, here]))
        ahead, behind = around[: len(here)], around[len(here) : -1]
        bend = np.maximum(2 * around[-1] - ahead - behind, 1e-6)
        leap = np.clip((ahead - behind) / (2 * bend), -1.5, 1.5) @ moves
        trials = np.clip(here + np.outer([0, 0.5, 1, 1.5], leap), low, high)
        along = scores(trials)
        here, moves = trials[along.argmax()], 0.75 * moves
    return Pose.at(here[:ndim], math.exp(here[ndim]), here[ndim + 1 :]), float(along.max())


def _rotations(angles: Array) -> Array:
    """Return the matrices of `angles` (n, 1 or 3), few of which differ."""
    rows = [tuple(row) for row in angles.tolist()]
    matrices = {row: rotation_matrix(row) for row in set(rows)}
    return np.array([matrices[row] for row in rows])
