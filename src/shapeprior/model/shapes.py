"""What the examples say about each label's shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.shape.borders import whole_objects
from shapeprior.shape.prior import ShapePrior
from shapeprior.shape.settings import DEFAULT_PRIOR, PriorSettings

_CRUMB = 0.02  # share of an object below which a piece is no part of its structure
_MANY = 0.15  # share of the examples


@dataclass(frozen=True, eq=False)
class LabelShape:
    """The `prior` of the label `value`.

    `examples` numbers, from 1, those that have the label. They show it in at most `pieces` parts.
    `middles` (n, d) and `diagonals` (n,) are those of their images, in physical units.
    `scattered` and `hollow` say whether many have separate pieces, however small, or holes.
    """

    value: int
    prior: ShapePrior
    examples: tuple[int, ...]
    pieces: int
    middles: Array
    diagonals: Array
    scattered: bool = True
    hollow: bool = True

    @classmethod
    def learn(
        cls,
        value: int,
        masks: Sequence[Image],
        settings: PriorSettings = DEFAULT_PRIOR,
        groups: Sequence[str] | None = None,
    ) -> LabelShape:
        """Learn from the `masks` that have the label; `groups` names the class of every mask."""
        objects = whole_objects(masks, value)
        if groups is not None:
            if len(groups) != len(masks):
                raise InputError(
                    f"There are {len(groups)} groups for {len(masks)} examples. Give one each."
                )
            own = [groups[index] for index in objects]
            # A label that only one of several groups has leaves nothing to separate.
            groups = None if len(set(own)) == 1 < len(set(groups)) else own
        sizes = [pieces_of(item.array)[1] for item in objects.values()]
        pieces = np.quantile([(s > _CRUMB * s.sum()).sum() for s in sizes], 0.9, method="lower")
        grids = [masks[index].grid for index in objects]
        return cls(
            value,
            ShapePrior.learn(list(objects.values()), settings, groups),
            tuple(index + 1 for index in objects),
            int(pieces),
            np.array([grid.centre for grid in grids]),
            np.array([grid.diagonal for grid in grids]),
            bool(np.mean([len(s) > 2 for s in sizes]) > _MANY),
            bool(np.mean([holes_of(item.array).any() for item in objects.values()]) > _MANY),
        )


def pieces_of(inside: Array) -> tuple[Array, Array]:
    """Number the connected pieces from 1, and return that map and their sizes (0 first, as 0)."""
    numbers, _ = ndimage.label(inside, np.ones((3,) * inside.ndim))
    return numbers, np.bincount(numbers[inside], minlength=1)


def holes_of(inside: Array) -> Array:
    """Return the background cells that are enclosed, and so cannot reach the border."""
    numbers, _ = ndimage.label(np.pad(~inside, 1, constant_values=True))
    return numbers[(slice(1, -1),) * inside.ndim] > 1
