"""A filter bank that describes each pixel and its surroundings."""

from collections.abc import Iterator

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import in_parts


def pixel_features(values: Array, spacing: Array) -> Iterator[Array]:
    """Yield maps (*shape) of order 1 from normalised `values` (*shape, channels).

    Filter widths are multiples of the finest `spacing`, and equal in physical space on all axes.
    """
    steps = spacing.min() / spacing
    grey = brightness(values)
    wide, middle, fine = in_parts(lambda width: gaussian(grey, width * steps), (6, 2.5, 1))
    yield from (grey, fine, middle, wide)
    for channel in range(values.shape[-1] - 1):
        tint = 2 * (values[..., channel] - grey)
        yield from (tint, gaussian(tint, 2 * steps), gaussian(tint, 6 * steps))
    edges, broad = in_parts(lambda smooth: edge_strength(smooth, steps), (fine, middle))
    busy, grain = in_parts(
        lambda pair: gaussian(*pair), [(edges, 4 * steps), (np.abs(grey - fine), 1.5 * steps)]
    )
    yield from (edges, busy, broad, np.sqrt(grain) * 3)
    for axis, step in enumerate(steps):
        for smooth, reach in ((fine, 2), (middle, 6)):
            for side in (-1, 1):
                shifted = np.arange(grey.shape[axis]) + side * max(round(reach * step), 1)
                yield smooth.take(shifted, axis=axis, mode="clip")


def brightness(values: Array) -> Array:
    """Return the mean over the last axis."""
    return values @ np.full(values.shape[-1], 1 / values.shape[-1], np.float32)


def edge_strength(grey: Array, steps: Array) -> Array:
    """Return the root of the gradient's length; `steps` scales each axis's differences."""
    total = np.zeros_like(grey)
    for axis, step in enumerate(steps):
        if grey.shape[axis] > 1:
            total += np.square(np.gradient(grey, axis=axis) * np.float32(step))
    return 2 * np.sqrt(np.sqrt(total))
