"""Figures of a mean image and of its principal modes."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from shapeprior.atlas.means import Mean
from shapeprior.report.panels import Plot, show, shrunk, window_of

_DEVIATIONS = 2


def summary_figure(mean: Mean) -> Plot:
    """Draw the pixel mean, the mean, the spread of the aligned images, and the contrast."""
    volume = mean.image.ndim == 3
    figure = Plot((11, 5.5) if volume else (13, 3.6))
    panels = figure.subplots(*((2, 2) if volume else (1, 4))).ravel()
    image = shrunk(mean.image)
    window = window_of(image)
    show(panels[0], shrunk(mean.pixel_mean), window, "Pixel mean")
    show(panels[1], image, window, f"Mean of {mean.statuses.count('ok')} aligned")
    variance = shrunk(mean.variance)
    spread = variance.with_array(np.sqrt(variance.array))
    top = float(spread.array.max())
    show(panels[2], spread, (0, top or 1), f"Standard deviation, 0 to {top:.3g}", "magma")
    panels[3].plot(mean.contrast, marker="o")
    panels[3].set(title="Contrast", xlabel="Round (0 is the pixel mean)", ylim=(0, None))
    panels[3].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def modes_figure(mean: Mean) -> Plot | None:
    """Draw the mean two standard deviations either way along each mode; None without modes."""
    image = shrunk(mean.image)
    kinds = {"Deformation": mean.deformation_modes, "Intensity": mean.intensity_modes}
    counts = [len(modes.shares) for modes in kinds.values() if modes is not None]
    if not any(counts):
        return None
    window, width = window_of(image), 4.0 if image.ndim == 3 else 2.4
    height = 1.9 if image.ndim == 3 else 2.5
    figure = Plot((4 * width, height * max(counts)))
    figure.set_layout_engine(None)  # fitting a layout to so many panels would triple the time
    edge, head = (0.05 if image.ndim == 1 else 0.01), 0.14 / max(counts)
    margins = {"left": edge, "right": 0.99, "top": 1 - head, "bottom": 3 * edge / max(counts)}
    cells = figure.add_gridspec(max(counts), 4, wspace=5 * edge, hspace=0.15 + 5 * edge, **margins)
    for kind, (name, modes) in enumerate(kinds.items()):
        if modes is None:
            continue
        draw = modes.moved if modes is mean.deformation_modes else modes.added
        for mode, share in enumerate(modes.shares):
            for side, deviations in enumerate((-_DEVIATIONS, _DEVIATIONS)):
                panel = figure.add_subplot(cells[mode, 2 * kind + side])
                title = f"{name} {mode + 1} ({share:.0%}), {deviations:+d} SD"
                show(panel, image.with_array(draw(image, mode, deviations)), window, title)
    return figure
