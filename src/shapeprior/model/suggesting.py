"""Choosing the images that are most worth outlining next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.atlas.descriptors import edges, shades, unit_rows
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import downsample
from shapeprior.model.model import Model

_SIDE = {1: 256, 2: 64, 3: 24}  # samples along each axis of a thumbnail
_SHADES = 0.4  # their weight beside the edges'
_DOUBTS = (0.005, 0.5)  # an image with no object must not outweigh all the others
_MOST_COMPARED = 3000


@dataclass(frozen=True, eq=False)
class Impression:
    """An image's `look` as a vector, and a model's `confidence` in it if there is a model."""

    ndim: int
    look: Array
    confidence: float | None

    @classmethod
    def of(cls, image: Image, model: Model | None = None) -> Impression:
        """Describe the whole image, or with a model the part that holds the object."""
        view, confidence = image.grid, None
        if model is not None:
            result = model.segment(image)
            confidence = result.confidence
            if result.mask.any():
                view = view.cropped(view.box_around(view.to_physical(np.argwhere(result.mask)), 2))
        # Laid out in physical space, so the way a file stores its axes changes nothing.
        grid = Grid.covering(view.corners, np.ptp(view.corners, axis=0) / _SIDE[image.ndim])
        values = downsample(image.as_float(), image.grid, grid).astype(float)
        if image.channels != 3:
            values = values.mean(axis=-1, keepdims=True).repeat(3, axis=-1)
        values = ((values - values.mean()) / (values.std() or 1)).astype(np.float32)[None]
        look = np.concatenate([edges(values)[0], _SHADES * unit_rows(shades(values))[0]])
        return cls(image.ndim, look, confidence)


def most_worthwhile(impressions: Sequence[Impression], count: int) -> list[tuple[int, int]]:
    """Return up to `count` indices, the best first, each with how many images it is nearest to.

    Each choice is the image that most resembles the images which resemble no earlier choice.
    These count in proportion to the error that the model expects in them.
    """
    doubts = np.clip([1 - (each.confidence or 0) for each in impressions], *_DOUBTS)
    shuffled = np.random.default_rng(0).permutation(len(doubts))
    kept = np.sort(shuffled[np.argsort(-doubts[shuffled], kind="stable")[:_MOST_COMPARED]])
    looks = np.array([impressions[n].look for n in kept], float)
    lengths = np.square(looks).sum(axis=1)
    squares = np.maximum(lengths[:, None] + lengths - 2 * looks @ looks.T, 0)
    distinct = squares[squares > 1e-9]
    likeness = np.exp(-2 * squares / (np.median(distinct) if len(distinct) else 1))
    # A sure image that resembles doubtful ones shares their look, but not their difficulty.
    likeness *= np.minimum(doubts[kept, None] / doubts[kept], 1)
    covered = np.zeros(len(kept))
    chosen: list[int] = []
    for _ in range(min(count, len(kept))):
        gains = np.maximum(likeness - covered, 0) @ doubts[kept]
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    nearest = squares[chosen].argmin(axis=0)
    nearest[chosen] = range(len(chosen))
    return list(zip(kept[chosen].tolist(), np.bincount(nearest).tolist(), strict=True))
