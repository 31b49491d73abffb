"""Locating the object in a whole image."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapeprior.appearance.intensity import Normalised
from shapeprior.grid.geometry import Array, Grid, transform_points
from shapeprior.model.framing import Frame, Scene
from shapeprior.model.lessons import Lesson
from shapeprior.search.habits import Habits
from shapeprior.search.maps import describe, pooled, window
from shapeprior.search.matching import find_poses
from shapeprior.search.refining import Candidate, polish
from shapeprior.search.templates import Details, PoseRange, Templates, group_shapes

_TEMPLATE_CELLS = {2: 400, 3: 1500}
_FINER = {2: 3, 3: 2}  # details to a cell's side
_CONTEXT = 1.2  # of the frame, because surroundings help to place a faint object
_BACKGROUNDS = 300  # windows from which the look of any scene is learned
_GROUP = 16  # examples to a template
_MOST_TEMPLATES = 6
_TRUST = 0.7  # share of the score that a given map of the object's chance has


@dataclass(frozen=True, eq=False)
class Finder:
    """Matches templates against the colours and edges of a scene, at every position and pose.

    Attributes
    ----------
    templates, silhouettes
        Filters for the image's maps, and for a map of the object's chance.
    details
        What sharpens a pose, if the object is rigid.
    poses
        The range that is searched; a scale of 1 is the examples' typical size.
    extremes
        For each template, its examples' outermost points (examples, directions, d).
    one_size
        The examples' images are equally large, so another size may be a zoom or a wider view.
    """

    templates: Templates
    silhouettes: Templates
    details: Details | None
    poses: PoseRange
    habits: Habits
    extremes: tuple[Array, ...]
    one_size: bool

    @classmethod
    def learn(cls, lessons: Sequence[Lesson], frame: Frame) -> Finder:
        corners, ndim = frame.grid.corners * _CONTEXT, frame.grid.ndim
        cell = (np.ptp(corners, axis=0).prod() / _TEMPLATE_CELLS[ndim]) ** (1 / ndim)
        grid = Grid.covering(corners, cell)
        fine = grid.resized(tuple(_FINER[ndim] * n for n in grid.shape))
        objects, background, sharp = _windows(lessons, grid, fine)
        groups = group_shapes(objects[..., 0], min(len(lessons) // _GROUP, _MOST_TEMPLATES))
        poses = [replace(s.pose, scale=s.pose.scale / s.zoom) for s in lessons]
        extremes = np.array([_extremes(lesson) for lesson in lessons])
        return cls(
            Templates.learn(grid, objects[..., 1:], groups, background[..., 1:], ridge=0.6),
            Templates.learn(grid, objects[..., :1], groups, background[..., :1], ridge=3.0),
            Details.learn(fine, sharp),
            PoseRange.around(poses),
            Habits.learn(poses, [lesson.scene.grid for lesson in lessons]),
            tuple(extremes[groups == group] for group in np.unique(groups)),
            bool(np.ptp(np.log([lesson.zoom for lesson in lessons])) < 0.1),
        )

    def find(
        self,
        image: Normalised,
        scene: Scene,
        count: int,
        allowed: PoseRange | None = None,
        chance: Array | None = None,
        anywhere: bool = False,
    ) -> list[Candidate]:
        """Return up to `count` distinct poses, the best first.

        `allowed` replaces `poses`. `chance` is a map of the object's probability on
        `scene.grid(image.grid)`, and outweighs the image. Unless the object may be `anywhere`, the
        examples' places rank higher, but a score says only how well the image matches.
        """
        grid, zoom = scene.grid(image.grid), scene.zoom(image.grid)
        maps = describe(image.on(grid), grid)
        searched, templates, power = maps, self.templates, grid.ndim / 4
        if chance is not None:
            searched, templates, power = _with_chance(chance, maps), self._trusting, grid.ndim / 2
        allowed = allowed or self.poses
        usual_sizes = np.array_equal(allowed.scales, self.poses.scales)
        allowed = replace(allowed, scales=allowed.scales * zoom)
        place, size = self.habits.of_place(grid), self.habits.of_size(zoom)
        noise, typical = templates.noise, math.log(zoom)

        def penalty(positions: Array) -> Array:
            return (0 if anywhere else noise) * place(positions)

        def judge(sums: Array, positions: Array, log_scales: Array) -> Array:
            # A small window packs more into each cell, and matches by accident more often.
            larger = log_scales - typical
            nats = (size(log_scales) if usual_sizes else 0) - larger
            return sums * np.exp(power * larger) - noise * nats - penalty(positions)

        found = [
            replace(c, score=c.score + float(penalty(c.pose.position[None])[0]))
            for c in find_poses(searched, grid, templates, allowed, count, judge)
        ]
        if self.details is None or chance is not None:
            return found
        first = found[0].score
        return [
            polish(maps, grid, self.details, c, allowed) if c.score >= first / 2 else c
            for c in found
        ]

    def box(self, candidate: Candidate, image: Grid) -> tuple[slice, ...]:
        """Return the slices of an array on `image` that the object should fill."""
        to_index = np.linalg.solve(image.affine, candidate.pose.matrix)
        points = transform_points(to_index, self.extremes[candidate.template])
        low, high = np.rint(np.median([points.min(axis=1), points.max(axis=1)], axis=1))
        last = np.array(image.shape) - 1
        sides = zip(np.clip(low, 0, last), np.clip(high, 0, last), strict=True)
        return tuple(slice(int(a), int(b) + 1) for a, b in sides)

    @cached_property
    def _trusting(self) -> Templates:
        return self.silhouettes.joined(self.templates, _TRUST)


def _with_chance(chance: Array, maps: Array) -> Array:
    return np.concatenate([(chance - chance.mean())[..., None], maps], axis=-1, dtype=np.float32)


def _windows(lessons: Sequence[Lesson], grid: Grid, fine: Grid) -> tuple[Array, Array, Array]:
    """Return pooled maps on `grid`, the mask first, at each example's pose and at random ones.

    The third result is the image's unblurred maps on `fine`, at each example's pose.
    """
    rng = np.random.default_rng(0)
    objects, background, sharp = [], [], []
    for lesson in lessons:
        view, pose = lesson.scene, lesson.pose
        maps = _with_chance(view.labels.sum(axis=-1), describe(view.values, view.grid))
        level = pooled(maps, view.grid, grid.spacing[0] * pose.scale)
        objects.append(window(*level, grid, pose))
        sharp.append(window(maps, view.grid, fine, pose)[..., 1:])
        for _ in range(math.ceil(_BACKGROUNDS / len(lessons))):
            position = view.grid.to_physical(rng.uniform(0.15, 0.85, grid.ndim) * view.grid.shape)
            rotation = lessons[int(rng.integers(len(lessons)))].pose.rotation
            anywhere = replace(pose, position=position, rotation=rotation)
            background.append(window(*level, grid, anywhere))
    return np.array(objects), np.array(background), np.array(sharp)


def _extremes(lesson: Lesson) -> Array:
    """Return the object's furthest point in each of many directions, in its frame."""
    grid, shares = lesson.scene.grid, lesson.scene.labels.sum(axis=-1)
    into_frame = lesson.pose.inverse().matrix @ grid.affine
    points = transform_points(into_frame, np.argwhere(shares >= 0.2 * shares.max()))
    steps = range(-2, 3) if grid.ndim == 2 else range(-1, 2)
    directions = np.array(list(itertools.product(steps, repeat=grid.ndim)))
    return points[(points @ directions.T).argmax(axis=0)].astype(np.float32)
