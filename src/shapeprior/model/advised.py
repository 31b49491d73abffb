"""Drills that carry the fused examples, which tell a patch of a volume what lies around it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from shapeprior.appearance.augmentation import random_bend, swollen
from shapeprior.appearance.fusion import Fusion
from shapeprior.appearance.views import View
from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import Progress, ordered_map
from shapeprior.model.drills import Drill, Drills
from shapeprior.model.lessons import Lesson

_MOST_SWOLLEN = 10
_SWOLLEN = 0.35  # share of the draws, for a lesson that has a swollen copy
_MISREGISTRATION = 0.05  # of the patch's sides, at most


class AdvisedDrills:
    """Each drill's advice is fused from the other examples, so it errs as in use."""

    def __init__(
        self,
        fusion: Fusion,
        lessons: Sequence[Lesson],
        patch: tuple[int, ...],
        mirrors: Sequence[int],
        jobs: int | None,
        progress: Progress,
    ) -> None:
        self._count = len(lessons)

        def advise(number: int) -> tuple[Lesson, View]:
            lesson = lessons[number % len(lessons)]
            if number >= len(lessons):
                plump = swollen(lesson.detail, np.random.default_rng(number), least=0.3)
                lesson = replace(lesson, detail=plump)
            view = lesson.detail.on(lesson.frame)
            fused = fusion.fuse(view.values, leave_out=[number % len(lessons)], vote=False)
            return lesson, replace(view, values=fused.advice)

        total, pairs = len(lessons) + min(len(lessons), _MOST_SWOLLEN), []
        for pair in ordered_map(advise, range(total), jobs):
            pairs.append(pair)
            progress("Warping the examples", len(pairs), total)
        extended, self._advice = zip(*pairs, strict=True)
        self._drills = Drills(extended, patch, mirrors)

    def draw(self, among: Array, rng: Generator) -> Drill:
        """Draw from the lessons `among`, and append the advice to the drill's values."""
        number = int(rng.choice(among))
        if number + self._count < len(self._advice) and rng.random() < _SWOLLEN:
            number += self._count
        drill = self._drills.draw(among, rng, number)
        view = drill.view
        error = random_bend(view.grid, _MISREGISTRATION * rng.random(), rng)
        advice = self._advice[number].values_on(view.grid, drill.bend + error)
        values = np.concatenate([view.values, advice], axis=-1)
        return replace(drill, view=replace(view, values=values))
