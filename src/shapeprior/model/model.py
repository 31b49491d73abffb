"""A learned model of one kind of object."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.files.listing import PathLike
from shapeprior.files.reading import Source, as_image
from shapeprior.grid.display import Displayed
from shapeprior.grid.errors import InputError, check_choice
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import one_blas_thread
from shapeprior.model.calibration import Calibration
from shapeprior.model.correcting import correct_result
from shapeprior.model.looks import Looks, Sighting
from shapeprior.model.manifold_method import ImageTerm, Start, segment_with_shapes
from shapeprior.model.outlining import Watcher, outline_labels, paint
from shapeprior.model.repairing import Repair, repair_mask
from shapeprior.model.result import FOUND, NOT_FOUND, Instance, LabelResult, Location, Result
from shapeprior.model.shapes import LabelShape
from shapeprior.model.storage import read_state, write_state
from shapeprior.model.template_method import TemplateMethod
from shapeprior.search.templates import PoseRange
from shapeprior.shape.prior import ODD_NOVELTY

Method = Literal["auto", "manifold", "template"]
Count = int | Literal["all"]
Range = tuple[float, float]

MOST_INSTANCES = 200


@dataclass(frozen=True, eq=False, repr=False)
class Model(Displayed):
    """Made by `learn` or `load_model`. One model can serve several threads at once."""

    example_count: int
    shapes: tuple[LabelShape, ...]
    looks: Looks | None
    calibration: Calibration
    templates: TemplateMethod

    @property
    def ndim(self) -> int:
        return self.shapes[0].prior.frame.ndim

    @property
    def labels(self) -> tuple[int, ...]:
        """The examples' label values, ascending."""
        return tuple(shape.value for shape in self.shapes)

    @property
    def expected_dice(self) -> float | None:
        """The Dice to expect, from examples held out while learning, or None if there were none."""
        return self.calibration.expected_dice

    def check(
        self,
        *,
        method: Method = "auto",
        prior_weight: float = 1.0,
        term: ImageTerm = "auto",
        start: Start = "example",
        instances: Count = 1,
        scales: Range | None = None,
        angles: Range | None = None,
    ) -> None:
        """Raise `InputError` if `segment` or `locate` would refuse these settings for any image."""
        if not (math.isfinite(prior_weight) and prior_weight >= 0):
            raise InputError(f"A prior weight of {prior_weight} is not usable. Give 0 or more.")
        if instances != "all" and instances not in range(1, MOST_INSTANCES + 1):
            raise InputError(
                f"{instances} instances are not usable. Give 1 to {MOST_INSTANCES}, or all."
            )
        if scales is not None and not 0.05 <= scales[0] <= scales[1] <= 20:
            raise InputError(f"The scales {scales} are not usable. Give a range within 0.05 to 20.")
        if angles is not None and not -360 <= angles[0] <= angles[1] <= 360:
            raise InputError(f"The angles {angles} are not usable. Give degrees within ±360.")
        check_choice("method", method, get_args(Method))
        check_choice("term", term, get_args(ImageTerm))
        check_choice("start", start, get_args(Start))
        if self._method(method) != "auto" and (instances != 1 or scales or angles):
            raise InputError(
                "Instances, scales and angles need the method auto and a model learned with "
                "images. Drop them."
            )
        if self._method(method) != "manifold" and (term, start) != ("auto", "example"):
            raise InputError(
                "A term or a start needs the method manifold. Choose it, or drop them."
            )

    @one_blas_thread()
    def segment(
        self,
        image: Source,
        *,
        method: Method = "auto",
        prior_weight: float = 1.0,
        term: ImageTerm = "auto",
        start: Start = "example",
        instances: Count = 1,
        scales: Range | None = None,
        angles: Range | None = None,
        callback: Watcher | None = None,
    ) -> Result:
        """Find and outline the object in a path, an array or an `Image`.

        Parameters
        ----------
        method
            "auto" uses all that was learned. "manifold" uses only the shapes, and is what a model
            learned from masks alone does. "template" fits one example by its edges.
        prior_weight
            Scales the shape prior's pull on the contour; 0 turns it off.
        term, start
            The image term and the first contour of the method "manifold".
        instances, scales, angles
            As in `locate`.
        callback
            With the method "auto", called after each step of a contour with its label and its
            level set: an `Image` around the object, negative inside.
        """
        self.check(
            method=method,
            prior_weight=prior_weight,
            term=term,
            start=start,
            instances=instances,
            scales=scales,
            angles=angles,
        )
        picture = self._picture(image)
        if self._method(method) != "auto":
            if method == "template":
                labels = self.templates.segment(picture, prior_weight)
            else:
                labels = segment_with_shapes(self.shapes, picture, prior_weight, term, start)
            return Result(picture, paint(labels, picture.grid), (Instance(labels),))
        weights = self.calibration.weights.with_prior(prior_weight)
        found = []
        for seen in self._sightings(picture, instances, scales, angles):
            evidence = seen.weighed(weights)
            labels = outline_labels(
                evidence, seen.grid, self.shapes, weights, picture.unit, callback
            )
            labels = {value: self._judged(label) for value, label in labels.items()}
            found.append(Instance(labels, evidence, seen.grid))
        if not found:
            found.append(Instance({value: LabelResult(NOT_FOUND, 0.0) for value in self.labels}))
        mask = paint(found[0].labels, picture.grid)
        for instance in found[1:]:
            mask = np.where(mask, mask, paint(instance.labels, picture.grid))
        return Result(picture, mask, tuple(found))

    @one_blas_thread()
    def locate(
        self,
        image: Source,
        *,
        instances: Count = 1,
        scales: Range | None = None,
        angles: Range | None = None,
    ) -> list[Location]:
        """Return up to `instances` objects, the firmest first, and none if it is not there.

        `scales` (multiples of the typical example's size) and `angles` (degrees, about each axis
        in 3D) replace the lowest and highest values that the examples suggest.
        """
        self.check(instances=instances, scales=scales, angles=angles)
        picture = self._picture(image)
        return [
            Location(seen.pose, seen.score, seen.box_in(picture.grid))
            for seen in self._sightings(picture, instances, scales, angles)
        ]

    @one_blas_thread()
    def correct(
        self,
        result: Result,
        inside: ArrayLike | None = None,
        outside: ArrayLike | None = None,
        *,
        callback: Watcher | None = None,
    ) -> Result:
        """Settle the outline around strokes, and return a new result; `result` stays as it is.

        A stroke mends the wrong region that it touches. Pass the new result back with further
        strokes, and the earlier ones still hold.

        Parameters
        ----------
        inside
            An array of the mask's shape, not 0 where the object is. For a model of several
            labels, it holds their values.
        outside
            Likewise, not 0 where there is only background.
        callback
            As in `segment`.
        """
        return correct_result(self, result, inside, outside, callback)

    @one_blas_thread()
    def repair(self, mask: Source, image: Source | None = None) -> Repair:
        """Remove a mask's leaks and islands, and fill its bites; an `image` guides the mending."""
        return repair_mask(self, mask, image)

    def save(self, path: PathLike) -> None:
        """Write the model as one file, at exactly `path`."""
        write_state(self, path)

    def __repr__(self) -> str:
        return f"Model({self.ndim}D, labels {self.labels}, {self.example_count} examples)"

    def _method(self, method: Method) -> Method:
        return "manifold" if method == "auto" and self.looks is None else method

    def _picture(self, image: Source) -> Image:
        picture = as_image(image)
        if picture.ndim != self.ndim:
            raise InputError(
                f"The image is {picture.ndim}D, and the model is {self.ndim}D. Use a model "
                f"learned from {picture.ndim}D examples."
            )
        return picture

    def _sightings(
        self, picture: Image, instances: Count, scales: Range | None, angles: Range | None
    ) -> list[Sighting]:
        if self.looks is None:
            raise InputError("Locating needs the examples' images. Learn again with --images.")
        usual = self.looks.finder.poses
        allowed = PoseRange(
            usual.scales if scales is None else np.array(scales, float),
            usual.angles if angles is None else np.radians(angles)[:, None] + 0 * usual.angles,
        )
        count = MOST_INSTANCES if instances == "all" else instances
        pieces = sum(shape.pieces for shape in self.shapes)
        seen = self.looks.sightings(self.looks.normalised(picture), pieces, count, allowed)
        return [sighting for sighting in seen if sighting.score > self.calibration.least_score]

    def _judged(self, label: LabelResult) -> LabelResult:
        if label.status != FOUND:
            return label
        confidence = self.calibration.confidence(label.confidence)
        review = self.calibration.is_doubtful(confidence) or (label.novelty or 0) > ODD_NOVELTY
        return replace(label, confidence=confidence, review=review)


def load_model(path: PathLike) -> Model:
    """Read a file that `Model.save` wrote. Loading runs no code from the file."""
    return read_state(Model, path)
