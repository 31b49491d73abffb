"""Small pictures of shapes, from their signed distance maps."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL.ImageColor import getrgb

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHAPE, MADE, FLAW, OTHER = "#3a6ea5", "#d98a1f", "#d62839", "#999999"


def silhouette(phi: Array, colour: str = SHAPE) -> Array:
    """Return RGBA values (rows, columns, 4) of a 2D shape, or of a 3D one lit from the front.

    A 3D shape is seen along its array's shortest axis, with the longest across.
    """
    light = np.ones(())
    if phi.ndim == 3:
        shortest, middle, longest = np.argsort(phi.shape, kind="stable")
        phi = np.flip(phi.transpose(middle, longest, shortest), (0, 2))
        depth = np.where(phi.min(axis=2) < 0, (phi < 0).argmax(axis=2), phi.shape[2] / 2)
        slopes = np.gradient(gaussian(depth, [1, 1]))
        light = 0.45 + 0.75 / np.sqrt(1 + slopes[0] ** 2 + slopes[1] ** 2)
        phi = phi.min(axis=2)
    rgb = np.broadcast_to(np.clip(light[..., None] * getrgb(colour) / 255, 0, 1), (*phi.shape, 3))
    return np.dstack([rgb, phi < 0])


def draw_shape(axes: Axes, phi: Array, title: str = "", colour: str = SHAPE) -> None:
    """Fill `axes` with one shape under a title."""
    axes.imshow(silhouette(phi, colour), interpolation="antialiased")
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.set_axis_off()


def gallery(rows: Sequence[Sequence[tuple[Array, str, str]]], title: str) -> Figure:
    """Return a figure of rows of (distance map, title, colour), all of one array shape."""
    from shapeprior.report.panels import Plot  # reports draw silhouettes without Matplotlib

    height, width = silhouette(rows[0][0][0]).shape[:2]
    columns, side = max(map(len, rows)), 1.6 / max(height, width)
    size = max(columns * max(side * width, 1.3), 6), len(rows) * (side * height + 0.4) + 0.4
    figure = Plot(size)
    figure.suptitle(title, parse_math=False)
    for number, row in enumerate(rows):
        for column, cell in enumerate(row, 1):
            draw_shape(figure.add_subplot(len(rows), columns, number * columns + column), *cell)
    return figure
