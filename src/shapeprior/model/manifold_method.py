"""Segmenting with shapes alone: a contour under one image term, curvature and the prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.levelset.engine import evolve_contour
from shapeprior.levelset.prior import PriorPull
from shapeprior.levelset.term import Term
from shapeprior.levelset.terms import Curvature, Edges, Region
from shapeprior.model.contrast import (
    STRONGEST,
    agreement,
    coarsened,
    histogram_odds,
    intensities,
    threshold_odds,
)
from shapeprior.model.result import NOT_FOUND, LabelResult
from shapeprior.model.shapes import LabelShape
from shapeprior.model.starting import best_layout
from shapeprior.shape.alignment import centre_and_covariance
from shapeprior.shape.distance import signed_distance
from shapeprior.shape.flaws import find_flaws, surroundings
from shapeprior.shape.prior import ODD_NOVELTY

ImageTerm = Literal["auto", "edge", "intensity", "histogram"]
Start = Literal["example", "ellipse"]

_CELLS = {2: 45, 3: 20}  # most cells to a radius
_ROUNDS = 3  # the intensities are measured anew for each
_STEPS = 48
_EDGE_STEPS = 120  # the pull to the edges allows only short ones
_RIM = 0.5  # width of the surroundings that stand for the background, in radii
_REACH = 0.15  # radii from the prior's shape at which its pull levels off
_PULL = 2.2  # in log odds
_HIDDEN_PULL = 6.0
_SMOOTHING = 1.0  # the curvature of a ball with a radius of one cell, in log odds
_FAINTEST = 0.005  # share of the variance that an object must explain
_EDGE_GAIN = 2.0  # the edge term's unit of speed, in log odds
_EDGE_START = 0.2  # radii outside the start, from where the contour shrinks onto the edges
_FAINT_REGION = 0.2  # agreement below which intensities do not tell the object apart
_DOUBTFUL = 0.6  # confidence below which someone should look


def segment_with_shapes(
    shapes: Sequence[LabelShape],
    image: Image,
    prior_weight: float = 1.0,
    term: ImageTerm = "auto",
    start: Start = "example",
) -> dict[int, LabelResult]:
    """Outline each label in `image`, knowing nothing of how the object looks.

    A result's confidence is how well the intensities tell its inside from its surroundings.

    Parameters
    ----------
    prior_weight
        Scales the shape prior's pull on the contour; 0 turns it off.
    term
        "edge" shrinks the contour onto the image's edges. "intensity" moves it to a local
        threshold, for a dark or a bright object alike. "histogram" has as many thresholds as the
        intensities inside and around it call for. "auto" takes what suits the image.
    start
        The example that stands out most from the image, or the "ellipse" with its moments.
    """
    layout, explained = best_layout(shapes, image)
    results = {shape.value: LabelResult(NOT_FOUND, 0.0) for shape in shapes}
    if explained < _FAINTEST:
        return results
    for index, (shape, frame, radius) in enumerate(
        zip(shapes, layout.frames, layout.radii, strict=True)
    ):
        native = image.grid.cropped(image.grid.box_around(frame.corners, 2))
        if min(native.shape) < 3:
            continue
        grid = coarsened(native, radius / _CELLS[image.ndim])
        distances = layout.distances(grid)
        if (distances[index] < 0).any():
            others = np.delete(distances, index, 0).min(axis=0, initial=np.inf)
            scene = _Scene(
                shape, grid, intensities(image, grid), float(radius), distances[index], others
            )
            results[shape.value] = scene.outline(prior_weight, term, start, image.unit)
    return results


@dataclass(frozen=True, eq=False)
class _Scene:
    """The image's `values` on a `grid` around one label, whose size is about `radius`.

    `own` and `others` are signed distances to where this label and the rest were found.
    """

    shape: LabelShape
    grid: Grid
    values: Array
    radius: float
    own: Array
    others: Array

    def outline(self, prior_weight: float, term: str, start: Start, unit: str) -> LabelResult:
        grid, prior = self.grid, self.shape.prior
        cell = float(grid.spacing.min())
        trust = np.ones(grid.shape, np.float32)
        term = self._best_term() if term == "auto" else term
        phi = _ellipse(self.own < 0, grid) if start == "ellipse" else self.own
        if term == "edge":
            phi = phi - np.float32(_EDGE_START * self.radius)
        most = _EDGE_STEPS if term == "edge" else _STEPS
        known, steps, tracker = self.own, 0, prior.track(grid)
        for stage in range(_ROUNDS):
            if prior_weight and stage == _ROUNDS - 1:
                flaws, radius = find_flaws(prior, phi < 0, grid, prior.tolerance)
                if flaws := [flaw for flaw in flaws if flaw.severity > prior.tolerance]:
                    trust = 1 - surroundings(flaws, grid, radius).astype(np.float32)
                    tracker = prior.track(grid, trust)
            terms = self._image_terms(term, known, trust)
            if prior_weight:
                pull = prior_weight * (_HIDDEN_PULL + (_PULL - _HIDDEN_PULL) * trust)
                reach = np.maximum(_REACH * self.radius * trust, 2 * cell)
                terms.append(PriorPull(tracker, pull, reach, most // 2))
            evolution = evolve_contour(phi, grid, terms, max_steps=most)
            phi, steps = evolution.phi, steps + evolution.steps
            if not evolution.mask.any() or evolution.mask.all():
                return LabelResult(NOT_FOUND, 0.0, steps=steps)
            known = signed_distance(evolution.mask, grid.spacing)
        if not len(tracker.neighbours):
            tracker.target(phi)
        regions = self._regions(known, trust)
        confidence = max(agreement(histogram_odds(self.values, *regions), *regions), 0.0)
        level_set = Image(phi, affine=grid.affine, unit=unit)
        found = LabelResult.tracked(level_set, steps, tracker, self.shape.examples)
        is_odd = found.novelty is None or found.novelty > ODD_NOVELTY
        return replace(found, confidence=confidence, review=confidence < _DOUBTFUL or is_odd)

    def _best_term(self) -> str:
        """Take the plainest term that tells the found example from its surroundings."""
        regions = self._regions(self.own, np.ones(self.grid.shape))
        plain, rich = (
            agreement(self._odds(t, *regions), *regions) for t in ("intensity", "histogram")
        )
        if rich < _FAINT_REGION:
            return "edge"
        return "histogram" if rich > plain + 0.05 else "intensity"

    def _regions(self, phi: Array, trust: Array) -> tuple[Array, Array]:
        """Return the trusted cells inside a signed distance's contour, and those around it."""
        around = (phi > 0) & (phi < _RIM * self.radius) & (self.others > 0)
        return (phi < 0) & (trust > 0), around & (trust > 0)

    def _odds(self, term: str, inside: Array, outside: Array) -> Array:
        if term == "histogram":
            odds = histogram_odds(self.values, inside, outside)
        else:
            odds = threshold_odds(
                self.values, inside, outside, 0.4 * self.radius / self.grid.spacing
            )
        return gaussian(odds, 0.6 * self.grid.spacing.min() / self.grid.spacing)

    def _image_terms(self, term: str, phi: Array, trust: Array) -> list[Term]:
        cell = float(self.grid.spacing.min())
        # Labels may look alike, so each keeps to the ground that is nearest to it.
        limit = np.clip((self.others - self.own) * np.float32(STRONGEST / cell), -9, 9)
        smoothing = Curvature(_SMOOTHING * cell / (self.grid.ndim - 1))
        if term == "edge":
            gain = _EDGE_GAIN
            edges = Edges(self.values, balloon=-0.5 * gain, attraction=4 * gain)
            return [edges, Region(np.minimum(limit, 0)), smoothing]
        odds = self._odds(term, *self._regions(phi, trust)) * (0.3 + 0.7 * trust)
        return [Region(np.minimum(odds, limit)), smoothing]


def _ellipse(inside: Array, grid: Grid) -> Array:
    """Return the signed distance of the ellipse or ellipsoid with the moments of `inside`."""
    centre, covariance = centre_and_covariance(inside, grid)
    offsets = grid.points() - centre
    spread = np.vecdot(offsets @ np.linalg.inv(covariance), offsets)
    return signed_distance(spread < grid.ndim + 2, grid.spacing)
