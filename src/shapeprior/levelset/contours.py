"""Outlining an image without a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapeprior.files.reading import Source, as_image, as_mask
from shapeprior.grid.errors import InputError, check_choice
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.levelset.engine import Evolution, evolve_contour
from shapeprior.levelset.fitting import ChanVese, LocalBinaryFitting, Threshold
from shapeprior.levelset.intensities import ahead, standardised
from shapeprior.levelset.lighting import evenly_lit, inner_side, split
from shapeprior.levelset.starts import Box, first_mask, place_template
from shapeprior.levelset.template import PosedTemplate, Template
from shapeprior.levelset.term import Term
from shapeprior.levelset.terms import Curvature, Edges, Regulariser

TERMS = ("lbf", "chan-vese", "edge", "threshold")

Callback = Callable[[int, Array], object]

_SIGMA = 0.035  # of the image's mean side
_ROUGH_STEPS = 40  # at most, for the first stage of LBF


@dataclass(frozen=True)
class ContourSettings:
    """The keywords of `evolve`. Lengths are in samples of the finest axis.

    Attributes
    ----------
    term
        "lbf" fits local means and suits uneven light; "chan-vese" fits two global means; "edge"
        inflates or deflates until it meets edges; "threshold" seeks a local brightness level.
    local
        Move only the given start: "lbf" and "chan-vese" then open no holes and start no islands.
    sigma
        Width of the window of "lbf" and "threshold"; by default 3.5% of the image's side.
    smoothing
        About the radius below which detail is smoothed away; by default set from the noise.
    balloon
        The speed of "edge" on flat ground; by default 1 or -1, towards the nearer edges.
    template_weight
        The template's pull, where the image's is about 1.
    regulariser
        Above 0, the weight of a `Regulariser`, which evolves the whole level set.
    """

    term: str = "lbf"
    local: bool = False
    sigma: float | None = None
    smoothing: float | None = None
    balloon: float | None = None
    template_weight: float = 2.0
    regulariser: float = 0.0
    max_steps: int = 2000

    def __post_init__(self) -> None:
        check_choice("term", self.term, TERMS)
        lowest = {"sigma": 0.5, "smoothing": 0, "template_weight": 0, "regulariser": 0}
        for name, least in {**lowest, "balloon": -100, "max_steps": 1}.items():
            value = getattr(self, name)
            if value is not None and not least <= value < math.inf:
                raise InputError(f"{name}={value} is not usable. Give a number from {least} up.")


def evolve(
    image: Source,
    *,
    init: Source | None = None,
    box: Box | None = None,
    template: Source | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Evolution:
    """Outline an image (a path, an array or an `Image`) by a level set, without a model.

    The result's `mask` is boolean, and its `reason` says whether the contour converged, ran out of
    steps, vanished or filled the frame.

    Parameters
    ----------
    init, box
        The first contour: a mask of the image's shape, or one slice or (start, stop) pair of array
        indices for each axis. With neither, the object is the side that touches the frame less.
    template
        A mask of a shape that the contour keeps to, at any position, scale and rotation.
    callback
        Called after each step with its number and a read-only view of the level set.
    settings
        The fields of `ContourSettings`, such as `term`.
    """
    chosen, picture = ContourSettings(**settings), as_image(image)
    grid = picture.grid
    if grid.ndim == 1:
        raise InputError("A contour needs a 2D or 3D image, and this one is 1D.")
    given = first_mask(picture, init, box)
    shape = None if template is None else _template(as_mask(template), picture)
    values = standardised(picture.array, grid)
    if chosen.term == "lbf" or shape is not None or (given is None and chosen.term != "chan-vese"):
        even = evenly_lit(values, grid)
    else:
        even = values
    rough = split(even, grid)
    start = rough if given is None else given
    common = _smoothing(even, rough, grid, chosen)
    if shape is not None and start.any():
        pose = place_template(shape, rough, given, grid)
        start = shape.on(grid, pose) < 0
        common.append(PosedTemplate(shape, pose, chosen.template_weight))
    everywhere = not chosen.local and shape is None
    term = _image_term(values, start, given is None, grid, chosen, everywhere)

    def run(start: Array, term: Term, steps: int, callback: Callback | None) -> Evolution:
        return evolve_contour(start, grid, [term, *common], max_steps=steps, callback=callback)

    if chosen.term != "lbf" or given is None or not everywhere:
        result = run(start, term, chosen.max_steps, callback)
        flipped = given is None and everywhere and result.mask.any()
        if flipped and not np.array_equal(inner_side(result.mask), result.mask):
            return replace(result, phi=-result.phi)
        return result
    # Local means cannot tell the sides of a rough start apart, so global ones settle that first.
    first = run(start, ChanVese(even), min(_ROUGH_STEPS, chosen.max_steps), callback)
    later = callback and (lambda step, phi: callback(first.steps + step, phi))
    result = run(first.phi, term, chosen.max_steps - first.steps, later)
    return replace(result, steps=first.steps + result.steps, time=first.time + result.time)


def _template(mask: Image, picture: Image) -> Template:
    if mask.ndim != picture.ndim:
        raise InputError(
            f"The template is {mask.ndim}D and the image {picture.ndim}D. Give a matching template."
        )
    if not mask.array.any() or mask.array.all():
        raise InputError("The template is empty or full. Give a mask that shows one shape.")
    if mask.unit == "px":  # drawn in the image's own samples
        mask = Image(mask.array, affine=picture.affine)
    size = (np.ptp(np.argwhere(mask.array), axis=0) + 1) * mask.spacing
    room = picture.spacing * picture.shape
    if (np.sort(size) > 1.001 * np.sort(room)).any():
        sides = [" x ".join(f"{side:g}" for side in sides) for sides in (size, room)]
        raise InputError(
            f"The template's shape ({sides[0]}) is larger than the image ({sides[1]}). Shrink it."
        )
    return Template.of(mask)


def _smoothing(even: Array, rough: Array, grid: Grid, chosen: ContourSettings) -> list[Term]:
    """Weigh curvature by the noise's variance over the squared contrast, as a likelihood would."""
    weight = chosen.smoothing
    if weight is None:
        weight = 0.0 if chosen.term == "edge" else 0.3
        if weight and rough.any():
            contrast = np.square(even[rough].mean(axis=0) - even[~rough].mean(axis=0)).sum()
            steps = ahead(even, int(np.argmax(grid.shape)))
            noise = np.median(np.square(steps).mean(axis=-1))
            weight = min(weight + 4 * float(noise / (contrast + 1e-9)), 3.0)
    terms: list[Term] = [Curvature(weight * float(grid.spacing.min()) / (grid.ndim - 1))]
    if chosen.regulariser:
        terms.append(Regulariser(chosen.regulariser * float(grid.spacing.min())))
    return terms


def _image_term(
    values: Array, start: Array, close: bool, grid: Grid, chosen: ContourSettings, everywhere: bool
) -> Term:
    """Build the chosen term; `close` says that `start` is near the outline already."""
    step = float(grid.spacing.min())
    sigma = max(_SIGMA * grid.side, 3 * step) if chosen.sigma is None else chosen.sigma * step
    if chosen.term == "lbf":
        return LocalBinaryFitting(values, sigma, everywhere=everywhere)
    if chosen.term == "chan-vese":
        return ChanVese(values, everywhere=everywhere)
    if chosen.term == "threshold":
        return Threshold(values, sigma)
    edges = Edges(values, balloon=chosen.balloon or 0.0)
    if chosen.balloon is not None or close or not start.any():
        return edges
    # A start around the object holds its edges, and one inside it lies on flat ground.
    flatness = edges.stopping(grid)
    return replace(edges, balloon=-1.0 if flatness[start].mean() < flatness.mean() else 1.0)
