"""How well two binary masks on one grid agree."""

import numpy as np

from shapeprior.grid.geometry import Array, Grid

AREA_GRADES = {"accurate": 0.05, "fair": 0.15, "failed": np.inf}


def dice(found: Array, truth: Array) -> float:
    """Return twice the overlap over the sum of both sizes; two empty masks score 1."""
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(np.logical_and(found, truth)) / total) if total else 1.0


def area_error(found: Array, truth: Array) -> float:
    """Return the difference in area or volume over the truth's; 0 or 1 for an empty truth."""
    ours, theirs = np.count_nonzero(found), np.count_nonzero(truth)
    return float(abs(ours / theirs - 1) if theirs else ours > 0)


def area_grade(error: float) -> str:
    """Return the first of `AREA_GRADES` whose limit an `area_error` does not pass."""
    return next(grade for grade, limit in AREA_GRADES.items() if error <= limit)


def surface_distances(found: Array, truth: Array, grid: Grid) -> tuple[float, float]:
    """Return the 95% Hausdorff distance and the mean surface distance, in physical units.

    A surface is the samples of a mask that share a face with the background or the frame. The
    first figure is the larger of the two directions' 95th percentiles; the second is the mean
    over both surfaces. If just one mask is empty, both are the frame's diagonal.
    """
    from scipy.spatial import KDTree  # slow to import, and `dice` does without it

    if not (found.any() and truth.any()):
        diagonal = float(np.linalg.norm(grid.corners[-1] - grid.corners[0]))
        return (diagonal, diagonal) if found.any() or truth.any() else (0.0, 0.0)
    ours, theirs = (grid.to_physical(_surface(mask)) for mask in (found, truth))
    both = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
    return float(max(np.percentile(one, 95) for one in both)), float(np.concatenate(both).mean())


def _surface(mask: Array) -> Array:
    """Return the indices (n, d) of the surface samples."""
    padded = np.pad(mask.astype(bool, copy=False), 1)
    indices = np.argwhere(padded)
    steps = np.eye(mask.ndim, dtype=int)
    inner = np.all([padded[tuple((indices + step).T)] for step in (*steps, *-steps)], axis=0)
    return indices[~inner] - 1
