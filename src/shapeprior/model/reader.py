"""Weighing the evidence in the object's frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.appearance.evidence import Evidence
from shapeprior.appearance.pixels import PixelClassifier, training_pixels
from shapeprior.appearance.views import jittered
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.parallel import ordered_map
from shapeprior.model.lessons import Lesson

_VIEWS = {2: 400, 3: 60}
_PIXELS = 300_000


@dataclass(frozen=True, eq=False)
class Reader:
    """A pixel classifier, and `occupancy` (*frame, labels): how often each label lies there."""

    classifier: PixelClassifier
    occupancy: Array

    @classmethod
    def learn(cls, lessons: Sequence[Lesson], jobs: int | None) -> Reader:
        frame = lessons[0].frame
        total = sum(lesson.detail.on(lesson.frame).labels for lesson in lessons)
        occupancy = gaussian(np.asarray(total) / len(lessons), frame.spacing.min() / frame.spacing)
        views = max(len(lessons), min(_VIEWS[frame.ndim], 8 * len(lessons)))
        count = min(frame.size // 16, _PIXELS // views) + 1

        def draw(number: int) -> tuple[Array, Array]:
            rng = np.random.default_rng(number)
            lesson = lessons[number % len(lessons)]
            view = lesson.detail.on(jittered(lesson.frame, 0.05, rng)).relit(0.1, rng)
            if rng.random() < 0.8:
                view = view.with_cover(lessons[rng.integers(len(lessons))].detail, rng)
            return training_pixels(view, occupancy, count, rng, background=0.3)

        samples = ordered_map(draw, range(views), jobs)
        return cls(PixelClassifier.fit(samples, occupancy.shape[-1], epochs=8), occupancy)

    def read(self, values: Array, grid: Grid) -> Evidence:
        """Return the evidence in normalised `values` on the placed frame `grid`."""
        return self.classifier.predict(values, grid.spacing, self.occupancy)
