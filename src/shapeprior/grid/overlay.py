"""Outlines drawn over an image, as plain RGB arrays."""

import itertools
from collections.abc import Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image

COLOURS = np.array(
    [(255, 214, 0), (0, 200, 255), (255, 80, 160), (60, 230, 110), (255, 130, 30), (170, 130, 255)],
    np.uint8,
)
_GAP = 4
_DASH = 4  # pixels
_SIDES = ("LRAP", "LRSI", "PASI")  # left, right, top and bottom of each plane


def overlay(
    image: Image,
    mask: Array,
    labels: Sequence[int] | None = None,
    size: int = 384,
    *,
    reference: Array | None = None,
    sides: bool = False,
    window: tuple[float, float] | None = None,
) -> Array:
    """Draw each label's outline over `image`, as uint8 of shape (rows, columns, 3).

    `mask` lies on the image's grid. The n-th of `labels` (by default those present) takes the
    n-th of `COLOURS`. Proportions are true, and the image's longest side spans `size` pixels.
    A volume gives its axial, coronal and sagittal planes through the most of the mask, with
    right, anterior and superior towards the right and the top. `sides` writes
    their initials there, and suits only an affine that is known to give RAS positions.

    A `reference` mask gets a dashed outline beneath, and the planes then show where the two
    masks differ most. `window` has the values of black and white, by default chosen from the image.
    """
    labels = np.unique(mask[mask != 0]).tolist() if labels is None else labels
    values = image.array.reshape(*image.shape, image.channels)
    values = values if image.channels == 3 else values[..., :1]
    pixel = float((image.spacing * image.shape).max()) / size
    layers, focus = [values, mask], mask
    if reference is not None:
        layers.append(reference)
        focus = differing if (differing := mask != reference).any() else mask
    is_volume = image.ndim == 3
    planes = _three_planes(layers, focus, image.grid) if is_volume else [(layers, image.spacing)]
    scaled = [[_scaled(part, steps / pixel) for part in parts] for parts, steps in planes]
    low, high = window or _window(image, [parts[0] for parts in scaled])
    panels = []
    for (shown, drawn, *beneath), initials in zip(scaled, _SIDES, strict=False):
        levels = np.clip((shown.astype(np.float32) - low) * (255 / (high - low)), 0, 255)
        panel = np.broadcast_to(np.rint(levels), (*drawn.shape, 3)).astype(np.uint8, order="C")
        for other, label in itertools.product(beneath, labels):
            rows, columns = np.nonzero(_outline(other == label))
            panel[rows, columns] = 255 * ((rows // _DASH + columns // _DASH) % 2)[:, None]
        for number, label in enumerate(labels):
            panel[_outline(drawn == label)] = COLOURS[number % len(COLOURS)]
        panels.append(_marked(panel, initials) if sides and is_volume else panel)
    return side_by_side(panels)


def side_by_side(panels: Sequence[Array]) -> Array:
    """Join RGB arrays from left to right, centred on black."""
    height = max(len(panel) for panel in panels)
    padded = []
    for panel in panels:
        above = (height - len(panel)) // 2
        padded.append(np.pad(panel, [(above, height - len(panel) - above), (_GAP, 0), (0, 0)]))
    return np.hstack(padded)[:, _GAP:]


def _three_planes(layers: list[Array], focus: Array, grid: Grid) -> list[tuple[list[Array], Array]]:
    """Cut `layers` through the most of `focus`. Return each plane's cuts and their spacing, as
    (row, column) of the screen."""
    directions = grid.affine[:3, :3] / grid.spacing
    free = [0, 1, 2]
    order = [free.pop(int(np.abs(directions[world, free]).argmax())) for world in range(3)]
    backwards = tuple(world for world in range(3) if directions[world, order[world]] < 0)
    focus, *layers = (np.flip(np.moveaxis(a, order, range(3)), backwards) for a in (focus, *layers))
    planes = []
    for axis in (2, 1, 0):
        across = tuple(other for other in range(3) if other != axis)
        areas = np.count_nonzero(focus, axis=across)
        cut = (slice(None),) * axis + (areas.argmax() if areas.any() else len(areas) // 2,)
        steps = grid.spacing[order][list(across[::-1])]
        planes.append(([np.rot90(layer[cut]) for layer in layers], steps))
    return planes


def _marked(panel: Array, initials: str) -> Array:
    picture = PIL.Image.fromarray(panel)
    pen, (width, height) = PIL.ImageDraw.Draw(picture), picture.size
    places = (10, height / 2), (width - 10, height / 2), (width / 2, 11), (width / 2, height - 11)
    font = PIL.ImageFont.load_default(18)
    for place, initial in zip(places, initials, strict=True):
        pen.circle(place, 11, "black")
        pen.text(place, initial, "white", font, "mm")
    return np.asarray(picture)


def _scaled(plane: Array, zooms: Array) -> Array:
    for axis, zoom in enumerate(zooms):
        count = max(round(plane.shape[axis] * zoom), 1)
        plane = plane.take(((np.arange(count) + 0.5) * plane.shape[axis] / count).astype(int), axis)
    return plane


def _window(image: Image, planes: list[Array]) -> tuple[float, float]:
    if image.array.dtype == bool:
        return 0.0, 2.3  # grey, on which every outline shows
    if image.ndim == 2 and image.array.dtype == np.uint8:
        return 0.0, 255.0
    values = np.concatenate([plane.ravel() for plane in planes]).astype(np.float32)
    for share in (0.5, 0):
        low, high = np.percentile(values, [share, 100 - share])
        if high > low:
            return float(low), float(high)
    return float(low), float(low) + max(abs(float(low)), 1)


def _outline(inside: Array, width: int = 2) -> Array:
    core = inside
    for _ in range(width):
        near = np.pad(core, 1, mode="edge")
        core = core & near[:-2, 1:-1] & near[2:, 1:-1] & near[1:-1, :-2] & near[1:-1, 2:]
    return inside & ~core
