"""Classes by the mean that an image matches best after deformation."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import expit

from shapeprior.atlas.descriptors import upright
from shapeprior.atlas.kmeans import distance_fitter, guess, k_means
from shapeprior.atlas.placing import bulk
from shapeprior.atlas.samples import Loaded, Mapper
from shapeprior.atlas.warps import Family, Fitter
from shapeprior.grid.geometry import Array, Grid

DIRECTIONS = ("mean", "image")

_LEAST_DEFORMED = 4  # means for each image, or the square root of their number if that is more
_COUNTS, _FOLDS, _ROUNDS = (1, 2, 4, 8), 3, 2


@dataclass(frozen=True, eq=False)
class NearestMean:
    """`means` (m, *shape, channels) and their `labels`; `deformed` is one of `DIRECTIONS`."""

    means: Array
    labels: Array
    deformed: str

    @classmethod
    def fit(
        cls,
        images: Array,
        labels: Array,
        count: int | str,
        deformed: str,
        seed: int,
        mapper: Mapper,
    ) -> NearestMean:
        """Find `count` means a class, or with "auto" the number that cross-validates best."""
        images = np.stack([_standard(image) for image in images])
        learn = partial(cls._learned, deformed=deformed, seed=seed, mapper=mapper)
        if count != "auto":
            return learn(images, labels, int(count))
        folds = np.empty(len(labels), int)
        folds[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % _FOLDS

        def error(count: int) -> float:
            total = 0.0
            for fold in range(_FOLDS):
                tested = folds == fold
                model = learn(images[~tested], labels[~tested], count)
                score = partial(model._scores, labels.max() + 1)
                for scores, label in zip(
                    mapper(score, images[tested]), labels[tested], strict=True
                ):
                    # A soft count of mistakes, as a plain one is too coarse on few examples.
                    total += expit(10 * (np.delete(scores, label).max() - scores[label]))
            return total

        counts = [n for n in _COUNTS if n == 1 or 2 * n <= np.bincount(labels).max()]
        return learn(images, labels, min(counts, key=error) if len(counts) > 1 else 1)

    @classmethod
    def _learned(
        cls, images: Array, labels: Array, count: int, deformed: str, seed: int, mapper: Mapper
    ) -> NearestMean:
        grid, present = Grid.regular(images.shape[1:-1]), np.unique(labels)
        groups = [[Loaded.whole(image) for image in images[labels == label]] for label in present]
        starts = [(group, guess(group, grid, min(count, len(group)), seed)) for group in groups]
        means = list(mapper(partial(_class_means, distance_fitter(Family(grid))), starts))
        return cls(np.concatenate(means), np.repeat(present, list(map(len, means))), deformed)

    def scores(self, images: Array) -> Array:
        """Return minus the logarithm of the distance to each class's nearest mean: (n, classes)."""
        return np.array([self._scores(self.labels.max() + 1, _standard(image)) for image in images])

    def _scores(self, classes: int, image: Array) -> Array:
        """Deform only the means that are nearest as they lie; the others keep that distance."""
        distances = (
            ((self.means - image) ** 2).reshape(len(self.means), -1).mean(axis=1, dtype=float)
        )
        for index in np.argsort(distances)[: max(_LEAST_DEFORMED, round(len(distances) ** 0.5))]:
            mean, start = self.means[index], self._fitter.family.shifted()
            moving, fixed = (mean, image) if self.deformed == "mean" else (image, mean)
            distances[index] = self._fitter.fit(moving, Loaded.whole(fixed), start)[1]
        nearest = np.full(classes, distances.max())
        np.minimum.at(nearest, self.labels, distances)
        return -np.log(nearest + 1e-12)

    @cached_property
    def _fitter(self) -> Fitter:
        return distance_fitter(Family(Grid.regular(self.means.shape[1:-1])))


def _class_means(fitter: Fitter, start: tuple[list[Loaded], Array]) -> Array:
    return k_means(fitter, start[0], [start[1]], _ROUNDS).means


def _standard(image: Array) -> Array:
    low, spread = bulk(image.reshape(-1, 1))
    values = np.clip((image - low) / spread, -0.5, 1.5).astype(np.float32)
    return upright(values, Grid.regular(image.shape[:-1]))
