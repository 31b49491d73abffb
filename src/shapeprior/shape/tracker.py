"""Following one moving contour with a shape prior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import resample
from shapeprior.manifold.attraction import attract
from shapeprior.shape.alignment import centre_and_covariance, turn_angle
from shapeprior.shape.bending import complete
from shapeprior.shape.distance import redistance
from shapeprior.shape.fitting import Placement
from shapeprior.shape.outline import TRUSTED, Outline

if TYPE_CHECKING:
    from shapeprior.shape.prior import ShapePrior

P = dict(K=8, p2=160, p3=300, near=0.4, pw=4, only=0)
_FEWEST_POINTS = 8
_POSE_POINTS = {2: 100, 3: 250}


class Tracker:
    """The prior's view of one contour on `grid`. Use one tracker a case and thread.

    Attributes
    ----------
    pose
        From the prior's frame to physical space.
    coordinates
        The shape's place in the embedding, (m,).
    neighbours
        Indices of the examples around that place, nearest first.
    novelty
        Distance to the nearest example, as a multiple of what is usual among the examples.

    These describe the last call of `target`. While too little of the contour is trusted to
    fit a shape, `neighbours` is empty and `novelty` is NaN.
    """

    def __init__(self, prior: ShapePrior, grid: Grid, trust: Array | None = None) -> None:
        if grid.ndim != prior.frame.ndim:
            raise InputError(
                f"A {prior.frame.ndim}D shape prior cannot outline a {grid.ndim}D image. Learn "
                f"from {grid.ndim}D masks."
            )
        self.prior, self.grid = prior, grid
        self.trust = self._on_grid(np.ones(grid.shape, np.float32) if trust is None else trust)
        self._forget()

    def target(self, phi: Array) -> Array:
        """Return the signed distance map, on the grid, of the shape that the prior pulls towards.

        `phi` is negative inside, and is read only near its zero level and where it is trusted.
        Away from untrusted samples the target is that contour attracted to its neighbours at
        constant embedding. In and around them it is bent to join the visible outline. Distances
        level off beyond the prior's frame. With no trusted outline, `phi` itself comes back.
        """
        phi = self._on_grid(phi)
        outline = Outline.of(phi, self.grid, self.trust)
        if len(outline) < _FEWEST_POINTS:
            self._forget()
            return phi.copy()
        placed, shares = self._place_examples(phi, outline[: _POSE_POINTS[self.grid.ndim]])
        self.pose = placed.mean_pose(shares)
        frame = self.prior.frame.moved(self.pose.matrix)
        trust = resample(self.trust, self.grid, frame, fill=-1)
        seen = resample(phi, self.grid, frame) / np.float32(self.pose.scale)
        guess = np.tensordot(shares.astype(np.float32), self.prior.maps[placed.chosen], 1)
        shape = redistance(np.where(trust >= TRUSTED, seen, guess), self.prior.frame.spacing)
        pulled = self._attract(shape)
        target = pulled * np.float32(self.pose.scale)
        cover = np.where(trust < 0, 0, 1 - trust)
        if cover.max() > 0.1:
            self._complete(target, pulled, placed, outline, cover, frame)
        return resample(redistance(target, frame.spacing), frame, self.grid)

    def _forget(self) -> None:
        self.pose = Pose.at(self.grid.centre)
        self.coordinates: Array = np.zeros(self.prior.embedding.dimension)
        self.neighbours: Array = np.empty(0, np.int64)
        self.novelty = float("nan")
        self._placed: Placement | None = None

    def _on_grid(self, values: Array) -> Array:
        if values.shape != self.grid.shape:
            raise InputError(
                f"An array of shape {values.shape} does not fit a grid of shape "
                f"{self.grid.shape}. Resample it onto the tracker's grid."
            )
        return np.ascontiguousarray(values, np.float32)

    def _place_examples(self, phi: Array, outline: Outline) -> tuple[Placement, Array]:
        """Return the examples that follow the outline best, each at its pose, and their shares."""
        prior = self.prior
        turn = float(np.sqrt(np.mean(turn_angle(prior.rotations) ** 2))) + 0.1
        everyone = np.arange(len(prior.maps))
        centre, covariance = centre_and_covariance((phi < 0) & (self.trust >= TRUSTED), self.grid)
        radius = float(np.sqrt(np.trace(covariance)))
        placed = self._placed
        if placed is None:
            poses = [Pose(centre, radius / prior.radius, turned) for turned in prior.rotations]
            mean = prior.maps.mean(axis=0, keepdims=True)
            starts = Placement.at(mean, prior.frame, 0 * everyone, poses)
            start = poses[starts.misfits(outline, radius).argmin()]
            placed = Placement.at(prior.maps, prior.frame, everyone, [start])
            placed = placed.fitted(outline[: len(outline) // 2], prior.radius, turn, 4)
            placed = placed[placed.misfits(outline, radius).argsort()[: 3 * P["K"]]]
        self._placed = placed = placed.fitted(outline, prior.radius, turn, 3)
        misfits = placed.misfits(outline, radius) + 1e-6
        best = misfits.argsort()[: P["K"]]
        shares = (misfits.min() / misfits[best]) ** P["pw"]
        return placed[best], shares / shares.sum()

    def _attract(self, shape: Array) -> Array:
        """Embed a map on the prior's frame, and return it attracted to its neighbours."""
        prior = self.prior
        squared = prior.space.squared_distances(shape)
        self.coordinates = prior.embedding.extend(squared)
        weights = prior.triangulation.weights(self.coordinates)
        corners = np.flatnonzero(weights)
        self.neighbours = corners[squared[corners].argsort()]
        self.novelty = float(np.sqrt(squared.min())) / prior.typical_gap
        return attract(prior.space, prior.embedding, shape, weights)

    def _complete(self, target, pulled, placed, outline, cover, frame) -> None:
        prior = self.prior
        radius = prior.radius * self.pose.scale
        maps = np.concatenate([pulled[None], prior.maps[placed.chosen]])
        own = Placement.at(maps, prior.frame, np.zeros(1, int), [self.pose])
        shapes = Placement(
            maps,
            prior.frame,
            np.arange(len(maps)),
            np.concatenate([own.linear, placed.linear]),
            np.concatenate([own.offset, placed.offset]),
        )
        if P["only"] == 1:
            shapes = own
        if P["only"] == 2:
            shapes = placed
        blend = np.clip(4 * gaussian(cover, [1.5] * frame.ndim) - 0.2, 0, 1)
        blend[maps.min(axis=0) > 0.3 * prior.radius] = 0
        where = np.nonzero(blend)
        if not len(where[0]):
            return
        places = frame.to_physical(np.transpose(where))
        from shapeprior.shape.bending import _distances

        some = places[:: len(places) // 150 + 1]
        away = _distances(outline.points, some).min(axis=1) / radius
        priority = (np.arange(len(outline)) + 1) * (1 + (away / P["near"]) ** 2)
        near = outline[priority.argsort()[: P["p2"] if frame.ndim == 2 else P["p3"]]]
        target[where] += blend[where] * (complete(shapes, near, radius, places) - target[where])
