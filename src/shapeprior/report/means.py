"""Figures of a mean image and of its principal modes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shapeprior.atlas.means import Mean
from shapeprior.atlas.samples import at_most
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.overlay import overlay
from shapeprior.grid.sampling import downsample

_DRAWN = {1: 2000, 2: 150_000, 3: 600_000}  # samples
_DEVIATIONS = 2


def summary_figure(mean: Mean) -> Figure:
    """Draw the pixel mean, the mean, the spread of the aligned images, and the contrast."""
    volume = mean.image.ndim == 3
    figure = Figure((11, 5.5) if volume else (13, 3.6), layout="constrained")
    panels = figure.subplots(*((2, 2) if volume else (1, 4))).ravel()
    image = _small(mean.image)
    window = _window(image)
    _show(panels[0], _small(mean.pixel_mean), window, "Pixel mean")
    _show(panels[1], image, window, f"Mean of {mean.statuses.count('ok')} aligned")
    variance = _small(mean.variance)
    spread = variance.with_array(np.sqrt(variance.array))
    top = float(spread.array.max())
    _show(panels[2], spread, (0, top or 1), f"Standard deviation, 0 to {top:.3g}", "magma")
    panels[3].plot(mean.contrast, marker="o")
    panels[3].set(title="Contrast", xlabel="Round (0 is the pixel mean)", ylim=(0, None))
    panels[3].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def modes_figure(mean: Mean) -> Figure | None:
    """Draw the mean two standard deviations either way along each mode; None without modes."""
    image = _small(mean.image)
    kinds = {"Deformation": mean.deformation_modes, "Intensity": mean.intensity_modes}
    counts = [len(modes.shares) for modes in kinds.values() if modes is not None]
    if not any(counts):
        return None
    window, width = _window(image), 4.0 if image.ndim == 3 else 2.4
    height = 1.9 if image.ndim == 3 else 2.5
    figure = Figure((4 * width, height * max(counts)), layout="constrained")
    cells = figure.add_gridspec(max(counts), 4)
    for kind, (name, modes) in enumerate(kinds.items()):
        if modes is None:
            continue
        draw = modes.moved if modes is mean.deformation_modes else modes.added
        for mode, share in enumerate(modes.shares):
            for side, deviations in enumerate((-_DEVIATIONS, _DEVIATIONS)):
                panel = figure.add_subplot(cells[mode, 2 * kind + side])
                title = f"{name} {mode + 1} ({share:.0%}), {deviations:+d} SD"
                _show(panel, image.with_array(draw(image, mode, deviations)), window, title)
    return figure


def _small(image: Image) -> Image:
    grid = at_most(image.grid, _DRAWN[image.ndim])
    return Image(downsample(image.as_float(), image.grid, grid), affine=grid.affine)


def _window(image: Image) -> tuple[float, float]:
    low, high = float(image.array.min()), float(image.array.max())
    return low, high if high > low else low + 1


def _show(
    panel: Axes, image: Image, window: tuple[float, float], title: str, colours: str = "gray"
) -> None:
    """Plot a curve, or show a picture or a volume's three middle planes."""
    panel.set_title(title, fontsize=10)
    low, high = window
    if image.ndim == 1:
        panel.plot(image.grid.points()[:, 0], image.array)
        panel.set_ylim(low - (high - low) / 10, high + (high - low) / 10)
        return
    levels: Array = np.clip((image.array - low) * (255 / (high - low)), 0, 255).astype(np.uint8)
    shown = overlay(image.with_array(levels), np.zeros(image.shape, bool))
    panel.imshow(shown if image.channels == 3 else shown[..., 0], colours, vmin=0, vmax=255)
    panel.set_axis_off()
