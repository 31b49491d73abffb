"""Weighing the evidence in the object's frame, without a network.

A first look labels each pixel from its filter responses, and notices covers. Where warped
examples do better on held-out examples, their labels are fused and then corrected.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from shapeprior.appearance.augmentation import composed, object_colour, repainted, swollen
from shapeprior.appearance.evidence import Evidence
from shapeprior.appearance.features import brightness
from shapeprior.appearance.fusion import Fused, Fusion
from shapeprior.appearance.pixels import PixelClassifier, training_pixels
from shapeprior.appearance.views import View, jittered
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.parallel import ordered_map
from shapeprior.grid.sampling import downsample, resample
from shapeprior.model.lessons import Lesson

_PIXELS = 300_000
_GLANCES = 400
_GLANCES_EACH = {2: 8, 3: 16}
_GLANCED_SAMPLES = 14_000_000
_FUSED_SAMPLES = 13_000_000  # in all the views that train the corrector
_MOST_FUSIONS = 48
_TRIALS = 5
_NEGLIGIBLE = 0.05  # an error in Dice that fusion's time would not repay


@dataclass(frozen=True, eq=False)
class Glance:
    """A pixel classifier, and `occupancy` (*shape, labels): how often each label lies there.

    That shape is the frame's, or for a volume half as fine.
    """

    classifier: PixelClassifier
    occupancy: Array

    @classmethod
    def learn(cls, lessons: Sequence[Lesson], shape: tuple[int, ...], jobs: int | None) -> Glance:
        """Learn in the frame resized to `shape`."""
        frame = lessons[0].frame.resized(shape)
        details = [_coarser(lesson, shape) for lesson in lessons]
        total = sum(
            d.on(lesson.frame.resized(shape)).labels
            for d, lesson in zip(details, lessons, strict=True)
        )
        occupancy = gaussian(np.asarray(total) / len(lessons), frame.spacing.min() / frame.spacing)
        wanted = min(_GLANCES, _GLANCES_EACH[frame.ndim] * len(lessons))
        views = max(len(lessons), min(wanted, _GLANCED_SAMPLES // frame.size))
        count = min(lessons[0].frame.size // 16, _PIXELS // views) + 1

        def draw(number: int) -> tuple[Array, Array]:
            rng, n = np.random.default_rng(number), number % len(lessons)
            view = _as_found(details[n], lessons[n].frame.resized(shape), rng)
            if frame.ndim == 3 and rng.random() < 0.4:
                view = swollen(view, rng)
            if frame.ndim == 2 and view.values.shape[-1] == 3 and rng.random() < 0.3:
                # An object of an unfamiliar colour must not pass for a cover.
                own, other = (object_colour(details[k]) for k in (n, rng.integers(len(details))))
                view = composed(view, repainted(view, own, other, rng), view.values)
            if rng.random() < 0.8:
                view = view.with_cover(details[rng.integers(len(details))], rng)
            return training_pixels(view, occupancy, count, rng, background=0.3)

        samples = ordered_map(draw, range(views), jobs)
        return cls(PixelClassifier.fit(samples, occupancy.shape[-1], epochs=8), occupancy)

    def read(self, values: Array, grid: Grid) -> Evidence:
        if self.occupancy.shape[:-1] == grid.shape:
            return self.classifier.predict(values, grid.spacing, self.occupancy)
        coarse = grid.resized(self.occupancy.shape[:-1])
        evidence = self.read(downsample(values, grid, coarse), coarse)
        return Evidence(*(resample(a, coarse, grid) for a in (evidence.labels, evidence.covered)))


@dataclass(frozen=True, eq=False)
class Reader:
    """The first `glance`, and where it helps, the `fusion` of examples and its `corrector`."""

    glance: Glance
    fusion: Fusion | None = None
    corrector: PixelClassifier | None = None

    @classmethod
    def learn(cls, everyone: Sequence[Lesson], held_out: Sequence[int], jobs: int | None) -> Reader:
        """The lessons `held_out` join the fusion, but teach no classifier."""
        numbers = [n for n in range(len(everyone)) if n not in held_out]
        lessons, frame = [everyone[n] for n in numbers], everyone[0].frame
        glance = Glance.learn(lessons, _glance_shape(frame), jobs)
        fusion = _helpful_fusion(everyone, held_out, glance, jobs)
        if fusion is None:
            whole = glance.occupancy.shape[:-1] == frame.shape
            return cls(glance if whole else Glance.learn(lessons, frame.shape, jobs))
        views = max(min(_FUSED_SAMPLES // frame.size, _MOST_FUSIONS, 4 * len(lessons)), 8)
        count = min(frame.size // 16, _PIXELS // views) + 1

        def draw(number: int) -> tuple[Array, Array]:
            rng, n = np.random.default_rng([1, number]), number % len(lessons)
            view = _as_found(lessons[n].detail, lessons[n].frame, rng)
            if rng.random() < 0.5:
                view = view.with_cover(lessons[int(rng.integers(len(lessons)))].detail, rng)
            first = glance.read(view.values, view.grid)
            fused = fusion.fuse(view.values, first.distrust(view.grid), leave_out=[numbers[n]])
            hints = _hints(first, fused, view.grid)
            view = replace(view, values=fused.values)
            return training_pixels(view, fused.labels, count, rng, 0.3, hints)

        samples = ordered_map(draw, range(views), jobs)
        return cls(glance, fusion, PixelClassifier.fit(samples, glance.occupancy.shape[-1], 8))

    def without(self, held_out: Sequence[int]) -> Reader:
        """Return the reader as if it had never seen some of the lessons that were held out."""
        return replace(self, fusion=self.fusion and self.fusion.without(held_out))

    def read(self, values: Array, grid: Grid) -> tuple[Evidence, Array]:
        """Return the evidence in normalised `values` on the placed frame `grid`.

        The second result is the fusion's advice to a network, with no channels if there is none.
        """
        first = self.glance.read(values, grid)
        if self.fusion is None or self.corrector is None:
            return first, values[..., :0]
        fused = self.fusion.fuse(values, first.distrust(grid))
        hints = _hints(first, fused, grid)
        corrected = self.corrector.predict(fused.values, grid.spacing, fused.labels, hints)
        # The two err in different places, so their mean is better than either.
        return Evidence((corrected.labels + fused.labels) / 2, corrected.covered), fused.advice


def _glance_shape(frame: Grid) -> tuple[int, ...]:
    """Halve a volume's fine axes: that affords many more covers to learn from, seen more widely."""
    halved = (frame.spacing < 2 * frame.spacing.min()) & (frame.ndim == 3)
    return tuple(
        int(n) for n in np.where(halved, np.maximum(np.array(frame.shape) // 2, 1), frame.shape)
    )


def _coarser(lesson: Lesson, shape: tuple[int, ...]) -> View:
    """Return the lesson's detail about as fine as a frame of `shape`."""
    view = lesson.detail
    if shape == lesson.frame.shape:
        return view
    counts = np.ceil(np.multiply(view.grid.shape, shape) / lesson.frame.shape)
    grid = view.grid.resized(tuple(int(n) for n in counts))
    values, labels, seen = (
        downsample(a, view.grid, grid) for a in (view.values, view.labels, view.seen)
    )
    return View(grid, values, labels, seen, np.zeros_like(seen), view.size)


def _as_found(detail: View, frame: Grid, rng: Generator) -> View:
    return detail.on(jittered(frame, 0.05, rng)).relit(0.1, rng)


def _helpful_fusion(
    lessons: Sequence[Lesson], held_out: Sequence[int], glance: Glance, jobs: int | None
) -> Fusion | None:
    """Return the fusion of all lessons, unless the glance alone labels the `held_out` better."""
    if not held_out:
        return None
    views = [lesson.detail.on(lesson.frame) for lesson in lessons]

    def error(label: Callable[[View], Array]) -> float:
        dices = ordered_map(
            lambda n: view_dice(label(views[n]), views[n]), held_out[:_TRIALS], jobs
        )
        return 1 - float(np.mean(list(dices)))

    alone = error(lambda view: glance.read(view.values, view.grid).labels)
    if alone < _NEGLIGIBLE:
        return None
    fusion = Fusion.learn(views, jobs)
    if len(fusion.members - set(held_out)) < 2:
        return None
    if views[0].grid.ndim == 3:  # anatomy keeps its layout, and few volumes are held out to judge
        return fusion
    fused = error(lambda view: fusion.fuse(view.values, leave_out=held_out).labels)
    return fusion if fused < alone else None


def view_dice(chances: Array, view: View) -> float:
    """Return the mean overlap of the labels; one that is absent from both counts as perfect."""
    found, truth = ((a > 0.5).reshape(view.grid.size, -1) for a in (chances, view.labels))
    both, either = (found & truth).sum(axis=0), found.sum(axis=0) + truth.sum(axis=0)
    return float(np.mean((2 * both + 1e-9) / (either + 1e-9)))


def _hints(first: Evidence, fused: Fused, grid: Grid) -> list[Array]:
    """Return what the glance saw, the unweighted vote, and how the image differs from the mean."""
    steps = grid.spacing.min() / grid.spacing
    difference = brightness(fused.values - fused.expected)
    return [
        first.covered,
        gaussian(first.covered, 3 * steps),
        *np.moveaxis(first.labels, -1, 0),
        *np.moveaxis(fused.shapes, -1, 0),
        difference,
        gaussian(np.abs(difference), 2 * steps),
    ]
