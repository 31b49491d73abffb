"""Following one moving contour with a shape prior."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import in_view, resample, sample
from shapeprior.shape.bending import complete
from shapeprior.shape.distance import redistance
from shapeprior.shape.fitting import Placement
from shapeprior.shape.outline import TRUSTED, Outline
from shapeprior.shape.placing import Fit, Placer

if TYPE_CHECKING:
    from shapeprior.shape.prior import ShapePrior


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
        self._placer = Placer(prior)
        self._forget()

    def target(self, phi: Array) -> Array:
        """Return the signed distance map, on the grid, of the shape that the prior pulls towards.

        `phi` is negative inside, and is read only near its zero level and where it is trusted.
        Away from untrusted samples the target is that contour attracted to its neighbours at
        constant embedding. In and around them it is bent to join the visible outline. Distances
        level off beyond the prior's frame. With no trusted outline, `phi` itself comes back.
        """
        phi = self._on_grid(phi)
        fit = self._placer.fit(phi, self.grid, self.trust)
        if fit is None:
            self._forget()
            return phi.copy()
        placed, fitted = fit.placed, fit.placed.mean_pose(fit.shares)
        guess = np.tensordot(fit.shares.astype(np.float32), self.prior.maps[placed.chosen], 1)
        beyond = 0.0 if self._may_leave_grid(phi) else 1.0  # the trust outside the grid
        self.pose = self._pose_by_moments(guess, fitted, fit, beyond)

        frame = self.prior.frame.moved(self.pose.matrix)
        trust = resample(self.trust, self.grid, frame, fill=beyond)
        seen = resample(phi, self.grid, frame) / np.float32(self.pose.scale)
        guess = resample(guess, self.prior.frame.moved(fitted.matrix), frame)
        shape = redistance(np.where(trust >= TRUSTED, seen, guess), self.prior.frame.spacing)
        pulled = self._attract(shape)
        target = pulled * np.float32(self.pose.scale)
        cover = (1 - trust) * in_view(self.grid, frame)
        if self.prior.settings.bending and cover.max() > 0.1:
            self._complete(target, self._with_examples(pulled, placed), fit.outline, cover)
        return resample(redistance(target, frame.spacing), frame, self.grid)

    def _forget(self) -> None:
        self.pose = Pose.at(self.grid.centre)
        self.coordinates: Array = np.zeros(self.prior.embedding.dimension)
        self.neighbours: Array = np.empty(0, np.int64)
        self.novelty = float("nan")

    def _on_grid(self, values: Array) -> Array:
        if values.shape != self.grid.shape:
            raise InputError(
                f"An array of shape {values.shape} does not fit a grid of shape "
                f"{self.grid.shape}. Resample it onto the tracker's grid."
            )
        return np.ascontiguousarray(values, np.float32)

    def _may_leave_grid(self, phi: Array) -> bool:
        """Say whether the contour or a cover reaches the grid's border."""
        return any(
            phi.take([0, -1], axis).min() < 0 or self.trust.take([0, -1], axis).min() < TRUSTED
            for axis in range(phi.ndim)
        )

    def _pose_by_moments(self, guess: Array, fitted: Pose, fit: Fit, beyond: float) -> Pose:
        """Centre and size the whole object as the examples were, so that their maps compare.

        The whole is the visible part and what `guess` at the `fitted` pose puts out of sight.
        """
        volume, centre, radius = fit.volume, fit.centre, fit.radius
        frame = self.prior.frame.moved(fitted.matrix)
        cells = np.unravel_index(np.flatnonzero(guess < 0), frame.shape)
        points = frame.to_physical(np.transpose(cells))
        unseen = points[sample(self.trust, self.grid.to_index(points), fill=beyond) < TRUSTED]
        share = frame.cell_volume / (volume + len(unseen) * frame.cell_volume)
        shift = share * (unseen - centre).sum(axis=0)
        spread = (1 - share * len(unseen)) * radius**2 + share * np.square(unseen - centre).sum()
        scale = float(np.sqrt(spread - shift @ shift)) / self.prior.radius
        return Pose(centre + shift, scale, fitted.rotation)

    def _attract(self, shape: Array) -> Array:
        """Embed a map on the prior's frame, and return it attracted to its neighbours."""
        prior = self.prior
        squared = prior.manifold.space.squared_distances(shape)
        self.coordinates = prior.embedding.extend(squared)
        weights = prior.triangulation.weights(self.coordinates)
        corners = np.flatnonzero(weights)
        self.neighbours = corners[squared[corners].argsort()]
        self.novelty = float(np.sqrt(squared.min())) / prior.typical_gap
        pulled = prior.pulled(shape, squared, weights)
        # Mixing distance maps erodes thin parts, and a contour that followed would keep shrinking.
        volume = min(int(np.sum(shape < 0)), shape.size - 1)
        return pulled - np.partition(pulled.ravel(), volume)[volume]

    def _with_examples(self, pulled: Array, placed: Placement) -> Placement:
        """Return the attracted shape at the common pose, followed by the placed examples."""
        maps = np.concatenate([pulled[None], placed.maps[placed.chosen]])
        first = Placement.at(maps, placed.frame, np.zeros(1, np.int64), [self.pose])
        return first.joined(replace(placed, maps=maps, chosen=np.arange(1, len(maps))))

    def _complete(self, target: Array, shapes: Placement, outline: Outline, cover: Array) -> None:
        """Overwrite `target`, on the posed frame, in and around the covered part."""
        blend = np.clip(4 * gaussian(cover, [1.5] * cover.ndim) - 0.2, 0, 1)
        within_reach = shapes.maps.min(axis=0) < 0.3 * self.prior.radius
        where = np.unravel_index(np.flatnonzero((blend > 0) & within_reach), cover.shape)
        if len(where[0]):
            places = self.prior.frame.moved(self.pose.matrix).to_physical(np.transpose(where))
            whole = complete(shapes, outline, self.prior.radius * self.pose.scale, places)
            target[where] += blend[where] * (whole - target[where])
