"""Intensities that do not depend on a scanner's scale, the bit depth or how grey was saved."""

from dataclasses import dataclass

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import downsample, in_view

_LIMIT = 6.0  # in spreads; keeps a hot pixel from dominating a filter


def distinct_channels(image: Image) -> int:
    """Count the channels, taking grey that was saved as RGB for one."""
    values = image.array
    if image.channels == 3 and all(np.array_equal(values[..., 0], values[..., c]) for c in (1, 2)):
        return 1
    return image.channels


@dataclass(frozen=True, eq=False)
class Normalised:
    """An image that is read on any grid with a typical value of 0 and a spread of 1."""

    values: Array
    grid: Grid
    centre: Array
    spread: Array

    @classmethod
    def of(cls, image: Image, channels: int, overview: Grid) -> Normalised:
        """Measure `image` on the coarse grid `overview`, and give it `channels` channels."""
        values = _with_channels(image, channels)
        if not np.isfinite(values).all():
            raise InputError("The image has NaN or infinite pixels. Replace them with numbers.")
        samples = downsample(values, image.grid, overview)[in_view(image.grid, overview)]
        # The channels of a colour picture share one scale, which keeps its hues.
        is_colour = channels == 3 and image.ndim == 2
        columns = [samples.ravel()] if is_colour else list(samples.T)
        centre, spread = np.array([_centre_and_spread(c) for c in columns], np.float32).T
        return cls(values, image.grid, centre, spread)

    def on(self, grid: Grid) -> Array:
        """Return float32 values (*grid.shape, channels); the edge repeats beyond the frame."""
        values = downsample(self.values, self.grid, grid)
        values -= self.centre
        values /= self.spread
        return np.clip(values, -_LIMIT, _LIMIT, out=values)


def _with_channels(image: Image, channels: int) -> Array:
    values = image.as_float()
    if image.channels == channels:
        return values
    if (image.channels, channels) == (3, 1):
        return values @ np.array([[0.299], [0.587], [0.114]], np.float32)
    if (image.channels, channels) == (1, 3) and image.ndim == 2:
        return np.repeat(values, 3, axis=-1)
    raise InputError(
        f"The image has {image.channels} channel(s), but the examples have {channels}. "
        "Give images with the examples' channels."
    )


def _centre_and_spread(samples: Array) -> tuple[float, float]:
    samples = samples.astype(float)
    content = samples[samples > samples.min()]  # padding says nothing about the scale
    if len(content) < 0.1 * len(samples):
        content = samples
    trimmed = np.clip(content, *np.percentile(content, [2, 98]))
    return trimmed.mean(), max(trimmed.std(), 0.3 * samples.std()) or 1.0
