"""Locating the object in a whole image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.appearance.features import brightness, edge_strength
from shapeprior.appearance.intensity import Normalised
from shapeprior.appearance.pixels import PixelClassifier, training_pixels
from shapeprior.appearance.views import jittered
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import resample
from shapeprior.model.framing import Frame, Scene
from shapeprior.model.lessons import Lesson
from shapeprior.search.matching import Candidate, find_poses, softened
from shapeprior.search.templates import PoseRange, Templates

_TEMPLATE_POINTS = {2: 400, 3: 1500}
_CONTEXT = 1.35  # of the frame, because surroundings help to place a faint object


@dataclass(frozen=True, eq=False)
class Finder:
    """Matches templates against the object's chance, the brightness and the edges of a scene."""

    classifier: PixelClassifier
    templates: Templates
    poses: PoseRange

    @classmethod
    def learn(cls, lessons: Sequence[Lesson], frame: Frame) -> Finder:
        rng = np.random.default_rng(0)
        samples = []
        for lesson in lessons:
            for _ in range(4):
                view = lesson.scene.on(jittered(lesson.scene.grid, 0.08, rng)).relit(0.12, rng)
                if rng.random() < 0.5:
                    view = view.with_cover(lessons[rng.integers(len(lessons))].scene, rng)
                count = min(view.grid.size // 16, 20_000 // len(lessons) + 1)
                samples.append(training_pixels(view, None, count, rng, background=3.0))
        classifier = PixelClassifier.fit(samples, lessons[0].scene.labels.shape[-1], epochs=6)

        corners = frame.grid.corners * _CONTEXT
        volume = np.ptp(corners, axis=0).prod()
        grid = Grid.covering(
            corners, (volume / _TEMPLATE_POINTS[frame.grid.ndim]) ** (1 / frame.grid.ndim)
        )
        patterns, seen = [], []
        for lesson in lessons:
            scene, placed = lesson.scene, grid.moved(lesson.pose.matrix)
            chance = classifier.predict(scene.values, scene.grid.spacing).anything
            chance = (chance + scene.labels.sum(axis=-1)) / 2
            patterns.append(softened(_maps(chance, scene.values, scene.grid), scene.grid, placed))
            seen.append(resample(scene.seen, scene.grid, placed, fill=0))
        count = int(np.clip(len(lessons) // 8, 1, 6))
        templates = Templates.learn(grid, np.array(patterns), np.array(seen), count)
        poses = [Pose(s.pose.position, s.pose.scale / s.zoom, s.pose.rotation) for s in lessons]
        return cls(classifier, templates, PoseRange.around(poses))

    def find(
        self,
        image: Normalised,
        scene: Scene,
        count: int,
        allowed: PoseRange | None = None,
        chance: Array | None = None,
    ) -> list[Candidate]:
        """Return up to `count` distinct poses, the best first.

        `allowed` replaces `poses`, in which a scale of 1 is the examples' typical size. `chance`
        is a better map of the object's probability than the perceptron's, on
        `scene.grid(image.grid)`.
        """
        grid, templates = scene.grid(image.grid), self.templates
        values = image.on(grid)
        if chance is None:
            chance = self.classifier.predict(values, grid.spacing).anything
        else:
            importance = 0.1 * templates.importance + np.float32([0.9, 0, 0])
            templates = replace(templates, importance=importance)
        allowed = (allowed or self.poses).zoomed(scene.zoom(image.grid))
        return find_poses(_maps(chance, values, grid), grid, templates, allowed, count)


def _maps(chance: Array, values: Array, grid: Grid) -> Array:
    grey = brightness(values)
    return np.stack([chance, grey, edge_strength(grey, grid.spacing.min() / grid.spacing)], axis=-1)
