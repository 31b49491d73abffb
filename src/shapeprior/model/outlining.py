"""From evidence to outlines: one contour a label, under that label's prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.appearance.evidence import Evidence, soft_dice
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import in_parts
from shapeprior.grid.sampling import resample
from shapeprior.levelset.engine import evolve_contour
from shapeprior.levelset.prior import PriorPull
from shapeprior.levelset.term import Term
from shapeprior.levelset.terms import Curvature, Region
from shapeprior.model.result import NOT_FOUND, LabelResult
from shapeprior.model.shapes import LabelShape, pieces_of
from shapeprior.shape.prior import ODD_NOVELTY

_STRONGEST = 4.0  # log odds
_BARELY_COVERED, _CLEARLY_COVERED, _MOST_COVERED = 0.02, 0.06, 0.7  # shares of a label

Watcher = Callable[[int, Image], object]
"""Is given a label's value and a copy of its level set after each step."""


@dataclass(frozen=True, eq=False)
class Weights:
    """The terms' strengths, in log odds.

    `in_view` and `under_cover` are the prior's. `smoothing` is that of the curvature of a ball
    with a radius of one sample. `palette` multiplies the log odds from the image's own colours,
    and `networks` is their share where the reader also has a say. Under a cover the prior's shape
    is grown by `growth` samples.
    """

    in_view: float = 0.2
    under_cover: float = 4.0
    smoothing: float = 0.3
    palette: float = 2.5
    networks: float = 0.5
    growth: float = 0.0

    def with_prior(self, factor: float) -> Weights:
        return replace(self, in_view=self.in_view * factor, under_cover=self.under_cover * factor)


def outline_labels(
    evidence: Evidence,
    grid: Grid,
    shapes: Sequence[LabelShape],
    weights: Weights,
    unit: str = "px",
    callback: Watcher | None = None,
) -> dict[int, LabelResult]:
    """Outline each label on `grid`.

    The confidence is its soft Dice with the evidence, lowered for a novel shape, and uncalibrated.
    """
    outlines = in_parts(
        lambda index: _outline(evidence, grid, index, shapes[index], weights, unit, callback),
        range(len(shapes)),
    )
    return {shape.value: outline for shape, outline in zip(shapes, outlines, strict=True)}


def _outline(
    evidence: Evidence,
    grid: Grid,
    index: int,
    shape: LabelShape,
    weights: Weights,
    unit: str,
    callback: Watcher | None,
) -> LabelResult:
    """Evolve the contour of the label at `index` from where the evidence on `grid` favours it."""
    log_odds = evidence.log_odds(index)
    start = main_pieces(log_odds > 0, shape.pieces)
    if not start.any():
        return LabelResult(NOT_FOUND, 0.0)
    step = float(grid.spacing.min())
    where = np.argwhere(start)
    margin = 0.2 * np.ptp(where * grid.spacing, axis=0).max() + 2 * grid.spacing
    reach = margin / grid.spacing
    box = tuple(
        slice(max(int(a), 0), int(b) + 2)
        for a, b in zip(where.min(axis=0) - reach, where.max(axis=0) + reach, strict=True)
    )
    grid, evidence, start, log_odds = (
        grid.cropped(box),
        evidence.cropped(box),
        start[box],
        log_odds[box],
    )
    hidden = np.clip(3 * gaussian(evidence.covered, 0.08 * margin.min() / grid.spacing) - 0.3, 0, 1)
    hidden *= _belief_in_cover(float(evidence.covered[start].mean()))
    log_odds = np.clip(log_odds, -_STRONGEST, _STRONGEST)
    # Rounding each label's corners would open a groove where two labels meet.
    alone = np.clip(1 - 8 * (evidence.anything - evidence.labels[..., index]), 0, 1)
    terms: list[Term] = [
        Region(log_odds * (1 - 0.7 * hidden)),
        Curvature(alone * (weights.smoothing * step / (grid.ndim - 1))),
    ]
    tracker = shape.prior.track(grid, 1 - hidden)
    if weights.in_view or weights.under_cover:
        pull = weights.in_view + (weights.under_cover - weights.in_view) * hidden
        terms.append(PriorPull(tracker, pull, 2 * step, margin=weights.growth * step * hidden))
    first = np.where(start == (log_odds > 0), -log_odds, _STRONGEST)

    def watch(_: int, phi: Array) -> None:
        if callback is not None:
            callback(shape.value, Image(phi.copy(), affine=grid.affine, unit=unit))

    evolution = evolve_contour(first, grid, terms, max_steps=48, callback=watch)
    inside = evolution.mask
    if not inside.any():
        return LabelResult(NOT_FOUND, 0.0, steps=evolution.steps)
    if not len(tracker.neighbours):
        tracker.target(evolution.phi)
    level_set = Image(evolution.phi, affine=grid.affine, unit=unit)
    found = LabelResult.tracked(level_set, evolution.steps, tracker, shape.examples)
    # Where evidence is sure and wrong, an odd shape is the only sign of it.
    oddness = np.clip(found.novelty or 1, 1 / ODD_NOVELTY, ODD_NOVELTY) ** 0.5
    agreement = soft_dice(evidence.labels[..., index], inside)
    return replace(found, confidence=float(agreement**oddness))


def _belief_in_cover(share: float) -> float:
    """Return how far to trust, from 0 to 1, a cover that the evidence puts on `share` of a label.

    One that hides next to nothing is mostly background beside an unusual shape. One that hides
    nearly all is suspect too, and leaves too little outline to fit a shape to.
    """
    if share > _MOST_COVERED:
        return 0.0
    return float(np.interp(share, [_BARELY_COVERED, _CLEARLY_COVERED], [0, 1]))


def main_pieces(inside: Array, count: int) -> Array:
    """Drop the pieces of a boolean mask that are both small and far from the `count` largest."""
    numbers, sizes = pieces_of(inside)
    if len(sizes) <= count + 1:
        return inside
    largest = np.argsort(sizes)[::-1][:count]
    radius = sizes.sum() ** (1 / inside.ndim) / 12
    near = gaussian(np.isin(numbers, largest), [radius] * inside.ndim) > 0.02
    kept = np.zeros(len(sizes), bool)
    kept[numbers[near & inside]] = kept[largest] = True
    return kept[numbers]


def paint(results: Mapping[int, LabelResult], grid: Grid) -> Array:
    """Draw each label's outline on `grid`, so that they neither overlap nor leave a gap."""
    level_sets = [(value, r.level_set) for value, r in results.items() if r.level_set is not None]
    mask = np.zeros(grid.shape, np.min_scalar_type(max(results)))
    if not level_sets:
        return mask
    box = grid.box_around(np.concatenate([phi.grid.corners for _, phi in level_sets]))
    target, labels = grid.cropped(box), mask[box]
    if labels.size == 0:
        return mask
    nearest = np.full(target.shape, np.inf, np.float32)
    between = np.zeros(target.shape, bool)
    for value, level_set in level_sets:
        phi = resample(level_set.array, level_set.grid, target, fill=np.inf)
        between |= phi + nearest < 0.85 * level_set.spacing.min()
        labels[phi < nearest] = value
        np.minimum(nearest, phi, out=nearest)
    labels[(nearest >= 0) & ~between] = 0
    return mask
