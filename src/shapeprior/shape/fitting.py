"""Laying many shapes on one outline at once, each by its own pose."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import sample
from shapeprior.shape.alignment import nearest_rotation
from shapeprior.shape.outline import Outline

_OUTLIER = 0.15  # gaps beyond this many radii count less and less
_FACING = 0.7  # cost of an outline that crosses the shape's at a right angle
_FIT_NOISE = 0.02  # in radii; sets how strongly rotations are held to their usual spread
_SCALE_STIFFNESS = 0.004  # weak, since the visible part understates the size
_DAMPING = 0.003
_SIMPLICES = {
    2: 0.7 * np.array([[1, 0], [-0.5, 0.75**0.5], [-0.5, -(0.75**0.5)]]),
    3: 0.4 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]),
}
_TURNS = {
    2: np.array([[[0.0, -1], [1, 0]]]),
    3: np.array([np.cross(np.eye(3), axis) for axis in np.eye(3)]),
}


@dataclass(frozen=True, eq=False)
class Placement:
    """Shapes laid in physical space.

    `maps` (n, *frame.shape) are distance maps, of which those numbered `chosen` (k,) are in
    use. `linear` (k, d, d) and `offset` (k, d) take a physical point into each one's frame.
    """

    maps: Array
    frame: Grid
    chosen: Array
    linear: Array
    offset: Array

    @classmethod
    def at(cls, maps: Array, frame: Grid, chosen: Array, poses: list[Pose]) -> Placement:
        """Lay the chosen maps at one pose each, or all at the only one given."""
        matrices = np.array([pose.inverse().matrix for pose in poses])
        matrices = np.broadcast_to(matrices, (len(chosen), *matrices.shape[1:]))
        return cls(maps, frame, chosen, matrices[:, :-1, :-1], matrices[:, :-1, -1])

    def __getitem__(self, rows: Array) -> Placement:
        return Placement(
            self.maps, self.frame, self.chosen[rows], self.linear[rows], self.offset[rows]
        )

    def joined(self, other: Placement) -> Placement:
        """Return these shapes followed by those of `other`, which uses the same maps."""
        return Placement(
            self.maps,
            self.frame,
            np.concatenate([self.chosen, other.chosen]),
            np.concatenate([self.linear, other.linear]),
            np.concatenate([self.offset, other.offset]),
        )

    @cached_property
    def scales(self) -> Array:
        return 1 / np.linalg.norm(self.linear[:, 0], axis=1)

    def mean_pose(self, weights: Array) -> Pose:
        """Return the mean of the poses under `weights` (k,), which sum to 1."""
        positions = -np.linalg.solve(self.linear, self.offset[..., None])[..., 0]
        rotation = nearest_rotation(np.tensordot(weights * self.scales, self.linear, 1).T)
        return Pose(weights @ positions, float(np.exp(weights @ np.log(self.scales))), rotation)

    def distances(self, points: Array) -> Array:
        """Return physical signed distances (k, p) at physical points, (p, d) or (k, p, d)."""
        return self._read(self._in_frames(points)) * self.scales[:, None]

    def misfits(self, outline: Outline, radius: float) -> Array:
        """Return how badly each shape follows the outline in place and direction, (k,).

        `radius` is the object's physical size; the result has no unit.
        """
        gaps, facing = self.gaps(outline.points, outline.normals, 0.03 * radius)
        costs = np.log1p((gaps / (_OUTLIER * radius)) ** 2) + _FACING * (1 - facing)
        return costs @ outline.trust / outline.trust.sum()

    def gaps(self, points: Array, normals: Array, reach: float) -> tuple[Array, Array]:
        """Return the distances (k, p) at `points`, and their slopes along `normals` (p, d)."""
        outer = self.distances(points + reach * normals)
        inner = self.distances(points - reach * normals)
        return (outer + inner) / 2, np.clip((outer - inner) / (2 * reach), -1, 1)

    def fitted(
        self, outline: Outline, radius: float, scale: float, turn: float, steps: int
    ) -> Placement:
        """Improve every pose by robust Gauss-Newton steps on the distances at the outline.

        `radius` is the object's size in the frame, `scale` a rough guess of the poses' scale,
        and `turn` the spread of rotations to expect, in radians.
        """
        ndim, placed = self.frame.ndim, self
        generators = np.concatenate([[np.eye(ndim)], _TURNS[ndim]])
        cell = self.frame.spacing[0]
        # The corners of a regular simplex give a value and a slope from d + 1 readings.
        corners = _SIMPLICES[ndim]
        probes = (cell * corners[:, None, None]).astype(np.float32)
        to_slopes = (np.linalg.pinv(corners).T / cell).astype(np.float32)
        stiffness = np.zeros(ndim + len(generators))
        stiffness[ndim + 1 :] = (_FIT_NOISE / turn) ** 2
        stiffness[ndim] = _SCALE_STIFFNESS
        for _ in range(steps):
            points = placed._in_frames(outline.points)
            around = placed._read(points + probes)
            gaps = around.mean(axis=0) / radius
            slopes = np.tensordot(around, to_slopes, (0, 0))
            moments = (slopes[..., None] * points[..., None, :]).reshape(*gaps.shape, -1)
            by_linear = moments @ generators.reshape(len(generators), -1).T / radius
            by_linear[..., 0] -= gaps  # gaps count in physical units, so shrinking gains nothing
            jacobian = np.concatenate([slopes, by_linear], axis=-1)
            weights = outline.trust / outline.trust.sum() / (1 + (gaps / _OUTLIER) ** 2)
            weighted = (jacobian * weights[..., None]).mT
            gradient = (weighted @ gaps[..., None])[..., 0]
            angles = np.einsum("kab,gab,k->kg", placed.linear, _TURNS[ndim], placed.scales) / 2
            gradient[:, ndim + 1 :] += stiffness[ndim + 1 :] * angles
            gradient[:, ndim] += stiffness[ndim] * np.log(scale / placed.scales)
            hessian = weighted @ jacobian + np.diag(stiffness + _DAMPING)
            move = np.clip(-np.linalg.solve(hessian, gradient[..., None])[..., 0], -0.3, 0.3)
            half = np.tensordot(move[:, ndim + 1 :], _TURNS[ndim], 1) / 2
            update = np.linalg.solve(np.eye(ndim) - half, np.eye(ndim) + half)  # a rotation
            update *= np.exp(move[:, ndim, None, None])
            offset = (update @ placed.offset[..., None])[..., 0] + radius * move[:, :ndim]
            placed = Placement(self.maps, self.frame, self.chosen, update @ placed.linear, offset)
        return placed

    def _in_frames(self, points: Array) -> Array:
        moved = points.astype(np.float32) @ np.ascontiguousarray(self.linear.mT, np.float32)
        for axis in range(self.frame.ndim):
            moved[..., axis] += self.offset[:, axis, None].astype(np.float32)
        return moved

    def _read(self, points: Array) -> Array:
        """Read each shape's map at its own points (..., k, p, d), as one tall image."""
        rows = self.frame.shape[0]
        first_rows = (rows * self.chosen[:, None]).astype(np.float32)
        affine = self.frame.affine.astype(np.float32)
        indices = points / affine[0, 0]
        for axis in range(self.frame.ndim):  # NumPy broadcasts slowly along a short last axis
            indices[..., axis] -= affine[axis, -1] / affine[0, 0]
        indices[..., 0] = np.clip(indices[..., 0], 0, rows - 1) + first_rows
        return sample(self.maps.reshape(-1, *self.frame.shape[1:]), indices)
