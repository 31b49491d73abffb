"""Exact signed distance maps."""

import math

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import kernel


def signed_distance(mask: Array, spacing: ArrayLike = 1.0) -> Array:
    """Return each sample's distance to the faces between inside and outside cells, as float32.

    `mask` has 1 to 3 axes and `spacing` one size for each. Distances are physical and negative
    inside, so the zero level lies halfway between sample centres. The frame's border is no
    boundary: an empty or a full mask gives plus or minus the frame's diagonal everywhere.
    """
    inside = np.ascontiguousarray(mask, bool)
    steps = np.broadcast_to(np.asarray(spacing, float), inside.ndim)
    far = np.float32(np.sum((steps * inside.shape) ** 2))
    squares = np.where(inside, -far, far)
    for axis, count in enumerate(inside.shape):
        lines = squares.reshape(math.prod(inside.shape[:axis]), count, -1)
        _spread(lines, float(steps[axis]), float(far))
    return np.copysign(np.sqrt(np.abs(squares)), squares)


def redistance(phi: Array, spacing: ArrayLike = 1.0) -> Array:
    """Return the signed distance map of `phi` < 0, keeping `phi` within a cell of its zero level.

    What is kept places the outline between the samples.
    """
    cell = float(np.asarray(spacing).max())
    exact = signed_distance(phi < 0, spacing)
    return np.where(np.abs(exact) < cell, np.clip(phi, -cell, cell), exact).astype(np.float32)


@kernel
def _spread(squares: Array, step: float, far: float) -> None:
    """Extend signed squared distances along the middle axis, in place.

    Each face between two cells carries a parabola; a sample takes the lowest one. Nothing
    beyond a change of sign can be nearer than that change, so each run of one sign stands alone.
    """
    count = squares.shape[1]
    area = step * step
    faces, heights, starts = np.empty(count + 1), np.empty(count + 1), np.empty(count + 1)
    for outer in range(squares.shape[0]):
        for inner in range(squares.shape[2]):
            line = squares[outer, :, inner]
            first = 0
            while first < count:
                sign = -1.0 if line[first] < 0 else 1.0
                stop = first + 1
                while stop < count and line[stop] * sign > 0:
                    stop += 1
                top = -1
                for face in range(max(first, 1), min(stop, count - 1) + 1):
                    square = 0.0
                    if first < face < stop:
                        square = min(line[face - 1] * sign, line[face] * sign)
                        if square >= far:
                            continue
                    place = face - 0.5
                    height = square + area * place * place
                    while top >= 0 and height - heights[top] <= starts[top] * (place - faces[top]):
                        top -= 1
                    start = (height - heights[top]) / (place - faces[top]) if top >= 0 else -1e30
                    top += 1
                    faces[top], heights[top], starts[top] = place, height, start
                if top >= 0:
                    lowest = 0
                    for i in range(first, stop):
                        slope = 2 * area * i
                        while lowest < top and starts[lowest + 1] < slope:
                            lowest += 1
                        square = heights[lowest] - slope * faces[lowest] + area * i * i
                        line[i] = sign * min(line[i] * sign, square)
                first = stop
