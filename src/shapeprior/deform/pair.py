"""Two images on their way through the stages of a registration."""

import math
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.deform.aligner import Aligner, Fit
from shapeprior.deform.fields import covered, warp
from shapeprior.deform.optimisers import Annealing, Optimiser
from shapeprior.deform.similarities import MutualInformation, Similarity, SquaredDifference
from shapeprior.deform.starts import starting_shifts, starting_turns
from shapeprior.deform.transforms import Linear
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.sampling import in_view

_COARSEST = {1: 32, 2: 600, 3: 600}  # samples in the smaller image
_FINEST = 1_500_000
_LEAST_OVERLAP = 0.2


@dataclass(frozen=True, eq=False)
class Pair:
    """`fixed` on `grid` and `moving` on `other`, as (*shape, channels) from 0 to 1.

    A placing is a (d + 1, d + 1) matrix from fixed indices to moving ones.
    """

    fixed: Array
    grid: Grid
    moving: Array
    other: Grid

    @property
    def zoom(self) -> float:
        """How many times longer the moving image's field of view is."""
        return (self.other.volume / self.grid.volume) ** (1 / self.grid.ndim)

    def factors(self) -> list[float]:
        """Return the pyramid's levels, coarsest first, in multiples of the finest fixed spacing."""
        unit, factors = float(self.grid.spacing.min()), [1.0]

        def samples(grid: Grid, factor: float) -> float:
            counts = grid.shape * np.minimum(grid.spacing / (factor * unit), 1)
            return float(np.prod(np.maximum(counts, 1)))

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
        if len(aligner.schedule) == 1:
            return fit
        rest = replace(aligner, schedule=aligner.schedule[1:])
        return rest.fit(self.fixed, self.moving, fit.parameters, matrix=placing)

    def place(self, linear: Linear, aligner: Aligner, first: Optimiser, may_zoom: bool) -> Array:
        """Fit the linear map from each start, and keep the one that matches best over most.

        Annealing also starts from large turns, and then goes on from the best of all.
        """
        anneals = isinstance(first, Annealing)
        spacing = aligner.schedule[0][0] * float(self.grid.spacing.min())
        by_edges = isinstance(aligner.similarity, MutualInformation)
        moves = starting_shifts(self.fixed, self.grid, self.moving, self.other, spacing, by_edges)
        if may_zoom and abs(math.log(self.zoom)) > 0.15:
            offset = self.other.centre - self.zoom * self.grid.centre
            moves.append(homogeneous(self.zoom * np.eye(self.grid.ndim), offset))
        if anneals and linear.size > self.grid.ndim:
            moves += [moves[0] @ turn for turn in starting_turns(self.grid)]
        centred, *others = (np.linalg.solve(self.other.affine, m @ self.grid.affine) for m in moves)
        trial = replace(aligner, schedule=aligner.schedule[:2])

        def attempt(start: Array, optimiser: Optimiser = aligner.optimiser) -> tuple[float, Array]:
            fit = self.fit(trial, optimiser, start)
            placing = start @ linear.matrix(fit.parameters)
            merit = _merit(aligner.similarity, fit.mismatch)
            return merit * math.sqrt(self._overlap(placing)), placing

        starts = [centred, *(start for start in others if self._overlap(start) > _LEAST_OVERLAP)]
        score, best = max(map(attempt, starts), key=lambda outcome: outcome[0])
        if anneals:
            other_score, other = attempt(best, first)
            best = other if other_score > score else best
        if len(aligner.schedule) <= 2:
            return best
        finer = replace(aligner, schedule=aligner.schedule[2:])
        return best @ linear.matrix(finer.fit(self.fixed, self.moving, matrix=best).parameters)

    def correlation(self, field: Array, placing: Array) -> float:
        """Return the correlation of the fixed and the warped image where they overlap."""
        inside = covered(self.other.shape, field, placing)
        if not inside.any():
            return 0.0
        fixed, warped = self.fixed[inside], warp(self.moving, field, placing)[inside]
        fixed, warped = fixed - fixed.mean(axis=0), warped - warped.mean(axis=0)
        sizes = np.linalg.norm(fixed) * np.linalg.norm(warped)
        return float(np.vdot(fixed, warped) / (sizes + 1e-12))

    def _overlap(self, placing: Array) -> float:
        """Return the share of the smaller image that the two have in common."""
        probe = self.grid.resized(tuple(min(n, 32) for n in self.grid.shape))
        back = Grid(self.other.shape, self.grid.affine @ np.linalg.inv(placing))
        common = np.count_nonzero(in_view(back, probe)) * probe.cell_volume
        return min(common / min(self.grid.volume, back.volume), 1)


def _merit(similarity: Similarity, mismatch: float) -> float:
    """Return a cost as a number that grows from about 0 as the images come to match."""
    if isinstance(similarity, SquaredDifference):
        return 1 / (mismatch + 1e-9)
    return -mismatch if isinstance(similarity, MutualInformation) else 1 - mismatch
