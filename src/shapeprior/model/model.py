"""A learned model of one kind of object."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.files.listing import PathLike
from shapeprior.files.reading import Source, as_image
from shapeprior.grid.errors import InputError
from shapeprior.model.looks import Looks
from shapeprior.model.outlining import Weights, outline_label, paint
from shapeprior.model.result import Result
from shapeprior.model.shapes import LabelShape
from shapeprior.model.storage import read_state, write_state


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `learn` or `load_model`. One model can serve several threads at once."""

    example_count: int
    shapes: tuple[LabelShape, ...]
    looks: Looks | None
    weights: Weights

    @property
    def ndim(self) -> int:
        return self.shapes[0].prior.frame.ndim

    @property
    def labels(self) -> tuple[int, ...]:
        """The examples' label values, ascending."""
        return tuple(shape.value for shape in self.shapes)

    def segment(self, image: Source, *, prior_weight: float = 1.0) -> Result:
        """Find and outline the object in a path, an array or an `Image`.

        `prior_weight` scales the shape prior's pull on the contour, and 0 turns it off.
        """
        if not (math.isfinite(prior_weight) and prior_weight >= 0):
            raise InputError(f"A prior weight of {prior_weight} is not usable. Give 0 or more.")
        picture = as_image(image)
        if picture.ndim != self.ndim:
            raise InputError(
                f"The image is {picture.ndim}D, and the model is {self.ndim}D. Use a model "
                f"learned from {picture.ndim}D examples."
            )
        if self.looks is None:
            raise InputError("The model was learned from masks alone. Learn it with images too.")
        weights = replace(
            self.weights,
            in_view=self.weights.in_view * prior_weight,
            under_cover=self.weights.under_cover * prior_weight,
        )
        sighting = self.looks.sight(picture, sum(shape.pieces for shape in self.shapes))
        labels = {
            shape.value: outline_label(
                sighting.evidence, sighting.grid, index, shape, weights, picture.unit
            )
            for index, shape in enumerate(self.shapes)
        }
        level_sets = [(v, r.level_set) for v, r in labels.items() if r.level_set is not None]
        mask = paint(level_sets, picture.grid, np.min_scalar_type(max(self.labels)))
        return Result(picture, mask, labels)

    def save(self, path: PathLike) -> None:
        """Write the model as one file, at exactly `path`."""
        write_state(self, path)

    def __repr__(self) -> str:
        return f"Model({self.ndim}D, labels {self.labels}, {self.example_count} examples)"


def load_model(path: PathLike) -> Model:
    """Read a file that `Model.save` wrote. Loading runs no code from the file."""
    return read_state(Model, path)
