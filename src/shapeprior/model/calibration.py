"""Choosing the weights, and learning what to expect, on examples that were held out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shapeprior.appearance.augmentation import without_object
from shapeprior.appearance.intensity import Normalised
from shapeprior.appearance.views import View
from shapeprior.files.conventions import labels_in
from shapeprior.files.examples import Example
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import Progress, ordered_map
from shapeprior.model.expectation import expected_dice
from shapeprior.model.lessons import Lesson
from shapeprior.model.looks import Looks, Sighting
from shapeprior.model.outlining import Weights, outline_labels, paint
from shapeprior.model.shapes import LabelShape
from shapeprior.shape.metrics import dice
from shapeprior.shape.prior import RIGID

_MOST_HELD_OUT, _MOST_FOR_GOOD = {2: 10, 3: 4}, {2: 6, 3: 3}
_CHOICES: dict[int, dict[str, tuple[float, ...]]] = {
    2: {"palette": (0.0,), "under_cover": (1.0,), "in_view": (Weights.in_view, 1.5)},
    3: {"networks": (0.15, 0.8), "under_cover": (1.0,)},
}
_WORTHWHILE = 0.0015  # Dice
_SURELY_ABSENT, _SURELY_THERE = 0.3, 0.75  # a sighting's scores


@dataclass(frozen=True, eq=False)
class Calibration:
    """What the held-out examples showed.

    Attributes
    ----------
    expected_dice
        Their mean Dice, had they been as hard as all examples; None if none could be held out.
    error_ratio
        Their true error over the error that the evidence owned up to.
    least_score
        The score below which a sighting counts as "not found".
    """

    weights: Weights = field(default_factory=Weights)
    expected_dice: float | None = None
    error_ratio: float = 1.5
    least_score: float = _SURELY_ABSENT

    def confidence(self, agreement: float) -> float:
        """Return the Dice to expect of an outline, given its uncalibrated confidence."""
        return float(max(agreement, 0) ** self.error_ratio)

    def is_doubtful(self, confidence: float) -> bool:
        """Say whether clearly more error is expected than the held-out examples had."""
        return confidence < 1 - 1.3 * (1 - (self.expected_dice or 1)) - 0.005


@dataclass(frozen=True, eq=False)
class Fold:
    """`looks` and `shapes` learned without the examples `held_out`."""

    held_out: Array
    looks: Looks
    shapes: tuple[LabelShape, ...]


@dataclass(frozen=True, eq=False)
class _Trial:
    sighting: Sighting
    truth: Image

    def scores(self, shapes: Sequence[LabelShape], weights: Weights) -> tuple[float, float]:
        """Return the true Dice, and the agreement with the evidence, averaged over the labels."""
        found = outline_labels(self.sighting.weighed(weights), self.sighting.grid, shapes, weights)
        mask, truth = paint(found, self.truth.grid), self.truth.array
        values = [value for value in found if (truth == value).any()]
        overlaps = [dice(mask == value, truth == value) for value in values]
        return float(np.mean(overlaps)), float(np.mean([found[v].confidence for v in values]))


def hold_out(examples: Sequence[Example], subjects: Sequence[str | None], briefly: bool) -> Array:
    """Return the numbers of some examples to test on, in whole subjects.

    They are more if held out only `briefly`, and none if the rest would be too few or would lack
    a label.
    """
    keys = [f"subject {s}" if s else f"example {n}" for n, s in enumerate(subjects)]
    groups = [np.flatnonzero(np.array(keys) == key) for key in dict.fromkeys(keys)]
    waiting = [groups[n] for n in np.random.default_rng(0).permutation(len(groups))]
    labels = [labels_in(example.mask) for example in examples]
    part, most = (3, _MOST_HELD_OUT) if briefly else (5, _MOST_FOR_GOOD)
    wanted = min(max(len(examples) // part, 1), most[examples[0].mask.ndim])
    fold: list[int] = []
    while waiting and len(fold) < wanted:
        larger = fold + waiting.pop().tolist()
        rest = [own for n, own in enumerate(labels) if n not in larger]
        if len(rest) >= max(2, len(labels) / 2) and set().union(*rest) == set().union(*labels):
            fold = larger
    return np.array(fold, int)


def calibrate(
    finished: Looks,
    fold: Fold,
    examples: Sequence[Example],
    lessons: Sequence[Lesson],
    jobs: int | None,
    progress: Progress,
) -> Calibration:
    """Segment the held-out examples as they are, partly covered, with no object, and noise."""
    ndim = examples[0].mask.ndim
    cases, choices = fold.held_out[: _MOST_HELD_OUT[ndim]].tolist(), _CHOICES[ndim]
    if not cases:
        return Calibration()

    def examine(number: int) -> tuple[_Trial, _Trial, float]:
        looks, lesson, example = fold.looks, lessons[number], examples[number]
        rng, pieces = np.random.default_rng(number), sum(shape.pieces for shape in fold.shapes)
        assert example.image is not None
        clean = looks.sight(example.image, pieces)
        covered = lesson.detail.with_cover(lessons[number - 1].detail, rng)
        damaged = looks.follow(_as_image(covered), lesson.pose, pieces)
        absent = 0.0
        if ndim == 2:  # in a scan, the surroundings would still place the object
            emptied = _without_object(looks, example.image, lesson, rng)
            absent = looks.sightings(emptied, pieces)[0].score
            if number in cases[:3]:
                grain = rng.standard_normal(lesson.scene.values.shape, np.float32)
                noise = _as_image(replace(lesson.scene, values=grain))
                absent = max(absent, looks.sightings(noise, pieces)[0].score)
        return _Trial(clean, example.mask), _Trial(damaged, example.mask), absent

    stage, total = "Calibrating", 2 + sum(map(len, choices.values()))
    progress(stage, 0, total)
    clean, damaged, absent = zip(*ordered_map(examine, cases, jobs), strict=True)
    trials, tried = clean + damaged, []

    def scores(weights: Weights) -> Array:
        tried.append(weights)
        progress(stage, len(tried), total)
        return np.array(list(ordered_map(lambda t: t.scores(fold.shapes, weights), trials, jobs)))

    weights = _usual_weights(finished, fold.shapes)
    best = scores(weights)
    for name, values in choices.items():
        for value in values:
            if value == getattr(weights, name):
                continue
            other = replace(weights, **{name: value})
            result = scores(other)
            gains = (result - best)[:, 0]
            chance = max(_WORTHWHILE, 1.5 * gains.std(ddof=1) / np.sqrt(len(gains)))
            if gains.mean() > chance and gains[: len(clean)].mean() > -_WORTHWHILE:
                weights, best = other, result
    progress(stage, total, total)
    errors = -np.log(np.maximum(best, 0.3)).mean(axis=0)
    dices = best[: len(clean), 0]
    # A rare sighting of the wrong thing is no guide to how the object scores.
    found = [t.sighting.score for t, d in zip(clean, dices, strict=True) if d > dices.mean() - 0.5]
    return Calibration(
        weights,
        expected_dice(dices, cases, finished, lessons, jobs),
        float(np.clip(errors[0] / max(errors[1], 1e-6), 0.3, 5)),
        _least_score(found, absent, float(dices.mean())),
    )


def _usual_weights(looks: Looks, shapes: Sequence[LabelShape]) -> Weights:
    if looks.frame.grid.ndim == 3:  # guesses at a thin hidden part disagree, and their mean shrinks
        return Weights(growth=0.5)
    # A backbone knows a part of another colour for the object's own, and the palette does not.
    weights = Weights() if looks.probe is None else Weights(palette=1.0)
    is_rigid = all(shape.prior.variation < RIGID for shape in shapes)
    return replace(weights, in_view=3.0) if is_rigid else weights


def _least_score(present: Sequence[float], absent: Sequence[float], accuracy: float) -> float:
    """Stay well below every real sighting: a missed object costs more than a doubtful outline."""
    usual = float(np.quantile(present, 0.25))
    # Few trials show no hard case, and a model that errs more has fainter sightings.
    ceiling = _SURELY_THERE - 0.04 * max(6 - len(present), 0) - 1.5 * max(0.96 - accuracy, 0)
    highest = min(usual - max(0.1, 1 - usual), min(present) - 0.05, ceiling)
    # Other backgrounds than the few that were tried may score well above them.
    wanted = max(max(absent) + 0.05, (max(absent) + usual) / 2, 0.6 * usual)
    return max(min(wanted, highest), _SURELY_ABSENT)


def _without_object(
    looks: Looks, image: Image, lesson: Lesson, rng: np.random.Generator
) -> Normalised:
    """Return a whole picture with its object painted over, twice as fine as its scene."""
    grid = lesson.scene.grid.resized(tuple(2 * n for n in lesson.scene.grid.shape))
    view = replace(lesson.scene.on(grid), values=looks.normalised(image).on(grid))
    return _as_image(replace(view, values=without_object(view, rng)))


def _as_image(view: View) -> Normalised:
    return Normalised(view.values, view.grid, np.zeros(1, np.float32), np.ones(1, np.float32))
