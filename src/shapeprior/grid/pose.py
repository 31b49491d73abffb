"""Position, scale and rotation."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.grid.geometry import Array, homogeneous


def rotation_matrix(angles: ArrayLike) -> Array:
    """Return the rotation by one angle (2D) or by a rotation vector of three (3D), in radians.

    A positive 2D angle turns the first axis towards the second.
    """
    angles = np.atleast_1d(np.asarray(angles, float))
    if len(angles) == 3:
        return _about_axis(*angles.tolist())
    cos, sin = np.cos(angles[0]), np.sin(angles[0])
    return np.array([[cos, -sin], [sin, cos]])


# SciPy's Rotation does both conversions, but loading it takes a tenth of a command's start-up.
def _about_axis(x: float, y: float, z: float) -> Array:
    """Apply Rodrigues' formula to a rotation vector."""
    angle = math.hypot(x, y, z)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) / (angle or 1)
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross


def _rotation_vector(rotation: Array) -> Array:
    """Invert `_about_axis` through the unit quaternion q, which stays exact at half a turn."""
    trace = np.trace(rotation)
    twist = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    products = np.empty((4, 4))  # 4 q qᵀ, with the real part last
    products[:3, :3] = rotation + rotation.T + (1 - trace) * np.eye(3)
    products[3] = products[:, 3] = *twist, 1 + trace
    row = products[products.diagonal().argmax()]
    sine = math.hypot(*row[:3])
    return row[:3] * math.copysign(2 * math.atan2(sine, abs(row[3])) / (sine or 1), row[3])


@dataclass(frozen=True, eq=False)
class Pose:
    """The map x -> position + scale * rotation @ x, from an object's frame to physical space."""

    position: Array
    scale: float
    rotation: Array

    @classmethod
    def at(cls, position: ArrayLike, scale: float = 1.0, angles: ArrayLike | None = None) -> Pose:
        """Build a pose from `angles` as `rotation_matrix` takes them; upright without."""
        position = np.asarray(position, float)
        rotation = np.eye(len(position)) if angles is None else rotation_matrix(angles)
        return cls(position, float(scale), rotation)

    @property
    def matrix(self) -> Array:
        return homogeneous(self.scale * self.rotation, self.position)

    @property
    def angles(self) -> Array:
        """The rotation in radians: shape (1,) in 2D, and a rotation vector (3,) in 3D."""
        if len(self.position) == 3:
            return _rotation_vector(self.rotation)
        return np.array([np.arctan2(self.rotation[1, 0], self.rotation[0, 0])])

    def inverse(self) -> Pose:
        return Pose(-self.rotation.T @ self.position / self.scale, 1 / self.scale, self.rotation.T)

    def __matmul__(self, inner: Pose) -> Pose:
        """Return the pose that applies `inner` first, then this one."""
        position = self.position + self.scale * self.rotation @ inner.position
        return Pose(position, self.scale * inner.scale, self.rotation @ inner.rotation)
