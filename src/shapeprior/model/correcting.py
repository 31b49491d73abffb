"""Correcting a result with strokes that say "inside" and "outside"."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import resample
from shapeprior.model.outlining import Watcher, outline_labels, paint
from shapeprior.model.result import NOT_FOUND, Instance, LabelResult, Result
from shapeprior.model.settling import Settling
from shapeprior.model.shapes import LabelShape, pieces_of
from shapeprior.shape.alignment import moments

if TYPE_CHECKING:
    from shapeprior.model.model import Model

_STRAY = 0.5  # radii from every outline, beyond which a stroke may mean another object
_POINTS = 2000  # enough of a mask to tell how near it is


@dataclass(frozen=True, eq=False, repr=False)
class Corrected(Result):
    """A result that also knows where strokes were `drawn`, so that later ones respect them."""

    drawn: Array = field(kw_only=True)


def correct_result(
    model: Model,
    result: Result,
    inside: ArrayLike | None,
    outside: ArrayLike | None,
    callback: Watcher | None,
) -> Corrected:
    """Do the work of `Model.correct`."""
    if result.image.ndim != model.ndim or tuple(result.labels) != model.labels:
        raise InputError(
            f"The result is {result.image.ndim}D with the labels {tuple(result.labels)}, which "
            f"does not fit this {model}. Correct it with the model that made it."
        )
    wanted, drawn = _strokes(model.labels, result.mask.shape, inside, outside)
    earlier = result.drawn if isinstance(result, Corrected) else False
    draft = _Draft(model, result, drawn | earlier, callback or (lambda label, level_set: None))
    for shape in model.shapes:
        if (strokes := wanted == shape.value).any():
            draft.look_again(shape, strokes)
            draft.settle(shape, strokes & (draft.mask != shape.value), grow=True)
    for shape in model.shapes:
        draft.settle(shape, drawn & (wanted == 0) & (draft.mask == shape.value), grow=False)
    draft.mask[drawn] = wanted[drawn]
    return draft.finished()


def _strokes(
    labels: tuple[int, ...],
    shape: tuple[int, ...],
    inside: ArrayLike | None,
    outside: ArrayLike | None,
) -> tuple[Array, Array]:
    """Return the value that the strokes give each sample, and where there are any."""
    wanted, empty = (
        np.zeros(shape, bool) if a is None else np.asarray(a) for a in (inside, outside)
    )
    for name, strokes in ("inside", wanted), ("outside", empty):
        if strokes.shape != shape or strokes.dtype.kind not in "bui":
            raise InputError(
                f"The strokes {name} are {strokes.dtype} of shape {strokes.shape}. Give booleans "
                f"or integers of the mask's shape, {shape}."
            )
    marked, empty = wanted != 0, empty != 0
    if (marked & empty).any():
        raise InputError(
            "Some pixels are marked both inside and outside. Erase one of the strokes."
        )
    if len(labels) == 1:
        wanted = marked * np.array(labels[0], np.min_scalar_type(labels[0]))
    elif marked.any() and (wanted.dtype == bool or not np.isin(wanted[marked], labels).all()):
        raise InputError(
            f"The model has the labels {labels}, and the strokes inside hold "
            f"{np.unique(wanted[marked])[:10].tolist()}. Give each stroke its label's value."
        )
    return wanted, marked | empty


class _Draft:
    """A result while it is corrected. `owners` numbers the object of each sample of `mask`."""

    def __init__(self, model: Model, result: Result, drawn: Array, watch: Watcher) -> None:
        self.model, self.image, self.drawn, self.watch = model, result.image, drawn, watch
        self.mask = result.mask.astype(
            np.result_type(result.mask, np.min_scalar_type(model.labels[-1]))
        )
        self.instances = [replace(each, labels=dict(each.labels)) for each in result.instances]
        self.owners = np.zeros(self.mask.shape, np.uint16)
        if len(self.instances) > 1:
            for number, instance in reversed(list(enumerate(self.instances))):
                self.owners[paint(instance.labels, self.image.grid) > 0] = number

    def look_again(self, shape: LabelShape, strokes: Array) -> None:
        """Search at each stroke that lies far from every outline, and add what is found there."""
        looks, grid = self.model.looks, self.image.grid
        if looks is None:
            return
        numbers, sizes = pieces_of(strokes)
        for number in np.argsort(-sizes)[: len(sizes) - 1]:
            stroke = numbers == number
            if self._nearest(stroke)[1] < _STRAY * self._typical_radius(shape):
                continue
            pose = Pose.at(moments(stroke, grid)[0], looks.scene.zoom(grid))
            pieces = sum(each.pieces for each in self.model.shapes)
            seen = looks.follow(looks.normalised(self.image), pose, pieces)
            weights = self.model.calibration.weights
            labels = outline_labels(
                seen.weighed(weights), seen.grid, self.model.shapes, weights, self.image.unit
            )
            found = paint(labels, grid)
            is_new = np.count_nonzero(self.mask[found > 0]) < 0.2 * np.count_nonzero(found)
            if not (is_new and (found[stroke] == shape.value).mean() > 0.3):
                return  # looking is slow, and the longest stroke had the best chance
            taken = (found > 0) & (self.mask == 0) & (~self.drawn | strokes)
            self.mask[taken], self.owners[taken] = found[taken], len(self.instances)
            confidence = self.model.calibration.confidence
            labels = {v: replace(r, confidence=confidence(r.confidence)) for v, r in labels.items()}
            self.instances.append(Instance(labels, seen.evidence, seen.grid))

    def settle(self, shape: LabelShape, strokes: Array, grow: bool) -> None:
        """Apply strokes that disagree with the mask, each to the object that is nearest to it."""
        if not strokes.any():
            return
        owners = self.owners
        if grow and len(self.instances) > 1:
            numbers, sizes = pieces_of(strokes)
            nearest = [self._nearest(numbers == n)[0] for n in range(1, len(sizes))]
            owners = np.array([0, *nearest])[numbers]
        for number in np.unique(owners[strokes]).tolist():
            self._settle_one(number, shape, strokes & (owners == number), grow)

    def finished(self) -> Corrected:
        present = self.mask > 0
        kept = []
        for number, instance in enumerate(self.instances):
            values = np.unique(self.mask[present & (self.owners == number)])
            for value in instance.labels.keys() - set(values.tolist()):
                instance.labels[value] = LabelResult(NOT_FOUND, 0.0)
            kept += [instance] * bool(len(values))
        return Corrected(self.image, self.mask, tuple(kept or self.instances[:1]), drawn=self.drawn)

    def _settle_one(self, number: int, shape: LabelShape, strokes: Array, grow: bool) -> None:
        instance, value, grid = self.instances[number], shape.value, self.image.grid
        inside = (self.mask == value) & (self.owners == number)
        evidence = None
        if instance.evidence is not None and instance.grid is not None:
            log_odds = instance.evidence.log_odds(self.model.labels.index(value))
            evidence = Image(log_odds, affine=instance.grid.affine)
        ground = np.isin(self.mask, np.unique(self.mask[strokes])) if grow else inside
        radius = max(self._typical_radius(shape), moments(inside, grid)[1] if inside.any() else 0)
        changed, outcome = Settling(
            shape, self.image, inside, strokes, ground, self.drawn, grow, evidence, radius
        ).settle(partial(self.watch, value))
        instance.labels[value] = replace(outcome, confidence=instance.labels[value].confidence)
        if grow and outcome.level_set is not None:
            for other in set(np.unique(self.mask[changed]).tolist()) & instance.labels.keys():
                instance.labels[other] = _without(instance.labels[other], outcome.level_set)
        self.mask[changed], self.owners[changed] = value * grow, number

    def _typical_radius(self, shape: LabelShape) -> float:
        """Return a radius a little under the examples', since the object may be a small one."""
        looks, grid = self.model.looks, self.image.grid
        radius = 0.8 * shape.prior.radius * (1 if looks is None else looks.scene.zoom(grid))
        return min(radius, grid.diagonal / 3)

    def _nearest(self, stroke: Array) -> tuple[int, float]:
        """Return the object nearest to a stroke, and its distance, infinite if there is none."""
        ours, theirs = np.argwhere(stroke), np.argwhere(self.mask)
        if not len(theirs):
            return 0, np.inf
        ours, theirs = ours[:: len(ours) // 100 + 1], theirs[:: len(theirs) // _POINTS + 1]
        gaps = np.linalg.norm((ours[:, None] - theirs) * self.image.spacing, axis=-1).min(axis=0)
        return int(self.owners[tuple(theirs[gaps.argmin()])]), float(gaps.min())


def _without(label: LabelResult, other: Image) -> LabelResult:
    """Return `label` less what lies inside the level set `other`."""
    if label.level_set is None:
        return label
    own = label.level_set
    taken = -resample(other.array, other.grid, own.grid, fill=np.inf)
    return replace(label, level_set=own.with_array(np.maximum(own.array, taken)))
