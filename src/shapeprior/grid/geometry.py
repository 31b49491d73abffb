"""Where an array's samples lie in physical space."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def homogeneous(linear: ArrayLike, offset: ArrayLike) -> Array:
    """Return the (d + 1, d + 1) matrix of x -> linear @ x + offset."""
    linear = np.asarray(linear, float)
    matrix = np.eye(len(linear) + 1)
    matrix[:-1, :-1], matrix[:-1, -1] = linear, offset
    return matrix


def transform_points(matrix: Array, points: ArrayLike) -> Array:
    """Apply a (d + 1, d + 1) matrix to points of shape (..., d)."""
    return np.asarray(points) @ matrix[:-1, :-1].T + matrix[:-1, -1]


def bounding_box(inside: Array) -> tuple[slice, ...]:
    """Return the tightest slices around the values that are not 0; empty ones if all are."""
    box: tuple[slice, ...] = ()
    for axis in range(inside.ndim):
        others = tuple(other for other in range(inside.ndim) if other != axis)
        used = np.flatnonzero(inside[box].any(axis=others))
        box += (slice(int(used[0]), int(used[-1]) + 1) if len(used) else slice(0, 0),)
    return box


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice in 1, 2 or 3 dimensions.

    `affine` is (d + 1, d + 1) and takes an array index to the physical position of that
    sample's centre.
    """

    shape: tuple[int, ...]
    affine: Array

    @classmethod
    def regular(cls, shape: tuple[int, ...], spacing: ArrayLike = 1.0) -> Grid:
        """Return the axis-aligned grid whose first sample lies at the origin."""
        return cls(tuple(shape), homogeneous(np.diag(np.broadcast_to(spacing, len(shape))), 0))

    @classmethod
    def covering(cls, points: ArrayLike, spacing: ArrayLike, multiple: int = 1) -> Grid:
        """Return the axis-aligned grid whose cells cover `points` (n, d), centred on their box.

        Each side has a whole number of `multiple` samples.
        """
        points = np.asarray(points)
        low, high = points.min(axis=0), points.max(axis=0)
        spacing = np.broadcast_to(spacing, len(low))
        counts = np.maximum(np.ceil((high - low) / spacing / multiple - 1e-4), 1) * multiple
        origin = (low + high - (counts - 1) * spacing) / 2
        return cls(tuple(int(n) for n in counts), homogeneous(np.diag(spacing), origin))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def spacing(self) -> Array:
        """Physical distance between neighbours along each array axis, shape (d,)."""
        return np.linalg.norm(self.affine[:-1, :-1], axis=0)

    @property
    def cell_volume(self) -> float:
        """Physical length, area or volume of one sample."""
        return abs(float(np.linalg.det(self.affine[:-1, :-1])))

    @property
    def volume(self) -> float:
        """Physical length, area or volume of the field of view."""
        return self.size * self.cell_volume

    @property
    def side(self) -> float:
        """Side of the square or cube with that volume."""
        return self.volume ** (1 / self.ndim)

    @property
    def diagonal(self) -> float:
        """Physical diagonal of the field of view, taking its axes as perpendicular."""
        return float(np.linalg.norm(self.spacing * self.shape))

    @property
    def centre(self) -> Array:
        return self.to_physical((np.array(self.shape) - 1) / 2)

    @property
    def corners(self) -> Array:
        """Physical corners of the field of view, half a cell beyond the samples: (2^d, d)."""
        return self.to_physical(list(itertools.product(*((-0.5, n - 0.5) for n in self.shape))))

    def to_physical(self, indices: ArrayLike) -> Array:
        return transform_points(self.affine, indices)

    def to_index(self, points: ArrayLike) -> Array:
        return transform_points(np.linalg.inv(self.affine), points)

    def points(self) -> Array:
        """Return every sample's physical position, shape (*shape, d)."""
        return self.to_physical(np.moveaxis(np.indices(self.shape), 0, -1))

    def moved(self, matrix: Array) -> Grid:
        """Return the same lattice carried through a (d + 1, d + 1) physical transform."""
        return Grid(self.shape, matrix @ self.affine)

    def resized(self, shape: tuple[int, ...]) -> Grid:
        """Return the same field of view with another number of samples."""
        ratio = np.array(self.shape) / np.array(shape)
        return Grid(tuple(shape), self.affine @ homogeneous(np.diag(ratio), (ratio - 1) / 2))

    def cropped(self, box: tuple[slice, ...]) -> Grid:
        """Return the grid of `array[box]`; the slices have no step."""
        ranges = [range(n)[side] for side, n in zip(box, self.shape, strict=True)]
        shift = homogeneous(np.eye(self.ndim), [r.start for r in ranges])
        return Grid(tuple(len(r) for r in ranges), self.affine @ shift)

    def box_around(self, points: ArrayLike, margin: int = 0) -> tuple[slice, ...]:
        """Return the slices that hold physical `points` (n, d) and `margin` more samples."""
        indices = self.to_index(points)
        low = np.clip(np.floor(indices.min(axis=0)) - margin, 0, self.shape)
        high = np.clip(np.ceil(indices.max(axis=0)) + margin + 1, 0, self.shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))

    def matches(self, other: Grid) -> bool:
        """Say whether both grids have the same samples, to a hundredth of a cell."""
        if self.shape != other.shape:
            return False
        return bool(np.abs(self.corners - other.corners).max() < 0.01 * self.spacing.min())
