"""A scikit-learn classifier of curves, pictures and volumes, for few examples."""

import os
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from shapeprior.atlas.nearest import DIRECTIONS, NearestMean
from shapeprior.atlas.placing import name_of
from shapeprior.atlas.samples import Mapper, at_most
from shapeprior.atlas.voting import Votes
from shapeprior.files.options import ReadOptions
from shapeprior.files.reading import Source, as_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import ordered_map
from shapeprior.grid.sampling import downsample

_COMPARED = {1: 512, 2: 2500, 3: 14_000}  # samples
_SURVEYED = 15


@dataclass(frozen=True, eq=False)
class Frame:
    """The small grid on which images are compared."""

    grid: Grid
    channels: int
    unit: str

    @classmethod
    def typical(cls, sources: Any, reading: ReadOptions | None) -> Frame:
        """Return the field of view of median size, among a few of the `sources`."""
        some = np.unique(np.linspace(0, len(sources) - 1, _SURVEYED).astype(int))
        images = (as_image(sources[index], reading) for index in some)
        frames = [cls(at_most(i.grid, _COMPARED[i.ndim]), i.channels, i.unit) for i in images]
        frames.sort(key=lambda frame: frame.grid.volume)
        middle = frames[len(frames) // 2]
        return cls(middle.grid, max(frame.channels for frame in frames), middle.unit)

    def values_of(self, reading: ReadOptions | None, item: tuple[int, Source]) -> Array:
        """Centre an image: at its physical size if it has one, and otherwise scaled to fit."""
        image, grid, name = as_image(item[1], reading), self.grid, name_of(item[1], item[0])
        alike = image.channels == self.channels or {image.channels, self.channels} == {1, 3}
        if image.ndim != grid.ndim or not alike:
            raise InputError(
                f"{name} is {image.ndim}D with {image.channels} channel(s), but the examples are "
                f"{grid.ndim}D with {self.channels}. Give images of one kind."
            )
        ratios = image.spacing * image.shape / (grid.spacing * grid.shape)
        zoom = float(ratios.max()) if "px" in (image.unit, self.unit) else 1.0
        shift = image.grid.centre - zoom * grid.centre
        target = grid.moved(homogeneous(zoom * np.eye(grid.ndim), shift))
        values = image.as_float()
        values = values if target.matches(image.grid) else downsample(values, image.grid, target)
        if image.channels > self.channels:
            return values.mean(axis=-1, keepdims=True)
        return values.repeat(self.channels // image.channels, axis=-1)


class TemplateClassifier(ClassifierMixin, BaseEstimator):
    """Classifies images by their likeness to deformed templates.

    `X` is a list of paths, arrays or `Image`s of any sizes, or an array that stacks images on
    its first axis. The rows of a 2D array are curves, unless `image_shape` is given.

    Parameters
    ----------
    means
        None makes a template of every example and of random deformations of it, and weighs their
        votes. A number keeps that many mean images a class, and picks the one that matches best
        after deformation; "auto" chooses that number by cross-validation.
    deformed
        With `means`, whether the "mean" or the "image" is deformed to match the other.
    image_shape
        The shape to give each row of a 2D array.
    reading
        How to read files that are ambiguous.
    n_jobs
        Threads to use; all cores with -1. Results do not depend on it.
    random_state
        Seeds the random deformations and the first guess of sub-classes.

    Attributes
    ----------
    classes_
        The classes, in the order of the columns of `class_scores`.
    model_
        The templates. With `means`, `model_.means` are the mean images, and `model_.labels`
        their indices in `classes_`.
    """

    def __init__(
        self,
        means: int | str | None = None,
        *,
        deformed: str = "mean",
        image_shape: tuple[int, ...] | None = None,
        reading: ReadOptions | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.means = means
        self.deformed = deformed
        self.image_shape = image_shape
        self.reading = reading
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> TemplateClassifier:
        """Learn from the images `X` and their classes `y`."""
        whole = isinstance(self.means, int | np.integer) and self.means >= 1
        if not (whole or self.means in (None, "auto")):
            raise InputError(f"means={self.means!r} is not usable. Give 1 or more, or auto.")
        if self.deformed not in DIRECTIONS:
            raise InputError(f"deformed={self.deformed!r} is not known. Give mean or image.")
        sources, y = self._sources(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(range(len(sources)), y)
        with warnings.catch_warnings():  # one example a class is no sign of regression here
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("The examples are of one class. Give two classes or more.")
        self.frame_ = Frame.typical(sources, self.reading)
        images = self._framed(sources)
        seed = int(check_random_state(self.random_state).randint(2**31))
        self.model_: Votes | NearestMean = (
            Votes.fit(images, labels, np.random.default_rng(seed))
            if self.means is None
            else NearestMean.fit(images, labels, self.means, self.deformed, seed, self._mapper)
        )
        return self

    def class_scores(self, X: Any) -> Array:
        """Return each image's score for each class, (n, classes). The highest wins."""
        check_is_fitted(self)
        images = self._framed(self._sources(X, reset=False))
        batches = np.array_split(images, -(-len(images) // 64))
        return np.concatenate(list(self._mapper(self.model_.scores, batches)))

    def decision_function(self, X: Any) -> Array:
        """Return `class_scores`, or for two classes the second's lead over the first."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return each image's class."""
        best = self.class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        # Means are compared without their gain and offset, which is most of a row of two numbers.
        tags.classifier_tags.poor_score = self.means is not None
        return tags

    @property
    def _mapper(self) -> Mapper:
        if self.n_jobs in (None, 1):
            return map
        return partial(ordered_map, jobs=None if self.n_jobs == -1 else self.n_jobs)

    def _sources(self, X: Any, reset: bool) -> Any:
        if _holds_images(X):
            if not len(X):
                raise InputError("No image was given. Give one or more.")
            return X
        rows = validate_data(self, X, reset=reset, dtype=np.float32)
        if self.image_shape is None:
            return rows
        if np.prod(self.image_shape) != rows.shape[1]:
            raise InputError(
                f"Rows of {rows.shape[1]} values do not have image_shape={self.image_shape}. "
                "Correct the shape."
            )
        return rows.reshape(len(rows), *self.image_shape)

    def _framed(self, sources: Any) -> Array:
        frame = partial(self.frame_.values_of, self.reading)
        return np.stack(list(self._mapper(frame, enumerate(sources))))


def _holds_images(X: Any) -> bool:
    """Tell a collection of images from the table of numbers that scikit-learn checks."""
    if isinstance(X, np.ndarray) and X.ndim > 2:
        return True
    if not (isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 1)):
        return False
    if any(isinstance(item, str | os.PathLike | Image) for item in X):
        return True
    shapes = {np.shape(item) for item in X}
    return len(shapes) > 1 or any(len(shape) > 1 for shape in shapes)
