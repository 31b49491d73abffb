"""The deformations that relate images to their mean, and the fit of one of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.atlas.samples import Sample
from shapeprior.deform import fields
from shapeprior.deform.aligner import Aligner, judge
from shapeprior.deform.optimisers import Descent, Optimiser
from shapeprior.deform.similarities import Similarity, SquaredDifference
from shapeprior.deform.transforms import LINEAR_KINDS, Flow, Linear, Spline
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.sampling import resample

Schedule = tuple[tuple[float, int], ...]

_CLOSEST_KNOTS = 4  # samples
_MOST_KNOTS = {1: 12, 2: 20, 3: 20}  # along the longest side
_COARSEST = {1: 24, 2: 150, 3: 600}  # samples
_MOST_STRAIN = 0.7  # radians, or the logarithm of a stretch


@dataclass(frozen=True, eq=False)
class Warp:
    """A point of an image goes through the splines `bend`, then the linear `pose`, to the mean.

    Both are their transform's parameters in physical units, and so hold at any resolution.
    """

    pose: Array
    bend: Array


@dataclass(frozen=True, eq=False)
class Match:
    """A fitted warp. `contrast` is the mean squared residual, and `status` as `judge` gives it."""

    warp: Warp
    contrast: float = 0.0
    correlation: float = 1.0
    status: str = "ok"


class Family:
    """The warps of one `transform` on `grid`, with `counts` splines an axis or a usual number."""

    def __init__(
        self, grid: Grid, transform: str = "diffeomorphic", counts: ArrayLike | None = None
    ) -> None:
        self.grid, self.transform, self.bends = grid, transform, transform not in LINEAR_KINDS
        self.unit = float(grid.spacing.min())
        self.extent = extent = grid.spacing * grid.shape
        if counts is None:
            gap = max(_CLOSEST_KNOTS * self.unit, extent.max() / _MOST_KNOTS[grid.ndim])
            counts = np.clip(np.rint(extent / gap), 1, grid.shape) if self.bends else 1
        self.linear = Linear(grid, "affine" if self.bends else transform)
        self.spline = (Flow if transform == "diffeomorphic" else Spline)(grid, counts, pinned=False)

    def on(self, grid: Grid) -> Family:
        """Return the same warps on another sampling of this field of view."""
        return self if grid is self.grid else Family(grid, self.transform, self.spline.counts)

    def shifted(self, shift: Array | float = 0.0) -> Warp:
        """Return the warp that moves an image's points by a physical `shift`."""
        pose = np.zeros(self.linear.size, np.float32)
        pose[: self.grid.ndim] = shift
        return Warp(pose, np.zeros(self.spline.size, np.float32))

    def factors(self) -> list[float]:
        """Return the pyramid's levels, coarsest first, in multiples of the finest spacing."""
        factors, ratios = [1.0], self.grid.spacing / self.unit
        while (
            np.maximum(self.grid.shape * np.minimum(ratios / (2 * factors[0]), 1), 1).prod()
            >= _COARSEST[self.grid.ndim]
        ):
            factors.insert(0, 2 * factors[0])
        return factors

    def forward(self, warp: Warp) -> tuple[Array, Array]:
        """Return the field and matrix under which an image reads the mean."""
        matrix = self.linear.matrix(warp.pose / self.unit)
        if not warp.bend.any():
            return np.zeros((self.grid.ndim, *self.grid.shape), np.float32), matrix
        return self.spline.displacement(warp.bend / self.unit), matrix

    def backward(self, warp: Warp) -> Array:
        """Return the field under which the mean reads the image."""
        shape = self.grid.shape
        moves = self.linear.matrix(-warp.pose / self.unit) - np.eye(len(shape) + 1)
        field = np.empty((len(shape), *shape), np.float32)
        ramps = np.indices(shape, np.float32, sparse=True)
        for plane, row in zip(field, moves.astype(np.float32), strict=False):
            plane[:] = sum((slope * ramp for slope, ramp in zip(row, ramps, strict=False)), row[-1])
        if not warp.bend.any():
            return field
        return fields.compose(field, self.spline.inverse(warp.bend / self.unit))

    def jacobian(self, field: Array) -> Array:
        """Return the size of a field's Jacobian, from a few samples for each spline."""
        gaps = np.array(self.grid.shape) / np.maximum(self.spline.counts, 8)
        steps = np.maximum(np.rint(gaps / 2), 1).astype(int)
        sparse = field[:, *(slice(step // 2, None, step) for step in steps)]
        sizes = np.abs(fields.jacobian((sparse.T / steps.astype(np.float32)).T))
        lattice = Grid(sizes.shape, homogeneous(np.diag(steps), steps // 2))
        return resample(sizes, lattice, Grid.regular(self.grid.shape))


def centred(matches: Sequence[Match]) -> list[Match]:
    """Subtract the usable warps' average, which pins the mean to the images' average shape."""
    usable = [match.warp for match in matches if match.status == "ok"]
    pose = sum(warp.pose for warp in usable) / np.float32(len(usable))
    bend = sum(warp.bend for warp in usable) / np.float32(len(usable))
    return [replace(m, warp=Warp(m.warp.pose - pose, m.warp.bend - bend)) for m in matches]


@dataclass(frozen=True, eq=False)
class Fitter:
    """Improves a warp's pose over the levels `posing`, and then its bend over `bending`.

    `bound` limits the splines' coefficients, as a share of the longest side.
    """

    family: Family
    posing: Schedule = ()
    bending: Schedule = ()
    penalty: float = 0.0
    similarity: Similarity = SquaredDifference()  # noqa: RUF009
    bound: float | None = None
    optimiser: Optimiser = Descent()  # noqa: RUF009

    def fit(self, template: Array, sample: Sample, warp: Warp) -> tuple[Warp, float]:
        """Return the warp under which `template` best matches `sample`, and its penalised cost."""
        family, unit, cost = self.family, self.family.unit, math.nan
        pose, bend = warp.pose / unit, warp.bend / unit
        values, weights, side = sample.values, sample.seen, float(family.extent.max()) / unit
        if self.posing:
            limits = np.full(len(pose), _MOST_STRAIN * side / math.sqrt(12), np.float32)
            limits[: family.grid.ndim] = side
            aligner = self._aligner(family.linear, 0.0, limits, self.posing)
            fit = aligner.fit(values, template, pose, weights)
            pose, cost = fit.parameters, fit.cost
        if self.bending:
            bound = self.bound and self.bound * side
            aligner = self._aligner(family.spline, self.penalty, bound, self.bending)
            fit = aligner.fit(values, template, bend, weights, family.linear.matrix(pose))
            bend, cost = fit.parameters, fit.cost
        return Warp(pose * unit, bend * unit), cost

    def match(self, template: Array, sample: Sample, warp: Warp) -> Match:
        """Fit, judge and measure. A warp that folds gets a second, stiffer try."""
        match = self._judged(template, sample, self.fit(template, sample, warp)[0])
        if match.status != "folded":
            return match
        stiffer = replace(self, penalty=8 * self.penalty)
        again = stiffer.fit(template, sample, Warp(warp.pose, warp.bend / 2))[0]
        return self._judged(template, sample, again)

    def _aligner(
        self, part: Linear | Spline, penalty: float, bound: float | Array | None, levels: Schedule
    ) -> Aligner:
        return Aligner(part, self.similarity, penalty, bound, levels, self.optimiser, True)

    def _judged(self, template: Array, sample: Sample, warp: Warp) -> Match:
        shape = self.family.grid.shape
        field, matrix = self.family.forward(warp)
        shared = fields.covered(shape, field, matrix) & sample.seen
        if not shared.any():
            return Match(warp, math.inf, 0.0, "diverged")
        shared = np.broadcast_to(shared[..., None], template.shape)
        a, b = sample.values[shared], fields.warp(template, field, matrix)[shared]
        contrast = float(np.mean((a - b) ** 2))
        a, b = a - a.mean(), b - b.mean()
        correlation = float(a @ b) / (math.sqrt(float(a @ a) * float(b @ b)) + 1e-12)
        status = judge(field, shape, matrix) if warp.bend.any() else "ok"
        return Match(warp, contrast, correlation, status)
