"""Finding the poses at which templates match some maps, coarse to fine."""

import itertools
import math
from functools import lru_cache

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.jit import kernel
from shapeprior.grid.parallel import in_parts
from shapeprior.grid.pose import Pose, rotation_matrix
from shapeprior.grid.sampling import resample
from shapeprior.search.maps import pooled, turning
from shapeprior.search.refining import Candidate, Judge, refine
from shapeprior.search.templates import PoseRange, Templates

_SCALE_STEP = 0.17  # log scale
_ANGLE_STEP = 0.28  # radians
_MOST_ROTATIONS = 64
_MOST_CELLS = 1_500_000
_TAPS = {2: 400, 3: 1600}  # the strongest weights of a filter, which the scan uses
_SPARE = 5  # more poses are refined than returned, as refining changes their order

Angles = tuple[tuple[float, ...], ...]


def find_poses(
    maps: Array, grid: Grid, templates: Templates, allowed: PoseRange, count: int, judge: Judge
) -> list[Candidate]:
    """Return up to `count` distinct matches in `maps` (*grid.shape, m), the best first."""
    cell = templates.grid.spacing[0]
    radius = 0.25 * cell * min(templates.grid.shape)
    scales, angles = pose_lattice(allowed)
    if np.prod(grid.spacing * grid.shape / (cell * scales[0])) > _MOST_CELLS:
        raise InputError(
            "The image is too large beside the smallest object to look for. Crop it, check its "
            "spacing, or allow only larger scales."
        )
    levels = dict(
        zip(scales, in_parts(lambda s: pooled(maps, grid, cell * s), scales), strict=True)
    )
    scanner = _scanner(templates, angles)
    peaks = in_parts(lambda scale: scanner.peaks(*levels[scale], scale, count + 1, judge), scales)
    refined = in_parts(
        lambda start: refine(*levels[start.pose.scale], templates, start, allowed, judge),
        _distinct([*itertools.chain(*peaks)], radius, 2 * _SCALE_STEP, count + _SPARE),
    )
    return _distinct(refined, radius, np.inf, count)


def pose_lattice(allowed: PoseRange) -> tuple[list[float], Angles]:
    """Return the scales and the angles that are tried at every position."""
    low, high = np.log(allowed.scales)
    scales = np.exp(_lattice(low, high, _SCALE_STEP)).tolist()
    step = _ANGLE_STEP
    while True:
        angles = tuple(itertools.product(*(_lattice(a, b, step) for a, b in allowed.angles.T)))
        if len(angles) <= _MOST_ROTATIONS:
            return scales, angles
        step *= 1.2


def _lattice(low: float, high: float, step: float) -> Array:
    count = max(math.ceil((high - low) / step), 1)
    return low + (np.arange(count) + 0.5) * (high - low) / count


def _distinct(
    candidates: list[Candidate], radius: float, log_scale: float, count: int
) -> list[Candidate]:
    """Keep the best `count`, less any within `radius` and `log_scale` of a better one."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda c: -c.score):
        pose = candidate.pose
        if len(kept) < count and all(
            math.dist(pose.position, k.pose.position) > radius * max(pose.scale, k.pose.scale)
            or abs(math.log(pose.scale / k.pose.scale)) > 0.7 * log_scale
            for k in kept
        ):
            kept.append(candidate)
    return kept


class _Scanner:
    """Every filter at every rotation, cut down to its strongest weights on whole cells."""

    def __init__(self, templates: Templates, angles: Angles) -> None:
        grid, self._rotations = templates.grid, [rotation_matrix(a) for a in angles]
        self._count, channels = len(templates.filters), templates.filters.shape[-1]
        stacked = np.moveaxis(templates.filters, 0, -2).copy()
        offsets, weights = [], []
        for rotation in self._rotations:
            turned = grid.moved(homogeneous(rotation, 0))
            reach = np.ceil(np.abs(turned.corners).max(axis=0) / grid.spacing).astype(int)
            cells = Grid(
                tuple(2 * reach + 1), homogeneous(np.diag(grid.spacing), -reach * grid.spacing)
            )
            rows = resample(stacked, turned, cells, fill=0).reshape(-1, channels)
            filters = (rows @ turning(rotation, channels).T).reshape(cells.size, -1, channels)
            for whole in filters.swapaxes(0, 1).reshape(self._count, -1):
                taps = np.sort(
                    np.argpartition(-np.abs(whole), _TAPS[grid.ndim])[: _TAPS[grid.ndim]]
                )
                places = np.transpose(np.unravel_index(taps, (*cells.shape, channels)))
                offsets.append(places - [*reach, 0])
                weights.append(whole[taps] * (whole @ whole) / (whole[taps] @ whole[taps] + 1e-20))
        self._offsets, self._weights = np.array(offsets), np.array(weights, np.float32)

    def peaks(
        self, maps: Array, fine: Grid, scale: float, count: int, judge: Judge
    ) -> list[Candidate]:
        """Score every second sample of pooled `maps`, and return the highest peaks."""
        if self._offsets[..., -1].max() >= maps.shape[-1]:  # the kernel checks no bounds
            raise InputError(
                "The model's templates have more channels than the maps of the image. The model "
                "is damaged: learn it again."
            )
        ndim = fine.ndim
        values = np.moveaxis(maps[(slice(None, None, 2),) * ndim], -1, 0)
        shape, reach = values.shape[1:], np.abs(self._offsets).max(axis=(0, 1))[:-1]
        # In flat order, the margin after one row also serves as the margin before the next.
        planes = np.zeros((len(values) + 1, *(shape + reach)), np.float32)
        planes[(slice(-1), *(slice(r, None) for r in reach))] = values
        strides = np.roll(planes.strides, -1) // planes.itemsize
        indices = np.indices(shape).reshape(ndim, -1).T
        cells = indices @ strides[:-1]
        best, which = np.empty(cells[-1] + 1, np.float32), np.zeros(cells[-1] + 1, np.int32)
        starts = (self._offsets + np.append(reach, 0)) @ strides
        _best_filter(planes.ravel(), starts, self._weights, best, which)
        positions = fine.to_physical(2 * indices)
        scores = judge(best[cells], positions, np.full(len(cells), math.log(scale)))
        field, peaks = scores.reshape(shape), list[Candidate]()
        while len(peaks) < count and np.isfinite(scores[top := scores.argmax()]):
            turn, template = divmod(int(which[cells[top]]), self._count)
            pose = Pose(positions[top], scale, self._rotations[turn])
            peaks.append(Candidate(pose, template, float(scores[top])))
            field[tuple(slice(max(i - 3, 0), i + 4) for i in indices[top])] = -np.inf
        return peaks


_scanner = lru_cache(8)(_Scanner)


@kernel
def _best_filter(planes: Array, starts: Array, weights: Array, best: Array, which: Array) -> None:
    """At each flat position, keep the highest sum of any row of `weights` and that row's number."""
    sums = np.empty(1024, np.float32)
    for first in range(0, len(best), len(sums)):
        top, winner = best[first : first + len(sums)], which[first:]
        top[:] = -np.inf
        for row in range(len(weights)):
            sums[:] = 0
            for tap in range(0, weights.shape[1] - 3, 4):
                s, w = starts[row, tap:], weights[row, tap:]
                a, b = planes[first + s[0] :], planes[first + s[1] :]
                c, d = planes[first + s[2] :], planes[first + s[3] :]
                wa, wb, wc, wd = w[0], w[1], w[2], w[3]
                for i in range(len(top)):
                    sums[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
            for i in range(len(top)):
                if sums[i] > top[i]:
                    top[i], winner[i] = sums[i], row
