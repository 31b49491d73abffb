"""Whether an object has a side."""

from collections.abc import Sequence

import numpy as np

from shapeprior.appearance.features import brightness
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import downsample
from shapeprior.model.framing import Frame
from shapeprior.model.lessons import Lesson


def mirror_axes(lessons: Sequence[Lesson], frame: Frame) -> list[int]:
    """Return the frame's axes along which a mirrored example could pass for a real one.

    Its labels must match the other examples as well as it does unmirrored, and the object must
    not keep to one side of the image.
    """
    if len(lessons) < 4:
        return []
    lessons, corners = lessons[:100], frame.grid.corners
    grid = Grid.covering(np.r_[corners, -corners], np.ptp(corners, axis=0) / 24)
    labels, greys, places = [], [], []
    for lesson in lessons:
        view, scene, placed = lesson.detail, lesson.scene.grid, grid.moved(lesson.pose.matrix)
        labels.append(downsample(view.labels, view.grid, placed))
        greys.append(brightness(downsample(view.values, view.grid, placed)))
        places.append((lesson.pose.position - scene.centre) / np.ptp(scene.corners, axis=0))
    centred = np.abs(np.mean(places, axis=0)) < 0.05 + 0.5 * np.std(places, axis=0)
    stacks = np.array(labels), np.array(greys)
    return [
        axis
        for axis in range(grid.ndim)
        if centred[axis] and all(_gap(s, np.flip(s, axis + 1)) < 1.2 * _gap(s, s) for s in stacks)
    ]


def _gap(examples: Array, queries: Array) -> float:
    """Return the mean squared distance from each query to the nearest example but its own."""
    one, other = examples.reshape(len(examples), -1), queries.reshape(len(queries), -1)
    squared = (one**2).sum(axis=1) + (other**2).sum(axis=1)[:, None] - 2 * other @ one.T
    np.fill_diagonal(squared, np.inf)
    return float(squared.min(axis=1).mean())
