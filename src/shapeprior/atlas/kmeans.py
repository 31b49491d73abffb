"""K-means of small images under the distance after deformation."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from shapeprior.atlas.samples import Loaded, Mapper, Sample, Samples, Subset, at_most, each
from shapeprior.atlas.shrinkage import noise_variance
from shapeprior.atlas.update import Aligned, carried_back
from shapeprior.atlas.warps import Family, Fitter, Match, Warp, centred
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import downsample

_PENALTY = 0.08
_STEPS = 6
_GUESS_SAMPLES = 256
_MOST_CLUSTERS, _MOST_TESTED = 10, 60
_LEAST_GAIN = 0.15  # in the logarithm of the held-out distance, for each further cluster


def distance_fitter(family: Family) -> Fitter:
    """Return the fit whose cost, the squared residual plus the roughness, is the distance."""
    levels = tuple((factor, _STEPS) for factor in family.factors()[-2:])
    levels = levels if family.grid.size > 1000 or family.grid.ndim == 1 else levels[-1:]
    return Fitter(family, (), levels, _PENALTY) if family.bends else Fitter(family, levels)


@dataclass(frozen=True, eq=False)
class Clustering:
    """Each cluster's mean (clusters, *shape, channels), and each image's cluster and distance."""

    means: Array
    labels: Array
    distances: Array


def k_means(
    fitter: Fitter, samples: Samples, guesses: Sequence[Array], rounds: int, mapper: Mapper = map
) -> Clustering:
    """Alternate between the clusters' means and each image's nearest mean.

    Each of the `guesses` of labels gets one round, and the best of them the others.
    """
    unbent = [fitter.family.shifted()] * len(samples)
    starts = (_means(fitter.family, samples, labels, unbent) for labels in guesses)
    trials = (_round(fitter, samples, means, mapper) for means in starts)
    clustering = min(trials, key=lambda trial: trial.distances.sum())
    for _ in range(rounds - 1):
        clustering = _round(fitter, samples, clustering.means, mapper)
    return clustering


def _round(fitter: Fitter, samples: Samples, means: Array, mapper: Mapper) -> Clustering:
    fits = list(mapper(partial(_nearest, fitter, means), each(samples)))
    labels, distances = np.array([fit[0] for fit in fits]), np.array([fit[1] for fit in fits])
    warps = [fit[2] for fit in fits]
    for empty in np.setdiff1d(range(len(means)), labels):
        worst = int(np.where(np.bincount(labels)[labels] > 1, distances, -1).argmax())
        labels[worst], warps[worst] = empty, fitter.family.shifted()
    return Clustering(_means(fitter.family, samples, labels, warps), labels, distances)


def guess(samples: Samples, grid: Grid, count: int, seed: int) -> Array:
    """Return the labels of plain k-means on tiny copies; fewer than `count` if images repeat."""
    if count == 1:
        return np.zeros(len(samples), int)
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    tiny = at_most(grid, _GUESS_SAMPLES)
    rows = np.array([downsample(sample.values, grid, tiny).ravel() for sample in each(samples)])
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        labels = KMeans(count, n_init=5, random_state=seed).fit_predict(rows)
    return np.unique(labels, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Clusterer:
    """Clusters `samples` from two guesses: as they lie, and as `aligned` with their common mean."""

    fitter: Fitter
    samples: Samples
    aligned: Samples
    seed: int
    mapper: Mapper

    def cluster(self, count: int, among: Array | None = None, rounds: int = 3) -> Clustering:
        among = np.arange(len(self.samples)) if among is None else among
        grid, samples = self.fitter.family.grid, Subset(self.samples, among)
        first, second = (
            guess(Subset(views, among), grid, count, self.seed)
            for views in (self.samples, self.aligned)
        )
        same = len(set(zip(first, second, strict=True))) == first.max() + 1 == second.max() + 1
        guesses = [first] if same else [first, second]
        return k_means(self.fitter, samples, guesses, rounds, self.mapper)

    def cross_validated(self) -> tuple[int, tuple[float, ...]]:
        """Return the number of clusters, and the held-out distance for 1, 2... clusters.

        Means from half the images are tested on the others. The noise is no part of the gain.
        """
        order = np.random.default_rng(self.seed).permutation(len(self.samples))[:_MOST_TESTED]
        halves = order[::2], order[1::2]
        noise = float(np.median([noise_variance(self.samples[i].values) for i in order[:8]]))
        distances: list[float] = []
        best, lowest = 1, math.inf
        for count in range(1, min(_MOST_CLUSTERS, len(halves[1])) + 1):
            costs = []
            for learned, tested in halves, halves[::-1]:
                nearest = partial(_nearest, self.fitter, self.cluster(count, learned, 2).means)
                costs += [f[1] for f in self.mapper(nearest, each(Subset(self.samples, tested)))]
            distances.append(float(np.mean(costs)))
            score = math.log(max(distances[-1] - 0.8 * noise, 1e-5)) + _LEAST_GAIN * count
            if score < lowest:
                best, lowest = count, score
            if count >= best + 2:
                break
        return best, tuple(distances)


def onto_mean(fitter: Fitter, mean: Array, sample: Sample) -> Sample:
    """Return `sample` deformed to match `mean`."""
    warp = fitter.fit(mean, sample, fitter.family.shifted())[0]
    return moved(fitter.family, (sample, warp))


def moved(family: Family, pair: tuple[Sample, Warp]) -> Sample:
    values, weights = carried_back(family, pair)
    return Loaded(values, weights > 0)


def _nearest(fitter: Fitter, means: Array, sample: Sample) -> tuple[int, float, Warp]:
    fits = [fitter.fit(mean, sample, fitter.family.shifted()) for mean in means]
    best = int(np.argmin([cost for _, cost in fits]))
    return best, fits[best][1], fits[best][0]


def _means(family: Family, samples: Samples, labels: Array, warps: list[Warp]) -> Array:
    means = []
    for label in range(labels.max() + 1):
        indices = np.flatnonzero(labels == label).tolist()
        own = [match.warp for match in centred([Match(warps[index]) for index in indices])]
        aligned = Aligned(family, samples, list(zip(indices, own, strict=True)))
        means.append(aligned.average().values)
    return np.stack(means)
