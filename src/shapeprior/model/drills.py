"""Batches for the network: each example deformed, relit, pasted elsewhere and partly covered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from shapeprior.appearance import augmentation
from shapeprior.appearance.clutter import clutter
from shapeprior.appearance.network import network_inputs
from shapeprior.appearance.views import View, jittered
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.sampling import resample
from shapeprior.model.lessons import Lesson

_WAITING = 24
_HIDDEN_DISCOUNT = 0.7
# A volume's network soon learns its few examples by heart, so they vary more.
_JITTER, _BEND, _RELIGHT = {2: 0.1, 3: 0.125}, {2: 0.11, 3: 0.26}, {2: 0.15, 3: 0.25}
# How often a drill is a whole scene, shows no object, or is covered, pasted or repainted.
_SCENES, _EMPTY, _COVERED, _PASTED, _REPAINTED = 0.3, 0.08, 0.42, 0.5, 0.6
_NEIGHBOURS, _MISPLACED = 0.25, 0.2  # and has a cover behind it, or a frame that is far off


@dataclass(frozen=True, eq=False)
class Drill:
    """A `view` of the lesson `number`, from the index `start` of a `frame` or of a whole scene.

    It was read at its own samples displaced by `bend` (*shape, d).
    """

    number: int
    view: View
    frame: tuple[int, ...] | None
    start: Array
    bend: Array

    def arrays(self) -> tuple[Array, Array]:
        """Return the inputs and targets of one sample, as `Trainer.step` takes them."""
        view = self.view
        # Guessing too keenly at what a cover hides would teach a network to see objects in clutter.
        weight = view.seen * (1 - _HIDDEN_DISCOUNT * view.covered)
        targets = np.array([*np.moveaxis(view.labels, -1, 0), view.covered, weight])
        return network_inputs(view.values, view.seen, self.frame, self.start), targets


def batches(draw: Callable[[], Drill], size: int, rng: Generator) -> Iterator[tuple[Array, Array]]:
    """Yield stacked drills. Drawing costs nearly half as much as learning, so each comes twice."""
    waiting = [draw().arrays() for _ in range(_WAITING)]
    while True:
        samples = []
        for slot in rng.choice(_WAITING, size // 2, replace=False):
            fresh = draw().arrays()
            samples += [waiting[slot], fresh]
            waiting[slot] = fresh
        inputs, targets = zip(*samples, strict=True)
        yield np.array(inputs), np.array(targets)


class Drills:
    """Draws drills of shape `patch`, or whole without one, mirrored along the axes `mirrors`."""

    def __init__(
        self, lessons: Sequence[Lesson], patch: tuple[int, ...] | None, mirrors: Sequence[int]
    ) -> None:
        self._lessons, self._patch, self._mirrors = lessons, patch, mirrors
        self._is_flat = lessons[0].frame.ndim == 2
        # Objects in photos turn up in front of anything; in a scan the surroundings are a clue.
        self._is_photo = self._is_flat and lessons[0].detail.values.shape[-1] == 3
        rng = np.random.default_rng(0)
        self._landmarks = [_landmarks(lesson.detail, rng) for lesson in lessons]
        if self._is_photo:
            self._colours = np.array([augmentation.object_colour(s.detail) for s in lessons])
            self._backdrops = [
                [augmentation.without_object(view, rng) for view in (lesson.detail, lesson.scene)]
                for lesson in lessons
            ]

    def draw(self, among: Array, rng: Generator, number: int | None = None) -> Drill:
        """Draw from the lesson `number`, or any of `among`, which also lend their pixels."""
        chosen, other, third = rng.choice(among, 3)
        number = int(chosen) if number is None else number
        lesson, lender = self._lessons[number], self._lessons[other]
        whole = self._is_flat and rng.random() < _SCENES
        source, grid = (lesson.scene, lesson.scene.grid) if whole else (lesson.detail, lesson.frame)
        is_far_off = self._is_flat and (whole or rng.random() < _MISPLACED)
        grid = jittered(grid, _JITTER[grid.ndim] * (2.2 if is_far_off else 1), rng)
        if self._is_flat and not whole and rng.random() < _EMPTY:
            grid = _elsewhere(grid, source.grid, rng)
        grid = mirrored(grid, self._mirrors, rng)
        patch, start = cut(grid, self._patch or grid.shape, self._landmarks[number], rng)
        bend = augmentation.random_bend(patch, _BEND[grid.ndim] * rng.random(), rng)
        view = source.on(patch, bend)
        # A backbone knows what things look like, and would be misled by too much make-believe.
        if self._is_photo and (self._patch or rng.random() < 0.4):
            view = self._restaged(view, number, self._backdrops[other][whole], third, rng)
        lent = lender.scene if whole else lender.detail
        if self._is_photo and rng.random() < _NEIGHBOURS:
            view = view.with_neighbour(lent, rng)
        if rng.random() < _COVERED:
            view = view.with_cover(lent, rng)
        view = augmentation.redeveloped(view.relit(_RELIGHT[grid.ndim], rng), rng)
        return Drill(number, view, None if whole else grid.shape, start, bend)

    def _restaged(self, view: View, own: int, backdrop: Array, other: int, rng: Generator) -> View:
        """Give a photo another example's colours or `backdrop`, so that colour alone misleads."""
        front = back = view.values
        if rng.random() < _REPAINTED:
            front = augmentation.repainted(view, self._colours[own], self._colours[other], rng)
        if rng.random() < _PASTED:
            if rng.random() < 0.3:
                backdrop = clutter(3, rng)
            source, shape = Grid.regular(backdrop.shape[:-1]), view.grid.shape
            step = min(rng.uniform(0.5, 1.6), *(np.array(source.shape) / shape))
            grid = _elsewhere(Grid.regular(shape, step), source, rng)
            if rng.random() < 0.6:
                grid = _flipped(grid, int(rng.integers(2)))
            back = resample(backdrop, source, grid)
            if rng.random() < 0.5:
                back = augmentation.retinted(back, rng.uniform(-np.pi, np.pi), rng.uniform(0, 1.5))
            if rng.random() < 0.35:
                back += self._colours[other] - back[tuple(rng.integers(shape))]
        view = augmentation.composed(view, front, back)
        tinted = augmentation.retinted(view.values, rng.normal(0, 0.2), rng.uniform(0.3, 1.4))
        return replace(view, values=tinted)


def cut(
    grid: Grid, shape: tuple[int, ...], landmarks: Array | None, rng: Generator
) -> tuple[Grid, Array]:
    """Return a random patch of `grid` and its first index; in a large grid, often on a landmark."""
    patch = np.array(shape)
    spare = grid.shape - patch
    if landmarks is not None and grid.size > 2.5 * patch.prod() and rng.random() < 0.6:
        start = grid.to_index(rng.choice(landmarks)) - patch * rng.uniform(0.2, 0.8, grid.ndim)
    else:  # corners are drawn as often as the middle, by letting the draw overshoot
        start = rng.uniform(-0.15, 1.15, grid.ndim) * spare
    start = np.round(np.clip(start, np.minimum(spare, 0), np.maximum(spare, 0)))
    return Grid(shape, grid.affine @ homogeneous(np.eye(grid.ndim), start)), start


def _landmarks(view: View, rng: Generator) -> Array:
    """Return physical points (n, d) of the object, equally many on each label."""
    shares = [share for share in np.moveaxis(view.labels, -1, 0) if share.any()]
    spots = [rng.choice(np.argwhere(share >= share.max() / 2), 200) for share in shares]
    return view.grid.to_physical(np.concatenate(spots))


def mirrored(grid: Grid, axes: Sequence[int], rng: Generator) -> Grid:
    """Flip `grid` along each of `axes`, half of the time."""
    for axis in axes:
        if rng.random() < 0.5:
            grid = _flipped(grid, axis)
    return grid


def _flipped(grid: Grid, axis: int) -> Grid:
    flipped = np.arange(grid.ndim) == axis
    flip = homogeneous(np.diag(1 - 2 * flipped), flipped * (grid.shape[axis] - 1))
    return Grid(grid.shape, grid.affine @ flip)


def _elsewhere(grid: Grid, within: Grid, rng: Generator) -> Grid:
    room = np.maximum(within.shape - grid.shape * grid.spacing / within.spacing, 0)
    index = (np.array(within.shape) - 1) / 2 + room * rng.uniform(-0.5, 0.5, grid.ndim)
    return grid.moved(homogeneous(np.eye(grid.ndim), within.to_physical(index) - grid.centre))
