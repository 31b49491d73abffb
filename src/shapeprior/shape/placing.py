"""Choosing the examples that follow an outline best."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import Pose
from shapeprior.shape.alignment import moments
from shapeprior.shape.fitting import Placement
from shapeprior.shape.outline import TRUSTED, Outline

if TYPE_CHECKING:
    from shapeprior.shape.prior import ShapePrior

_FUSED = 8  # examples that take part in a completion
_RIVALS = 64
_FEWEST_POINTS = 8
_POSE_POINTS = {2: 100, 3: 200}


@dataclass(frozen=True, eq=False)
class Fit:
    """The best examples `placed` on a trusted `outline`, with their `shares` (k,) of 1.

    `volume`, `centre` and `radius` are physical, and describe the object's visible part.
    """

    outline: Outline
    volume: float
    centre: Array
    radius: float
    placed: Placement
    shares: Array


class Placer:
    """Fits the examples of `prior`, but for the one numbered `without`, to one moving contour."""

    def __init__(self, prior: ShapePrior, without: int = -1) -> None:
        self._prior, self._without = prior, without
        self._last: Fit | None = None

    def fit(self, phi: Array, grid: Grid, trust: Array) -> Fit | None:
        """Return the fit to the zero level of `phi`, or None if too little of it is trusted."""
        whole, prior, last = Outline.of(phi, grid, trust), self._prior, self._last
        visible = (phi < 0) & (trust >= TRUSTED)
        if len(whole) < _FEWEST_POINTS:
            self._last = None
            return None
        centre, radius = moments(visible, grid)
        scale, turn = radius / prior.radius, prior.usual_turn + 0.1
        outline = whole[: _POSE_POINTS[grid.ndim]]
        sparse = outline[: max(len(outline) // 2, _FEWEST_POINTS)]
        if (
            last is None
            or np.linalg.norm([*centre - last.centre, radius - last.radius]) > radius / 5
        ):
            everyone = prior.landmarks[prior.landmarks != self._without]
            poses = [Pose(centre, scale, rotation) for rotation in prior.rotations[everyone]]
            starts = Placement.at(prior.mean_map[None], prior.frame, 0 * everyone, poses)
            start = poses[starts.misfits(outline, radius).argmin()]
            placed = Placement.at(prior.maps, prior.frame, everyone, [start])
            placed = placed.fitted(sparse, prior.radius, scale, turn, steps=4)
            placed = placed[placed.misfits(outline, radius).argsort()[: 3 * _FUSED]]
            if len(prior.landmarks) < len(prior.maps):
                placed = self._with_rivals(placed[np.arange(_FUSED)], sparse, radius, 2 * _FUSED)
        else:
            # The contour has moved a little, so other examples get a chance against the last ones.
            placed = self._with_rivals(last.placed, sparse, radius, 4)
        placed = placed.fitted(outline, prior.radius, scale, turn, steps=3)
        misfits = placed.misfits(outline, radius) + 1e-6
        best = misfits.argsort()[:_FUSED]
        shares = (misfits.min() / misfits[best]) ** 4
        volume = np.count_nonzero(visible) * grid.cell_volume
        self._last = Fit(whole, volume, centre, radius, placed[best], shares / shares.sum())
        return self._last

    def _with_rivals(
        self, placed: Placement, outline: Outline, radius: float, count: int
    ) -> Placement:
        """Add the `count` best-fitting among the examples that resemble those `placed`."""
        prior = self._prior
        kin = prior.between[placed.chosen].min(axis=0).argsort()
        others = kin[~np.isin(kin, [*placed.chosen, self._without])][:_RIVALS]
        if not len(others):
            return placed
        pose = placed.mean_pose(np.full(len(placed.chosen), 1 / len(placed.chosen)))
        rivals = Placement.at(prior.maps, prior.frame, others, [pose])
        return placed.joined(rivals[rivals.misfits(outline, radius).argsort()[:count]])
