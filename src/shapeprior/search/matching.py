"""Finding the poses at which templates match some maps, coarse to fine."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.jit import kernel
from shapeprior.grid.pose import Pose, rotation_matrix
from shapeprior.grid.sampling import downsample, sample
from shapeprior.search.templates import PoseRange, Templates, concordance

_SCALE_STEP = 0.22  # log scale
_ANGLE_STEP = 0.4  # radians
_MOST_ROTATIONS = 64


@dataclass(frozen=True, eq=False)
class Candidate:
    """A pose of the object's frame, the template that matched there, and a score of at most 1."""

    pose: Pose
    template: int
    score: float


def softened(maps: Array, source: Grid, target: Grid) -> Array:
    """Return `maps` on `target`, blurred so that an error of half a sample matters little."""
    return gaussian(downsample(maps, source, target), [0.6] * target.ndim)


def find_poses(
    maps: Array, grid: Grid, templates: Templates, allowed: PoseRange, count: int
) -> list[Candidate]:
    """Return up to `count` distinct matches in `maps` (*grid.shape, channels), the best first."""
    step = templates.grid.spacing[0]
    radius = 0.25 * step * min(templates.grid.shape)
    rough = [
        candidate
        for scale in np.exp(_lattice(*np.log(allowed.scales), _SCALE_STEP))
        for candidate in _scan(maps, grid, templates, scale, allowed, count)
    ]
    refined = [_refine(maps, grid, templates, c, allowed) for c in _distinct(rough, radius, count)]
    return _distinct(refined, radius, count)


def _lattice(low: float, high: float, step: float) -> Array:
    count = max(math.ceil((high - low) / step), 1)
    return low + (np.arange(count) + 0.5) * (high - low) / count


def _distinct(candidates: list[Candidate], radius: float, count: int) -> list[Candidate]:
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda c: -c.score):
        pose = candidate.pose
        if len(kept) < count and all(
            np.linalg.norm(pose.position - k.pose.position) > radius * min(pose.scale, k.pose.scale)
            for k in kept
        ):
            kept.append(candidate)
    return kept


def _rotations(allowed: PoseRange) -> list[Array]:
    step = _ANGLE_STEP
    while True:
        angles = list(itertools.product(*(_lattice(a, b, step) for a, b in allowed.angles.T)))
        if len(angles) <= _MOST_ROTATIONS:
            return [rotation_matrix(a) for a in angles]
        step *= 1.2


def _scan(
    maps: Array, grid: Grid, templates: Templates, scale: float, allowed: PoseRange, count: int
) -> list[Candidate]:
    """Score every position, rotation and template at one scale, and return the highest peaks."""
    step = templates.grid.spacing[0]
    coarse = Grid.covering(grid.corners, step * scale)
    weights = templates.weights.ravel()
    used = weights > 0.05 * weights.max()
    weights = weights[used] / weights[used].sum()
    points = templates.grid.points().reshape(-1, grid.ndim)[used] / step
    expected = templates.values.reshape(len(templates.values), len(used), -1)[:, used]
    expected = expected - (weights @ expected)[:, None]
    rotations = _rotations(allowed)
    offsets = np.rint([points @ rotation.T for rotation in rotations]).astype(int)
    reach = np.abs(offsets).max(axis=(0, 1))
    padded = np.pad(softened(maps, grid, coarse), [*zip(reach, reach, strict=True), (0, 0)], "edge")
    sides = padded.shape[:-1]
    planes = np.ascontiguousarray(padded.reshape(-1, maps.shape[-1]).T)
    cells = np.ravel_multi_index(tuple(np.indices(coarse.shape).reshape(grid.ndim, -1)), sides)
    scores = np.zeros((len(rotations), len(expected), cells[-1] + 1), np.float32)
    for turned, out in zip(offsets + reach, scores, strict=True):
        starts = np.ravel_multi_index(tuple(turned.T), sides)
        _correlate(planes, starts, weights, expected, templates.importance, out)
    scores = scores[..., cells].reshape(-1, len(cells))
    best, positions = scores.max(axis=0), coarse.points().reshape(-1, grid.ndim)
    peaks = []
    for _ in range(count):
        cell = int(best.argmax())
        if not np.isfinite(best[cell]):
            break
        turn, template = divmod(int(scores[:, cell].argmax()), len(expected))
        pose = Pose(positions[cell], scale, rotations[turn])
        peaks.append(Candidate(pose, template, float(best[cell])))
        best[np.abs(positions - pose.position).max(axis=1) < 2.5 * step * scale] = -np.inf
    return peaks


@kernel
def _correlate(
    planes: Array, starts: Array, weights: Array, expected: Array, importance: Array, out: Array
) -> None:
    """Add each template's concordance at every flat position to `out` (templates, positions)."""
    run = 512
    sums = np.empty((len(expected) + 2, run), np.float32)
    for first in range(0, out.shape[1], run):
        length = min(run, out.shape[1] - first)
        for c in range(len(planes)):
            if importance[c] < 0.02:
                continue
            sums[:] = 0
            mean, square = sums[-2], sums[-1]
            for p in range(len(starts)):
                found, weight = planes[c, first + starts[p] :], weights[p]
                for i in range(length):
                    mean[i] += weight * found[i]
                    square[i] += weight * found[i] * found[i]
                for t in range(len(expected)):
                    product, factor = sums[t], weight * expected[t, p, c]
                    for i in range(length):
                        product[i] += factor * found[i]
            for t in range(len(expected)):
                variance = 1e-6
                for p in range(len(starts)):
                    variance += weights[p] * expected[t, p, c] ** 2
                for i in range(length):
                    total = variance + max(square[i] - mean[i] ** 2, 0)
                    out[t, first + i] += 2 * importance[c] * sums[t, i] / total


def _refine(
    maps: Array, grid: Grid, templates: Templates, start: Candidate, allowed: PoseRange
) -> Candidate:
    """Climb the score by a pattern search over position, log scale and angles."""
    ndim, step = grid.ndim, templates.grid.spacing[0] * start.pose.scale
    smooth_grid = Grid.covering(grid.corners, np.maximum(step / 2, grid.spacing.min()))
    smooth = gaussian(downsample(maps, grid, smooth_grid), 0.6 * step / smooth_grid.spacing)
    points = templates.grid.points().reshape(-1, ndim)
    expected = templates.values[start.template].reshape(len(points), -1)

    def pose_at(x: Array) -> Pose:
        return Pose.at(x[:ndim], math.exp(x[ndim]), x[ndim + 1 :])

    def scores(trials: Array) -> Array:
        placed = np.array([np.linalg.solve(smooth_grid.affine, pose_at(x).matrix) for x in trials])
        indices = points @ placed[:, :-1, :-1].transpose(0, 2, 1) + placed[:, None, :-1, -1]
        found = sample(smooth, indices)
        return concordance(found, expected, templates.weights.ravel()) @ templates.importance

    here = np.r_[start.pose.position, math.log(start.pose.scale), start.pose.angles]
    low, high = np.c_[np.outer([-1, 1], [np.inf] * ndim), np.log(allowed.scales), allowed.angles]
    moves = np.diag(np.r_[[step / 2] * ndim, [0.08] * (len(here) - ndim)])
    for _ in range(5):
        around = scores(np.r_[here + moves, here - moves, [here]])
        ahead, behind = around[: len(here)], around[len(here) : -1]
        bend = np.maximum(2 * around[-1] - ahead - behind, 1e-6)
        leap = np.clip((ahead - behind) / (2 * bend), -1.5, 1.5) @ moves
        trials = np.clip(here + np.outer([0, 0.5, 1, 1.5], leap), low, high)
        along = scores(trials)
        here, moves = trials[along.argmax()], 0.75 * moves
    return Candidate(pose_at(here), start.template, float(along.max()))
