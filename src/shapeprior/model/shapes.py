"""What the examples say about each label's shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.shape.alignment import crop_to_object
from shapeprior.shape.prior import ShapePrior

_CRUMB = 0.02  # share of an object below which a piece is no part of its structure


@dataclass(frozen=True, eq=False)
class LabelShape:
    """The `prior` of the label `value`.

    `examples` numbers, from 1, those that have the label. They show it in at most `pieces` parts.
    """

    value: int
    prior: ShapePrior
    examples: tuple[int, ...]
    pieces: int

    @classmethod
    def learn(cls, value: int, masks: Sequence[Image]) -> LabelShape:
        objects = {
            number: crop_to_object(mask.with_array(inside))
            for number, mask in enumerate(masks, 1)
            if (inside := mask.array == value).any()
        }
        sizes = [pieces_of(item.array)[1] for item in objects.values()]
        pieces = np.quantile([(s > _CRUMB * s.sum()).sum() for s in sizes], 0.9, method="lower")
        return cls(value, ShapePrior.learn(list(objects.values())), tuple(objects), int(pieces))


def pieces_of(inside: Array) -> tuple[Array, Array]:
    """Number the connected pieces from 1, and return that map and their sizes (0 first, as 0)."""
    numbers, _ = ndimage.label(inside, np.ones((3,) * inside.ndim))
    return numbers, np.bincount(numbers[inside], minlength=1)
