"""Settling one label's outline around strokes that grow it, or that trim it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from shapeprior.atlas.samples import at_most
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import downsample, in_view, resample, resample_labels
from shapeprior.levelset.band import half_width
from shapeprior.levelset.engine import evolve_contour
from shapeprior.levelset.prior import PriorPull
from shapeprior.levelset.strokes import Strokes
from shapeprior.levelset.term import Term
from shapeprior.levelset.terms import Curvature, Region
from shapeprior.model.contrast import STRONGEST, intensities
from shapeprior.model.result import LabelResult
from shapeprior.model.shapes import LabelShape, holes_of, pieces_of
from shapeprior.model.spreading import mistake_odds
from shapeprior.shape.distance import redistance
from shapeprior.shape.prior import RIGID, ShapePrior

_SAMPLES = {2: 70_000, 3: 300_000}
_STEPS = 16
_SMOOTHING = 0.7  # the curvature of a ball with a radius of one cell, in log odds
_PULL = 2.3  # in log odds, of a prior whose examples hardly vary
_SUSPECT = -1.5  # log odds of a mistake above which the outline is no guide to the prior
_CUT_OFF = 0.1  # share of the largest piece below which a severed one goes too
_MOST_SPREADS = 8


@dataclass(frozen=True, eq=False)
class Settling:
    """One label of one object, and the strokes that say it is wrong.

    Attributes
    ----------
    inside, strokes, ground, drawn
        Boolean maps on the image's grid: the label, the strokes, where they may spread, and
        every stroke so far, which stays as it is.
    grow
        Whether the strokes add to the label, or take from it.
    evidence
        The model's log odds for the label, on a grid of their own.
    radius
        About the object's root mean square radius.
    """

    shape: LabelShape
    image: Image
    inside: Array
    strokes: Array
    ground: Array
    drawn: Array
    grow: bool
    evidence: Image | None
    radius: float

    @cached_property
    def box(self) -> tuple[slice, ...]:
        """The part of the image that holds the label and all that the strokes may reach."""
        grid, sides = self.image.grid, []
        for part, margin in (self.strokes, self.radius), (self.inside, 0.2 * self.radius):
            sides += [_widened(box, margin, grid) for box in ndimage.find_objects(part.view("u1"))]
        return tuple(
            slice(min(s.start for s in axis), max(s.stop for s in axis))
            for axis in zip(*sides, strict=True)
        )

    @cached_property
    def grid(self) -> Grid:
        """Where the contour moves."""
        return at_most(self.image.grid.cropped(self.box), _SAMPLES[self.image.ndim])

    def settle(self, watch: Callable[[Image], object]) -> tuple[Array, LabelResult]:
        """Return which of the image's samples change side, and the label's new outcome."""
        grid, cell, sign = self.grid, float(self.grid.spacing.min()), 1 if self.grow else -1
        native = self.image.grid.cropped(self.box)
        before = redistance(
            (0.5 - downsample(self.inside[self.box], native, grid)) * cell, grid.spacing
        )
        strokes, held = self._cells(self.strokes), self._cells(self.drawn & self.ground)
        held &= ~strokes
        ground = (resample_labels(self.ground[self.box], native, grid) & ~held) | strokes
        odds = self._spread(strokes, ground, sign * before)

        suspect = _joined(odds > _SUSPECT, strokes)
        trust = 1 - np.clip(6 * gaussian(suspect, 1.5 * cell / grid.spacing), 0, 1)
        tracker = self.shape.prior.track(grid, trust if self.inside.any() else None)
        weight, reach = _firmness(self.shape.prior)
        pull = PriorPull(tracker, weight * (odds > -STRONGEST), reach * self.radius, _STEPS // 2)

        def moved(changes: Array) -> Array:
            return np.where(_joined(changes | strokes, strokes), -sign * np.float32(cell), before)

        # The contour starts near its goal: it moves half a cell a step, and a mistake may be wide.
        first = moved(odds + sign * pull.force(moved(odds > 0), grid).speed > 0)
        staying = np.clip(before * np.float32(-2 * STRONGEST / cell), -STRONGEST, STRONGEST)
        terms: list[Term] = [
            Strokes(*((strokes, held) if self.grow else (held, strokes))),
            Region(np.where(ground, sign * odds, staying) * ~(strokes | held)),
            Curvature(_SMOOTHING * cell / (grid.ndim - 1)),
            pull,
        ]
        evolution = evolve_contour(
            first, grid, terms, max_steps=_STEPS, callback=lambda _, phi: watch(self._placed(phi))
        )

        changes = _joined((ground & (sign * evolution.phi < 0)) | strokes, strokes)
        leftovers = self._leftovers(before < 0, changes, held) & ground
        near = ndimage.maximum_filter(changes | leftovers, 3)
        after = np.where(near, sign * np.minimum(sign * evolution.phi, sign * before), before)
        after[(strokes | leftovers) & (sign * after >= 0)] = -sign * cell / 2
        after[ndimage.maximum_filter(leftovers, 3) & (changes | leftovers)] = -sign * cell
        changed = self.strokes.copy()
        changed[self.box] |= (
            (sign * resample(after, grid, native) < 0)
            & resample_labels(near, grid, native)
            & (self.ground & ~self.drawn)[self.box]
        )
        far = half_width(grid)
        level_set = self._placed(np.clip(redistance(after, grid.spacing), -far, far))
        found = LabelResult.tracked(level_set, evolution.steps, tracker, self.shape.examples)
        return changed, replace(found, review=False)

    def _placed(self, phi: Array) -> Image:
        return Image(phi.copy(), affine=self.grid.affine, unit=self.image.unit)

    def _cells(self, marked: Array) -> Array:
        """Return the cells that hold any marked sample, so that no thin stroke is lost."""
        points = self.image.grid.cropped(self.box).to_physical(np.argwhere(marked[self.box]))
        indices = np.clip(np.rint(self.grid.to_index(points)), 0, np.subtract(self.grid.shape, 1))
        cells = np.zeros(self.grid.shape, bool)
        cells[tuple(indices.astype(int).T)] = True
        return cells

    def _spread(self, strokes: Array, ground: Array, depth: Array) -> Array:
        """Return the log odds of a mistake. Each stroke follows the look of its own ground."""
        grid = self.grid
        evidence = np.full(grid.shape, np.nan, np.float32)
        if self.evidence is not None:
            seen = in_view(self.evidence.grid, grid)
            own = np.clip(resample(self.evidence.array, self.evidence.grid, grid), -5, 5)
            evidence[seen] = (own if self.grow else -own)[seen]
        numbers, sizes = pieces_of(ndimage.maximum_filter(strokes, 3))
        ranks = np.argsort(np.argsort(-sizes, kind="stable")) + 1
        numbers = np.minimum(ranks, _MOST_SPREADS)[numbers] * strokes  # the smallest go together
        odds = np.full(grid.shape, -STRONGEST, np.float32)
        for number, tight in enumerate(ndimage.find_objects(numbers), 1):
            box = _widened(tight, self.radius, grid)
            own = mistake_odds(
                numbers[box] == number,
                ground[box],
                depth[box],
                intensities(self.image, grid.cropped(box)),
                evidence[box],
                grid.spacing,
                self.radius,
            )
            np.maximum(odds[box], own, out=odds[box])
        return odds

    def _leftovers(self, before: Array, changes: Array, held: Array) -> Array:
        """Return the holes that growing has closed in, or the islands that trimming has cut off."""
        if self.grow:
            if self.shape.hollow:
                return np.zeros_like(before)
            loose = holes_of(before | changes) & ~holes_of(before)
        else:
            numbers, sizes = pieces_of(before & ~changes)
            loose = (numbers > 0) & ~np.isin(numbers, np.argsort(-sizes)[: self.shape.pieces])
            loose &= (sizes < _CUT_OFF * sizes.max())[numbers]
        loose = _joined(loose, ndimage.maximum_filter(changes, 3))
        return loose & ~_joined(loose, held)


def _joined(region: Array, seeds: Array) -> Array:
    """Return the pieces of a boolean `region` that hold any of `seeds`."""
    numbers, sizes = pieces_of(region)
    kept = np.zeros(len(sizes), bool)
    kept[numbers[seeds & region]] = True
    return kept[numbers]


def _widened(box: tuple[slice, ...], margin: float, grid: Grid) -> tuple[slice, ...]:
    """Return `box` with a physical `margin`, and at least two samples, within `grid`."""
    extra = np.maximum(np.ceil(margin / grid.spacing), 2).astype(int).tolist()
    return tuple(
        slice(max(side.start - more, 0), min(side.stop + more, count))
        for side, more, count in zip(box, extra, grid.shape, strict=True)
    )


def _firmness(prior: ShapePrior) -> tuple[float, float]:
    """Return the prior's pull, and its reach in radii. Examples that vary less pull harder."""
    variation = max(prior.variation, 0.02)
    return _PULL / (1 + (variation / RIGID) ** 2), 2 * variation
