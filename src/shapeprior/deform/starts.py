"""Where a registration may begin, whatever the two fields of view."""

import numpy as np
from scipy import fft
from scipy.spatial.transform import Rotation

from shapeprior.deform.aligner import reduced
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.pose import rotation_matrix
from shapeprior.grid.sampling import in_view, resample

_LEAST_OVERLAP = 0.4


def starting_shifts(
    fixed: Array, grid: Grid, moving: Array, other: Grid, spacing: float, by_edges: bool
) -> list[Array]:
    """Return distinct physical translations from `grid` to `other`, as matrices.

    They join the centres, trust the headers, and take the best correlation of the images (of
    their edges, with `by_edges`) over all shifts of about `spacing`.
    """
    fixed, coarse = reduced(fixed.mean(axis=-1), grid, spacing)
    moving, other = reduced(moving.mean(axis=-1), other, spacing)
    box = Grid.covering(coarse.to_index(other.corners), 1).moved(coarse.affine)
    moving = resample(moving, other, box)
    if by_edges:
        fixed, moving = _edges(fixed), _edges(moving)
    offset = _best_offset(fixed, moving, in_view(other, box))
    found = box.to_physical(offset) - coarse.affine[:-1, -1]
    shifts: list[Array] = []
    for shift in (other.centre - grid.centre, np.zeros(grid.ndim), found):
        if all(np.linalg.norm(shift - known) > spacing for known in shifts):
            shifts.append(shift)
    return [homogeneous(np.eye(grid.ndim), shift) for shift in shifts]


def starting_turns(grid: Grid) -> list[Array]:
    """Return rotations about the centre: by steps of 30° in 2D, and a cube's 24 in 3D."""
    if grid.ndim == 1:
        return []
    steps = [rotation_matrix(angle) for angle in np.arange(12) * np.pi / 6]
    turns = steps if grid.ndim == 2 else Rotation.create_group("O").as_matrix()
    return [homogeneous(turn, grid.centre - turn @ grid.centre) for turn in turns]


def _edges(values: Array) -> Array:
    slopes = [np.gradient(values, axis=axis) for axis, n in enumerate(values.shape) if n > 1]
    return np.linalg.norm(slopes, axis=0)


def _best_offset(fixed: Array, moving: Array, seen: Array) -> Array:
    """Return the index in `moving` of `fixed`'s first sample where the two correlate best."""
    sides = [
        fft.next_fast_len(a + b - 1, True) for a, b in zip(fixed.shape, seen.shape, strict=True)
    ]
    axes = tuple(range(1, fixed.ndim + 1))
    fixed, moving = fixed - fixed.mean(), (moving - moving.mean()) * seen
    first = fft.rfftn(np.array([np.ones_like(fixed), fixed, fixed**2]), sides, axes).conj()
    second = fft.rfftn(np.array([seen, moving, moving**2]), sides, axes)
    products = first[[0, 1, 2, 0, 0, 1]] * second[[0, 0, 0, 1, 2, 1]]
    count, f, ff, m, mm, fm = fft.irfftn(products, sides, axes)
    count = np.maximum(count, 1)
    f_spread = np.maximum(ff - f * f / count, 0) + 0.02 * count * fixed.var()
    m_spread = np.maximum(mm - m * m / count, 0) + 0.02 * count * moving.var()
    overlap = count / count.max()
    score = (fm - f * m / count) * np.sqrt(overlap / (f_spread * m_spread + 1e-12))
    best = np.array(np.unravel_index(np.where(overlap > _LEAST_OVERLAP, score, -1).argmax(), sides))
    return np.where(best >= moving.shape, best - sides, best)
