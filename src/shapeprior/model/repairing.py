"""Mending masks from any source: only what the examples cannot explain is changed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shapeprior.files.headers import header_of
from shapeprior.files.pairing import is_bare, on_grid_of, placed_like
from shapeprior.files.reading import Source, as_image, as_mask
from shapeprior.grid.display import Displayed
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import downsample, resample, sample
from shapeprior.levelset.engine import evolve_contour
from shapeprior.levelset.term import Term
from shapeprior.levelset.terms import Curvature, Edges, Region
from shapeprior.model.contrast import STRONGEST, coarsened, histogram_odds, intensities
from shapeprior.model.outlining import main_pieces
from shapeprior.model.shapes import LabelShape, holes_of, pieces_of
from shapeprior.shape.alignment import crop_to_object, moments
from shapeprior.shape.distance import signed_distance
from shapeprior.shape.flaws import find_flaws, surroundings
from shapeprior.shape.tracker import Tracker

if TYPE_CHECKING:
    from shapeprior.model.looks import Sighting
    from shapeprior.model.model import Model

UNCHANGED, REPAIRED, ABSENT = "unchanged", "repaired", "absent"

_CELLS = {2: 70, 3: 18}  # most cells to a radius at which a shape is judged
_ADRIFT = 0.08  # radii from the expected shape, beyond which a separate piece is an island
_IMAGE_REACH = 0.08  # radii by which an image can move a completed outline
# How many times less severe a flaw counts when the image is sure that the mask is right there.
_LEARNED_SAY, _OWN_SAY = 4.0, 1.6


@dataclass(frozen=True)
class LabelRepair:
    """What became of one label.

    Attributes
    ----------
    status
        "unchanged", "repaired", or "absent" if the mask does not have the label.
    added, removed
        As shares of the label's size before the repair.
    novelty_before, novelty
        The shape's distance to the nearest example before and after, as a multiple of what is
        usual among the examples. None where there is too little outline to tell.
    neighbours
        Numbers of the examples with the nearest shapes, counted from 1, the nearest first.
    """

    status: str
    added: float = 0.0
    removed: float = 0.0
    novelty_before: float | None = None
    novelty: float | None = None
    neighbours: tuple[int, ...] = ()

    @property
    def changed(self) -> float:
        return self.added + self.removed


@dataclass(frozen=True, eq=False)
class Repair(Displayed):
    """The repaired `mask`, on the grid of the `original`, and the outcome by label value."""

    original: Image
    mask: Array
    labels: dict[int, LabelRepair]


@dataclass(frozen=True, eq=False)
class _Mended:
    """One label's new cells `inside` the mask's `box`, and the cells that its shape `expects`."""

    box: tuple[slice, ...]
    inside: Array
    expects: Array
    before: float
    tracker: Tracker


def repair_mask(model: Model, mask: Source, image: Source | None = None) -> Repair:
    """Remove a mask's leaks and islands, and fill its bites and holes.

    With an `image`, what it shows is kept and the mended outline follows it. A mask of one value
    takes the label of a model with one label. Labels that the model lacks are left as they are.
    """
    original, picture = (as_mask(mask), None) if image is None else _paired(mask, image)
    labels = _with_known_labels(original, model)
    sighting = None
    if picture is not None and model.looks is not None and labels.any():
        sighting = model.looks.sight(picture, sum(shape.pieces for shape in model.shapes))
    mended = {
        shape.value: _mend(shape, labels == shape.value, original.grid, picture, sighting, index)
        for index, shape in enumerate(model.shapes)
        if (labels == shape.value).any()
    }
    result = np.where(np.isin(labels, list(mended)), 0, labels).astype(labels.dtype)
    # A label's own cells come first, then its new ones, then those that another label gave up.
    for value, part in mended.items():
        result[part.box][part.inside & (labels[part.box] == value)] = value
    for value, part in mended.items():
        result[part.box][part.inside & (result[part.box] == 0)] = value
    for value, part in mended.items():
        vacated = (result[part.box] == 0) & ~np.isin(labels[part.box], [0, value])
        result[part.box][vacated & part.expects] = value
    outcomes = {
        shape.value: _outcome(shape, mended.get(shape.value), labels, result)
        for shape in model.shapes
    }
    return Repair(original, result, outcomes)


def _with_known_labels(mask: Image, model: Model) -> Array:
    if mask.ndim != model.ndim:
        raise InputError(
            f"The mask is {mask.ndim}D, and the model is {model.ndim}D. Use a model learned "
            f"from {mask.ndim}D examples."
        )
    present = np.unique(mask.array[mask.array > 0]).tolist()
    if len(present) == len(model.labels) == 1:
        return (mask.array > 0) * np.min_scalar_type(model.labels[0]).type(model.labels[0])
    if present and not set(present) & set(model.labels):
        raise InputError(
            f"The mask has the labels {present[:8]}, and the model knows {list(model.labels)}. "
            "Give masks with the examples' label values."
        )
    return mask.array.astype(np.min_scalar_type(max(*present, *model.labels, 1)))


def _paired(mask: Source, image: Source) -> tuple[Image, Image]:
    """Return the mask and its image in one space. A mask with a place keeps its lattice."""
    if is_bare(image):
        original = as_mask(mask)
        picture = as_image(placed_like(image, original))
    else:
        picture = as_image(image)
        original = as_mask(placed_like(mask, picture))
    matched = on_grid_of(original, picture)
    is_placed = header_of(original).placed and header_of(picture).placed
    return original if is_placed or original.grid.matches(picture.grid) else matched, picture


def _mend(
    shape: LabelShape,
    whole: Array,
    full: Grid,
    image: Image | None,
    sighting: Sighting | None,
    index: int,
) -> _Mended:
    prior = shape.prior
    box, grid, radius = _workspace(whole, full, shape)
    native, inside = full.cropped(box), whole[box]

    def coarse(cells: Array) -> Array:
        return downsample(cells, native, grid) > 0.5

    tracker = prior.track(grid)
    target = tracker.target(signed_distance(coarse(inside), grid.spacing))
    before = tracker.novelty
    if not len(tracker.neighbours):
        return _Mended((slice(None),) * full.ndim, whole, whole, before, tracker)
    inside = _without_islands(inside, native, shape, tracker, target, radius)
    if not shape.hollow:
        inside = inside | holes_of(inside)
    phi = signed_distance(coarse(inside), grid.spacing)

    odds, say, terms = np.zeros(grid.shape, np.float32), 1.0, list[Term]()
    if sighting is not None:
        evidence = sighting.evidence
        odds = np.clip(evidence.log_odds(index), -STRONGEST, STRONGEST) * (1 - evidence.covered)
        odds, say = resample(odds, sighting.grid, grid, fill=0), _LEARNED_SAY
    elif image is not None:
        values = intensities(image, grid)
        odds, say = histogram_odds(values, phi < 0, (phi > 0) & (phi < radius / 2)), _OWN_SAY
        terms.append(Edges(values, balloon=0))
    flaws = []
    for flaw in find_flaws(prior, phi < 0, grid, prior.tolerance)[0]:
        support = np.tanh(odds[flaw.cells] / 2).mean() * (1 if flaw.surplus else -1)
        if flaw.severity > prior.tolerance * say**support:
            flaws.append(flaw)
    if flaws:
        hidden = surroundings(flaws, grid, radius)
        completed = target = prior.track(grid, ~hidden).target(phi)
        if image is not None:
            cell = float(grid.spacing.min())
            spring = target * np.float32(-STRONGEST / max(_IMAGE_REACH * radius, cell))
            terms += [Region(odds + spring), Curvature(cell)]
            completed = evolve_contour(target, grid, terms, max_steps=24).phi
        redrawn = resample(hidden, grid, native) > 0.5
        mended = np.where(redrawn, resample(completed, grid, native) < 0, inside)
        inside = _without_crumbs(mended, inside)
    if (inside != whole[box]).any():
        tracker.target(signed_distance(coarse(inside), grid.spacing))
    return _Mended(
        box, inside, resample(target, grid, native) < grid.spacing.min(), before, tracker
    )


def _workspace(
    whole: Array, full: Grid, shape: LabelShape
) -> tuple[tuple[slice, ...], Grid, float]:
    """Return the box around the object, a grid over it that is fine enough, and its radius."""
    item = crop_to_object(Image(whole, affine=full.affine))
    main = item.with_array(main_pieces(item.array, shape.pieces))
    radius = moments(main.array, main.grid)[1]
    corners = (item if shape.scattered else crop_to_object(main)).grid.corners
    box = full.box_around([*(corners - 0.6 * radius), *(corners + 0.6 * radius)], 1)
    return box, coarsened(full.cropped(box), radius / _CELLS[full.ndim]), radius


def _without_islands(
    inside: Array, native: Grid, shape: LabelShape, tracker: Tracker, target: Array, radius: float
) -> Array:
    """Drop the pieces that lie where the shape has nothing, or no example if they are scattered."""
    numbers, sizes = pieces_of(inside)
    if len(sizes) <= 2:
        return inside
    points = native.to_physical(np.argwhere(inside))
    away = sample(target, tracker.grid.to_index(points))
    if shape.scattered:
        frame = shape.prior.frame.moved(tracker.pose.matrix)
        anywhere = shape.prior.maps.min(axis=0) * np.float32(tracker.pose.scale)
        away = np.minimum(away, sample(anywhere, frame.to_index(points)))
    kept = np.zeros(len(sizes), bool)
    kept[numbers[inside][away < _ADRIFT * radius]] = kept[sizes.argmax()] = True
    return kept[numbers]


def _without_crumbs(mended: Array, original: Array) -> Array:
    """Drop the pieces that the repair itself made up, or cut off from a larger one."""
    numbers, sizes = pieces_of(mended)
    parents, parent_sizes = pieces_of(original)
    largest_parent = np.zeros(len(sizes))
    np.maximum.at(largest_parent, numbers[mended], parent_sizes[parents[mended]])
    return ((largest_parent > 0) & (sizes > 0.03 * largest_parent))[numbers]


def _outcome(shape: LabelShape, part: _Mended | None, before: Array, after: Array) -> LabelRepair:
    if part is None:
        return LabelRepair(ABSENT)
    old, new = before == shape.value, after == shape.value
    added, removed = (int(np.sum(cells)) / int(old.sum()) for cells in (new & ~old, old & ~new))
    first, last = (None if np.isnan(n) else n for n in (part.before, part.tracker.novelty))
    neighbours = tuple(shape.examples[n] for n in part.tracker.neighbours)
    status = REPAIRED if added or removed else UNCHANGED
    return LabelRepair(status, added, removed, first, last, neighbours)
