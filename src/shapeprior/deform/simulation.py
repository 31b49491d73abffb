"""The random model: a template under a random diffeomorphism, plus noise."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.deform.fields import warp, warp_labels
from shapeprior.deform.transforms import Flow
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image


def random_field(
    shape: tuple[int, ...],
    rng: np.random.Generator,
    amplitude: float = 0.1,
    splines: int = 2,
    pinned: bool = True,
) -> Array:
    """Draw a diffeomorphism's displacement, float32 (d, *shape) in samples.

    Its velocity has `splines` B-splines an axis, each coefficient uniform within `amplitude`
    of that axis's length. With `pinned` the border stays in place.
    """
    flow = _flow(tuple(shape), splines, pinned)
    coefficients = rng.uniform(-amplitude, amplitude, (len(shape), splines ** len(shape)))
    return flow.displacement(coefficients * np.array(shape)[:, None])


def simulate(
    template: Image | ArrayLike,
    count: int,
    *,
    labels: ArrayLike | None = None,
    amplitude: float = 0.1,
    splines: int = 2,
    noise: float = 0.0,
    seed: int | np.random.Generator | None = 0,
) -> tuple[Array, Array | None]:
    """Draw `count` deformed, noisy copies of `template`, and of its `labels` if given.

    `amplitude` and `splines` are those of `random_field`, and `noise` is the standard deviation
    of Gaussian noise in the template's own units. Returns the images, stacked as float32, and
    the stacked labels or None.
    """
    image = template if isinstance(template, Image) else Image(template)
    if count < 1 or amplitude < 0 or noise < 0:
        raise InputError(
            f"count={count}, amplitude={amplitude} and noise={noise} are not usable. "
            "Give a count of 1 or more, and no negative size."
        )
    if labels is not None and np.shape(labels) != image.shape:
        raise InputError(
            f"Labels of shape {np.shape(labels)} do not fit a template of shape {image.shape}. "
            "Give both on one grid."
        )
    rng = np.random.default_rng(seed)
    images, masks = [], []
    for _ in range(count):
        field = random_field(image.shape, rng, amplitude, splines)
        grain = rng.standard_normal(image.array.shape, np.float32)
        images.append(warp(image.array, field) + np.float32(noise) * grain)
        if labels is not None:
            masks.append(warp_labels(np.asarray(labels), field))
    return np.stack(images), np.stack(masks) if masks else None


@lru_cache(maxsize=8)
def _flow(shape: tuple[int, ...], splines: int, pinned: bool) -> Flow:
    return Flow(shape, splines, pinned)
