"""First contours: from a mask, a box or a template."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from shapeprior.files.reading import Source, as_mask
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import downsample
from shapeprior.levelset.template import Template
from shapeprior.shape.distance import signed_distance

Box = Sequence[slice | tuple[int, int]]

_PIECES = 3  # the largest, on each of which a template is tried
_SAMPLES = {2: 6_000, 3: 25_000}  # on which it is tried


def first_mask(image: Image, init: Source | None, box: Box | None) -> Array | None:
    """Return the boolean start that `init` or `box` describes, or None for neither."""
    if init is not None and box is not None:
        raise InputError("There are two starts, a mask and a box. Give one of them.")
    if init is not None:
        start = as_mask(init).array > 0
        if start.shape != image.shape:
            raise InputError(
                f"The start has shape {start.shape} and the image {image.shape}. Give a mask of "
                "the image's size."
            )
    elif box is not None:
        if len(box) != image.ndim:
            raise InputError(
                f"The box has {len(box)} range(s) and the image {image.ndim} axes. Give one each."
            )
        start = np.zeros(image.shape, bool)
        start[tuple(side if isinstance(side, slice) else slice(*side) for side in box)] = True
    else:
        return None
    if not start.any():
        raise InputError("The start is empty. Mark part of the image, or give no start.")
    if start.all():
        raise InputError("The start fills the image. Mark only part of it, or give no start.")
    return start


def place_template(template: Template, side: Array, start: Array | None, grid: Grid) -> Pose:
    """Return the pose at which `template` best explains one `side` of a thresholded image.

    A `start` chooses the side, and confines it to its surroundings.
    """
    if start is not None:
        size = (start.sum() * grid.cell_volume) ** (1 / grid.ndim)
        side = side if side[start].mean() >= side[~start].mean() else ~side
        side = side & (signed_distance(start, grid.spacing) < 0.2 * size)
        side = side if side.any() else start
    numbers, count = ndimage.label(side)
    largest = 1 + np.argsort(-np.bincount(numbers.ravel())[1:])[:_PIECES]
    regions = [side] + [numbers == number for number in largest if count > 1]
    cells = grid.to_physical(np.argwhere(side))
    margin = 0.25 * np.ptp(cells, axis=0).max() + 2 * grid.spacing.max()
    near = grid.cropped(grid.box_around([cells.min(axis=0) - margin, cells.max(axis=0) + margin]))
    shrink = max((near.size / _SAMPLES[grid.ndim]) ** (1 / grid.ndim), 1)
    coarse = near.resized(tuple(max(round(n / shrink), min(n, 8)) for n in near.shape))
    phi = signed_distance(downsample(side, grid, coarse) >= 0.5, coarse.spacing)
    fits = [
        template.descend(phi, coarse, pose, steps=12)
        for region in regions
        for pose in template.poses_like(region, grid)
    ]
    least = min(energy for _, energy in fits)
    return next(pose for pose, energy in fits if energy <= 1.02 * least)
