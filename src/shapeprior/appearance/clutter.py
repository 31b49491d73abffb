"""Drawn clutter with the statistics of photos: shapes of all sizes that overlap like leaves."""

from functools import cache

import numpy as np
import PIL.Image
import PIL.ImageDraw
from numpy.random import Generator

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array

_SIDE = 224
_PICTURES = 40


def clutter(channels: int, rng: Generator) -> Array:
    """Return one of a fixed stock of pictures (224, 224, channels), roughly normalised."""
    picture = _picture(int(rng.integers(_PICTURES)))
    return picture if channels == 3 else picture[..., np.arange(channels) % 3]


@cache
def _picture(seed: int) -> Array:
    rng = np.random.default_rng(seed)
    tints = rng.normal(0, rng.uniform(0, 45), (4, 3)) * rng.random((4, 1))
    palette = rng.uniform(15, 240, (8, 1)) + np.tile(tints, (2, 1))
    canvas = PIL.Image.new("RGB", (2 * _SIDE, 2 * _SIDE), (128, 128, 128))
    pen, slant = PIL.ImageDraw.Draw(canvas), rng.uniform(0, np.pi)

    def colour() -> tuple[int, ...]:
        return tuple(np.clip(rng.choice(palette) + rng.normal(0, 14), 0, 255).astype(int).tolist())

    # Large shapes come first, and small ones gather in places, leaving others plain.
    hubs = rng.uniform(0, 2 * _SIDE, (8, 2))
    for size in np.geomspace(260, 6, int(rng.integers(60, 420))):
        centre = rng.choice(hubs) + rng.normal(0, 40 + size, 2)
        angle = slant + rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
        along, across = size * np.array(
            [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        )
        kind, width = rng.random(), int(rng.integers(1, 7))
        if kind < 0.35:
            corners = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) * rng.uniform(0.2, 1, 2)
            corners += rng.normal(0, rng.uniform(0, 0.4), (4, 2))
            pen.polygon((centre + corners @ [along, across]).ravel().tolist(), colour())
        elif kind < 0.65:
            radii = size * rng.uniform(0.3, 0.9, 2)
            box = [*(centre - radii), *(centre + radii)]
            fill, edge = (colour(), None) if kind < 0.55 else (None, colour())
            pen.ellipse(box, fill, edge, width)
        else:
            ink, count = colour(), 1 if kind < 0.9 else int(rng.integers(3, 20))
            for offset in np.arange(count)[:, None] * across / size * width * rng.uniform(2, 4):
                ends = centre + offset + np.outer([-1.5, 1.5], along)
                pen.line(ends.ravel().tolist(), ink, width)
    values = np.asarray(canvas.reduce(2), np.float32) / 60 - 2.1
    for sigma in (0.5, 1.5, 12):
        grain = gaussian(rng.standard_normal((_SIDE, _SIDE, 1), np.float32), [sigma] * 2)
        values += grain * np.float32(rng.uniform(0, 0.55) ** 2 / grain.std())
    return values
