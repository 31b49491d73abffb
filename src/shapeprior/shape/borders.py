"""Examples that their image's border cuts off: beyond the frame a mask is unknown, not empty."""

from collections.abc import Sequence

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import in_view
from shapeprior.shape.alignment import crop_to_object
from shapeprior.shape.distance import signed_distance
from shapeprior.shape.prior import ShapePrior

_CUT = 0.4  # share of the object's widest section that must lie on the border
_FEWEST_WHOLE = 3


def whole_objects(masks: Sequence[Image], value: int) -> dict[int, Image]:
    """Return the box around the label `value` in each mask that has it, by position in `masks`.

    An object that runs out of its frame is completed from those that do not. Where most do, the
    cut is taken as part of the shape.
    """
    objects, cut = {}, []
    for index, mask in enumerate(masks):
        if (inside := mask.array == value).any():
            objects[index] = crop_to_object(mask.with_array(inside))
            if _is_cut(inside, objects[index].array):
                cut.append(index)
    whole = [item for index, item in objects.items() if index not in cut]
    if cut and len(whole) >= max(_FEWEST_WHOLE, len(cut)):
        prior = ShapePrior.learn(whole[:: len(whole) // 64 + 1])
        for index in cut:
            item = crop_to_object(objects[index], margin=max(objects[index].shape) // 2)
            seen = in_view(masks[index].grid, item.grid)
            target = prior.track(item.grid, seen).target(signed_distance(item.array, item.spacing))
            objects[index] = crop_to_object(item.with_array(np.where(seen, item.array, target < 0)))
    return objects


def _is_cut(inside: Array, cropped: Array) -> bool:
    for axis in range(inside.ndim):
        contact = max(np.count_nonzero(inside.take(end, axis)) for end in (0, -1))
        across = tuple(other for other in range(inside.ndim) if other != axis)
        if contact and contact >= _CUT * cropped.sum(axis=across).max():
            return True
    return False
