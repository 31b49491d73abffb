"""What segmenting or locating in one image gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.appearance.evidence import Evidence
from shapeprior.grid.display import Displayed
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import resample
from shapeprior.shape.tracker import Tracker

FOUND = "ok"
NOT_FOUND = "not found"


@dataclass(frozen=True, eq=False)
class Location:
    """Where an object is.

    Attributes
    ----------
    pose
        Its physical centroid, its size as a multiple of the typical example's, and its rotation.
    score
        How firmly the image shows it, from 0 to 1.
    box
        The slices of the image's array that hold it.
    """

    pose: Pose
    score: float
    box: tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class LabelResult:
    """One label's outcome.

    Attributes
    ----------
    status
        "ok" or "not found".
    confidence
        The Dice to expect, from 0 to 1.
    level_set
        Physical distance to the outline, negative inside and clamped a few samples away, on a
        grid around the object. None if the label was not found.
    neighbours
        Numbers of the examples with the nearest shapes, counted from 1, the nearest first.
    steps
        How many steps the contour took.
    coordinates
        The shape's place in the embedding of the examples.
    novelty
        Its distance to the nearest example, as a multiple of what is usual among the examples.
    review
        Whether someone should look at this outline.
    """

    status: str
    confidence: float
    level_set: Image | None = None
    neighbours: tuple[int, ...] = ()
    steps: int = 0
    coordinates: tuple[float, ...] = ()
    novelty: float | None = None
    review: bool = True

    @classmethod
    def tracked(
        cls, level_set: Image, steps: int, tracker: Tracker, examples: Sequence[int]
    ) -> LabelResult:
        """Describe a found outline by the `tracker`'s last fit to the numbered `examples`."""
        neighbours = tuple(examples[n] for n in tracker.neighbours)
        if not neighbours:
            return cls(FOUND, 0.0, level_set, steps=steps)
        coordinates = tuple(tracker.coordinates.tolist())
        return cls(FOUND, 0.0, level_set, neighbours, steps, coordinates, tracker.novelty)


@dataclass(frozen=True, eq=False)
class Instance:
    """One object's `labels`, and the `evidence` for them on `grid` if the method weighs any."""

    labels: dict[int, LabelResult]
    evidence: Evidence | None = None
    grid: Grid | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Result(Displayed):
    """The `mask` of an `image`: on its grid, with the examples' label values.

    `instances` holds each object, the firmest first. If none was found, it holds one entry that
    says so.
    """

    image: Image
    mask: Array
    instances: tuple[Instance, ...]

    @property
    def labels(self) -> dict[int, LabelResult]:
        """The outcome by label value, for the first object."""
        return self.instances[0].labels

    @property
    def confidence(self) -> float:
        """The Dice to expect, averaged over the labels and objects."""
        return float(np.mean([r.confidence for i in self.instances for r in i.labels.values()]))

    def probability(self, label: int) -> Array:
        """Return the chance of `label` at each pixel by the image alone, as float32."""
        index, chance = list(self.labels).index(label), None
        for instance in self.instances:
            if instance.evidence is not None and instance.grid is not None:
                own = resample(
                    instance.evidence.labels[..., index], instance.grid, self.image.grid, 0
                )
                chance = own if chance is None else np.maximum(chance, own, out=own)
        return (self.mask == label).astype(np.float32) if chance is None else chance

    @cached_property
    def doubt(self) -> Array:
        """The chance that each pixel of `mask` is wrong, by the image alone, as float32."""
        doubt = np.zeros(self.mask.shape, np.float32)
        for label in self.labels:
            np.maximum(doubt, np.abs(self.probability(label) - (self.mask == label)), out=doubt)
        return doubt

    def __repr__(self) -> str:
        statuses = {value: label.status for value, label in self.labels.items()}
        return f"Result({statuses}, confidence {self.confidence:.3f})"
