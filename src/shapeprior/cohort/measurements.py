"""The size of each label of a mask, in physical units."""

import itertools

import numpy as np

from shapeprior.files.writing import Row
from shapeprior.grid.geometry import Array, bounding_box
from shapeprior.grid.image import Image

MEASUREMENT_COLUMNS = ("label", "area", "perimeter", "volume", "surface", "diameter", "unit")

_MOST_TO_COMPARE = 4000  # points; for more, a convex hull repays the time that SciPy takes to load


def measure(image: Image, mask: Array, label: int) -> Row:
    """Return a label's area and perimeter (2D) or volume and surface (3D), and longest diameter.

    "unit" is the unit of length, such as "px" or "mm"; areas are in its square. Holes, and cuts by
    the frame, count as boundary.
    """
    whole, steps = mask == label, image.affine[:-1, :-1]
    inside = whole[bounding_box(whole)]
    size = float(np.count_nonzero(inside) * image.grid.cell_volume)
    rest = (_boundary(inside, steps), _diameter(inside, steps)) if size else (0.0, 0.0)
    names = ("volume", "surface") if image.ndim == 3 else ("area", "perimeter")
    figures = dict(zip((*names, "diameter"), (size, *rest), strict=True))
    return {"label": int(label), **figures, "unit": image.unit}


def _boundary(inside: Array, steps: Array) -> float:
    """Measure by Crofton's formula, from how often lines of samples cross the boundary.

    The crossings along a direction u give the integral of |u . n| over the boundary. They are
    weighted so that the sum of |u . n| is as near 1 as can be for every normal n.
    """
    spacing, count = np.linalg.norm(steps, axis=0), np.count_nonzero(inside)
    offsets = _offsets(spacing)
    crossings = []
    for offset in offsets:
        here, there = (
            inside[tuple(slice(k, None) if k >= 0 else slice(k) for k in sign * offset)]
            for sign in (1, -1)
        )
        crossings.append(2 * (count - np.count_nonzero(here & there)))
    shadows = np.abs(_normals(inside.ndim) @ steps @ offsets.T)
    weights = np.linalg.lstsq(shadows, np.ones(len(shadows)))[0]
    weights /= (shadows @ weights).mean()  # which makes a ball exact
    return float(weights @ crossings * abs(np.linalg.det(steps)))


def _offsets(spacing: Array) -> Array:
    """Return index steps (n, d) that spread over the physical directions: 8 in 2D, 13 in 3D."""
    reach = 2 if len(spacing) == 2 else 1
    cube = np.array(list(itertools.product(range(-reach, reach + 1), repeat=len(spacing))))
    offsets = cube[len(cube) // 2 + 1 :] * np.rint(spacing.max() / spacing).astype(int)
    return np.unique(offsets // np.gcd.reduce(offsets, axis=1)[:, None], axis=0)


def _normals(ndim: int, count: int = 1000) -> Array:
    """Return unit vectors (count, ndim) spread evenly over half a circle or half a sphere."""
    share = (np.arange(count) + 0.5) / count
    if ndim < 3:
        return np.stack([np.cos(np.pi * share), np.sin(np.pi * share)], axis=1)[:, :ndim]
    angle, radius = np.pi * (3 - 5**0.5) * np.arange(count), np.sqrt(1 - share**2)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), share], axis=1)


def _diameter(inside: Array, steps: Array) -> float:
    """Return the longest distance between the middles of two samples' faces."""
    outermost = inside.copy()
    for axis in range(inside.ndim):
        ends = np.zeros_like(inside)
        last = inside.shape[axis] - 1 - np.flip(inside, axis).argmax(axis, keepdims=True)
        for end in (inside.argmax(axis, keepdims=True), last):
            np.put_along_axis(ends, end, True, axis)
        outermost &= ends
    faces = np.concatenate([np.eye(inside.ndim), -np.eye(inside.ndim)]) / 2
    points = (np.argwhere(outermost)[:, None] + faces).reshape(-1, inside.ndim) @ steps.T
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    radii = np.linalg.norm(points, axis=1)
    at_least = np.linalg.norm(points - points[radii.argmax()], axis=1).max()
    points = points[radii + radii.max() >= at_least * (1 - 1e-9)]
    if len(points) > _MOST_TO_COMPARE:
        from scipy.spatial import ConvexHull

        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    squares = (points**2).sum(axis=1)
    blocks = (slice(start, start + 256) for start in range(0, len(points), 256))
    longest = max((squares[b, None] + squares - 2 * points[b] @ points.T).max() for b in blocks)
    return float(np.sqrt(longest))
