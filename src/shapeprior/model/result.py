"""What segmenting one image gives."""

from dataclasses import dataclass

from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image

FOUND = "ok"
NOT_FOUND = "not found"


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
    """

    status: str
    confidence: float
    level_set: Image | None = None
    neighbours: tuple[int, ...] = ()
    steps: int = 0


@dataclass(frozen=True, eq=False)
class Result:
    """The `mask` of an `image`: on its grid, with the examples' label values."""

    image: Image
    mask: Array
    labels: dict[int, LabelResult]

    @property
    def confidence(self) -> float:
        """The Dice to expect, averaged over the labels."""
        return sum(label.confidence for label in self.labels.values()) / len(self.labels)
