"""Linear filters that tell the object, in its own frame, from everything else in the examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import sample

_FOLDS = 4
_NUDGE = 0.03  # log scale
_DETAILS = {2: 500, 3: 1500}  # points
_RIGID = 0.75  # correlation between one example's details and the others'
_WIDER = 1.2  # than the examples' scales


@dataclass(frozen=True, eq=False)
class Templates:
    """`filters` (templates, *grid.shape, maps) on a `grid` of cubic cells in the object's frame.

    A filter's sum over some maps is about 0 on background and 1 on an object like the examples.
    `noise` is that sum's standard deviation on background.
    """

    grid: Grid
    filters: Array
    noise: float

    @classmethod
    def learn(
        cls, grid: Grid, objects: Array, groups: Array, background: Array, ridge: float
    ) -> Templates:
        """Learn a filter for each group of `objects` (n, *grid.shape, maps), numbered from 0.

        Each is the group's mean, divided by the covariance of the `background` windows, so that
        what is common in any scene counts for little. That covariance is taken to be the same at
        every place, which makes it one small matrix for each spatial frequency. `ridge` times
        each map's variance is added to it; more keeps a filter nearer to the plain mean.
        """
        axes = tuple(range(1, grid.ndim + 1))
        spectra = np.moveaxis(np.fft.rfftn(background, axes=axes, norm="ortho"), 0, -1).copy()
        covariance = spectra @ spectra.conj().swapaxes(-1, -2) / len(background)
        variances = np.square(background).mean(axis=(0, *axes))
        inverse = np.linalg.inv(covariance + np.diag(ridge * variances + 1e-5))

        def fit(kept: Array) -> Array:
            means = _group_means(objects[kept], groups[kept])
            spectrum = (inverse @ np.fft.rfftn(means, axes=axes)[..., None])[..., 0]
            filters = _rows(np.fft.irfftn(spectrum, grid.shape, axes=axes)).astype(np.float32)
            return filters / ((_rows(background) @ filters.T).std(axis=0)[:, None] + 1e-9)

        # A filter matches its own examples too well, so the unit comes from others.
        folds = np.arange(len(objects)) % _FOLDS
        scores = [
            (_rows(objects[folds == f]) @ fit((folds != f) | (len(folds) == 1)).T).max(axis=1)
            for f in np.unique(folds)
        ]
        typical = max(float(np.median(np.concatenate(scores))), 1.0)
        return cls(grid, (fit(folds >= 0) / typical).reshape(-1, *objects.shape[1:]), 1 / typical)

    @cached_property
    def taps(self) -> list[tuple[Array, Array]]:
        """Each filter's points (n, d) and weights (n, maps), less the cells that add nothing."""
        return [_strongest(self.grid, weights, self.grid.size // 2) for weights in self.filters]

    def joined(self, other: Templates, share: float) -> Templates:
        """Return filters for these maps followed by `other`'s, giving these `share` of a score."""
        filters = np.concatenate([share * self.filters, (1 - share) * other.filters], axis=-1)
        return Templates(self.grid, filters, (1 - share) * other.noise)


@dataclass(frozen=True, eq=False)
class Details:
    """The sharpest features of a rigid object: `weights` (n, maps) at `points` (n, d).

    Their sum over an image peaks at too small a scale, unless multiplied by scale ** `power`.
    """

    points: Array
    weights: Array
    power: float

    @classmethod
    def learn(cls, grid: Grid, objects: Array) -> Details | None:
        """Average unblurred `objects` (n, *grid.shape, maps), if they agree in their details."""
        sharp = np.array([window - gaussian(window, [2] * grid.ndim) for window in objects])
        mean = sharp.mean(axis=0)
        points, weights = _strongest(grid, mean, _DETAILS[grid.ndim])
        own = sharp[(slice(None), *np.rint(grid.to_index(points)).astype(int).T)]
        own, others = _rows(own), _rows(len(own) * weights - own)
        lengths = np.linalg.norm(own, axis=1) * np.linalg.norm(others, axis=1)
        agreement = np.median((own * others).sum(axis=1) / (lengths + 1e-9))
        if agreement < _RIGID:
            return None
        zoomed = grid.to_index(points * np.exp([-_NUDGE, _NUDGE])[:, None, None])
        smaller, larger = _rows(sample(objects.mean(axis=0), zoomed)) @ weights.ravel()
        return cls(points, weights, float((smaller - larger) / (smaller + larger) / _NUDGE))


@dataclass(frozen=True, eq=False)
class PoseRange:
    """The lowest and highest scale (2,), and angles in radians, (2, 1) in 2D or (2, 3) in 3D."""

    scales: Array
    angles: Array

    @classmethod
    def around(cls, poses: Sequence[Pose]) -> PoseRange:
        """Return the range that the examples' `poses` span, widened a little."""
        scales, angles = np.array([p.scale for p in poses]), np.array([p.angles for p in poses])
        return cls(
            np.array([scales.min() / _WIDER, scales.max() * _WIDER]),
            np.array([angles.min(axis=0) - 0.1, angles.max(axis=0) + 0.1]),
        )


def group_shapes(shapes: Array, count: int) -> Array:
    """Sort `shapes` (n, ...) into at most `count` groups of like ones, numbered from 0."""
    count = min(count, len(np.unique(_rows(shapes), axis=0)))
    if count <= 1:
        return np.zeros(len(shapes), int)
    from sklearn.cluster import KMeans

    groups = KMeans(count, n_init=3, random_state=0).fit_predict(_rows(shapes))
    return np.unique(groups, return_inverse=True)[1]


def _rows(windows: Array) -> Array:
    return windows.reshape(len(windows), -1)


def _strongest(grid: Grid, weights: Array, count: int) -> tuple[Array, Array]:
    weights = weights.reshape(grid.size, -1)
    kept = np.sort(np.argsort(-np.square(weights).sum(axis=1))[:count])
    return grid.points().reshape(grid.size, -1)[kept].astype(np.float32), weights[kept]


def _group_means(objects: Array, groups: Array) -> Array:
    """Return each group's mean, drawn towards the common one where the group is too few to say."""
    scatter = objects.var(axis=0)
    common = _believable(objects.mean(axis=0), scatter / len(objects))
    members = [objects[groups == group] for group in np.unique(groups)]
    return common + [_believable(m.mean(axis=0) - common, scatter / len(m)) for m in members]


def _believable(mean: Array, variance: Array) -> Array:
    """Fade a `mean` (*shape, maps) out wherever its own `variance` could explain it."""
    sigmas = [1.2] * (mean.ndim - 1)
    signal, noise = gaussian(mean * mean, sigmas), gaussian(variance, sigmas)
    return mean * signal / (signal + 2 * noise + 1e-12)
