"""Matplotlib figures that need no pyplot, and panels that show an image."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shapeprior.atlas.samples import at_most
from shapeprior.grid.image import Image
from shapeprior.grid.overlay import overlay
from shapeprior.grid.sampling import downsample

_DRAWN = {1: 2000, 2: 150_000, 3: 600_000}  # samples


class Plot(Figure):
    """A figure that a notebook shows whether or not pyplot has been used there."""

    def __init__(self, figsize: tuple[float, float]) -> None:
        super().__init__(figsize, layout="constrained")

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def shrunk(image: Image) -> Image:
    """Return no more samples of `image` than a panel can show."""
    grid = at_most(image.grid, _DRAWN[image.ndim])
    return Image(downsample(image.as_float(), image.grid, grid), affine=grid.affine)


def window_of(image: Image) -> tuple[float, float]:
    low, high = float(image.array.min()), float(image.array.max())
    return low, high if high > low else low + 1


def show(
    panel: Axes, image: Image, window: tuple[float, float], title: str, colours: str = "gray"
) -> None:
    """Plot a curve, or show a picture or a volume's three middle planes."""
    panel.set_title(title, fontsize=10)
    low, high = window
    if image.ndim == 1:
        panel.plot(image.grid.points()[:, 0], image.array)
        panel.set_ylim(low - (high - low) / 10, high + (high - low) / 10)
        return
    shown = overlay(image, np.zeros(image.shape, bool), window=window)
    panel.imshow(shown if image.channels == 3 else shown[..., 0], colours, vmin=0, vmax=255)
    panel.set_axis_off()
