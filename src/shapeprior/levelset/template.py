"""One shape that pulls on the contour, while its pose follows the contour."""

import itertools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shapeprior.grid.geometry import Array, Grid, homogeneous, transform_points
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose, rotation_matrix
from shapeprior.grid.sampling import resample, sample
from shapeprior.levelset.band import half_width
from shapeprior.levelset.term import Force
from shapeprior.shape.alignment import centre_and_covariance, crop_to_object, turn_angle
from shapeprior.shape.distance import signed_distance

_TURNS = 12  # first rotations to try in 2D


@dataclass(frozen=True, eq=False)
class Template:
    """A signed `distance` map on `grid`, in a frame whose origin is the shape's centroid."""

    distance: Array
    grid: Grid

    @classmethod
    def of(cls, mask: Image) -> Template:
        """Take the shape of a mask that is not empty."""
        tight = crop_to_object(mask)
        item = crop_to_object(tight, margin=4 + max(tight.shape) // 8)
        centre, _ = centre_and_covariance(item.array, item.grid)
        grid = item.grid.moved(homogeneous(np.eye(mask.ndim), -centre))
        return cls(signed_distance(item.array, item.spacing), grid)

    def on(self, grid: Grid, pose: Pose) -> Array:
        """Return ψ, the signed distance to the shape at `pose`, on `grid`."""
        placed = self.grid.moved(pose.matrix)
        return np.float32(pose.scale) * resample(self.distance, placed, grid)

    def poses_like(self, inside: Array, grid: Grid) -> list[Pose]:
        """Return poses with the centroid and volume of a boolean region, the upright one first."""
        own = self.distance < 0
        centre, covariance = centre_and_covariance(inside, grid)
        ratio = inside.sum() * grid.cell_volume / (own.sum() * self.grid.cell_volume)
        if grid.ndim == 2:
            turns = [rotation_matrix(2 * np.pi * k / _TURNS) for k in range(1, _TURNS)]
        else:
            theirs = np.linalg.eigh(covariance)[1]
            ours = np.linalg.eigh(centre_and_covariance(own, self.grid)[1])[1]
            flips = (theirs * signs @ ours.T for signs in itertools.product((1, -1), repeat=3))
            turns = [turn for turn in flips if np.linalg.det(turn) > 0]
        turns = [np.eye(grid.ndim), *sorted(turns, key=lambda turn: float(turn_angle(turn)))]
        return [Pose(centre, float(ratio ** (1 / grid.ndim)), turn) for turn in turns]

    def mismatch(self, phi: Array, grid: Grid, pose: Pose) -> tuple[float, Array, Array]:
        """Return E = ∫ (H(φ) - H(ψ))², its gradient and its Gauss-Newton matrix.

        The parameters are those of `nudged`, and H is a step smoothed over the band's width.
        """
        width, psi = float(half_width(grid)), self.on(grid, pose)
        residual = _step(psi / width) - _step(phi / width)
        near = np.abs(psi) < width
        arms = grid.to_physical(np.argwhere(near)) - pose.position
        indices = transform_points(
            np.linalg.inv(pose.matrix @ self.grid.affine), arms + pose.position
        )
        slopes = self._slopes(indices) @ pose.rotation.T
        if grid.ndim == 2:
            turns = slopes[:, :1] * arms[:, 1:] - slopes[:, 1:] * arms[:, :1]
        else:
            turns = np.cross(slopes, arms)
        rates = np.c_[-slopes, psi[near] - (slopes * arms).sum(axis=1), turns]
        rates *= (0.75 / width * (1 - (psi[near] / width) ** 2))[:, None]
        volume = grid.cell_volume
        energy = volume * float(np.square(residual).sum(dtype=float))
        return energy, 2 * volume * residual[near] @ rates, 2 * volume * rates.T @ rates

    def descend(self, phi: Array, grid: Grid, pose: Pose, steps: int) -> tuple[Pose, float]:
        """Take up to `steps` steps down the `mismatch`; return the pose and its energy."""
        energy, gradient, metric = self.mismatch(phi, grid, pose)
        # The damping holds still what the shape leaves open, such as the rotation of a disc.
        lever = pose.scale * float(np.ptp(self.grid.corners, axis=0).mean()) / 4
        lengths = np.r_[[1] * grid.ndim, [lever] * (len(gradient) - grid.ndim)]
        for _ in range(steps):
            damping = np.diag(lengths**2 * (0.02 * metric[0, 0] + 1e-12))
            trial = nudged(pose, -np.linalg.solve(metric + damping, gradient))
            outcome = self.mismatch(phi, grid, trial)
            if outcome[0] >= energy:
                break
            pose, (energy, gradient, metric) = trial, outcome
        return pose, energy

    def _slopes(self, indices: Array) -> Array:
        """Return the physical gradient of the interpolated distance at `indices` (n, d)."""
        probes = 0.05 * np.eye(self.grid.ndim)
        after, before = (sample(self.distance, indices[:, None] + p) for p in (probes, -probes))
        return (after - before) @ np.linalg.inv(2 * self.grid.affine[:-1, :-1] @ probes)


@dataclass(eq=False)
class PosedTemplate:
    """Pull the contour towards `template`, whose `pose` is refitted at every refresh.

    The speed is 2 `weight` (H(ψ) - H(φ)) taken on the contour, with H 1 inside: it levels off at
    `weight` a few samples from the template. Use one term for one evolution.
    """

    template: Template
    pose: Pose
    weight: float = 1.0
    interval: int = 4
    everywhere: ClassVar[bool] = False

    def force(self, phi: Array, grid: Grid) -> Force:
        self.pose, _ = self.template.descend(phi, grid, self.pose, steps=2)
        outside = _step(self.template.on(grid, self.pose) / half_width(grid))
        return Force(np.float32(self.weight) * (1 - 2 * outside))


def nudged(pose: Pose, change: Array) -> Pose:
    """Shift a pose by `change[:d]`, scale it by exp(`change[d]`) and turn it by the rest."""
    ndim = len(pose.position)
    rotation = rotation_matrix(change[ndim + 1 :]) @ pose.rotation
    return Pose(pose.position + change[:ndim], pose.scale * math.exp(change[ndim]), rotation)


def _step(x: Array) -> Array:
    """Rise smoothly from 0 at x = -1 to 1 at x = 1."""
    x = np.clip(x, -1, 1)
    return 0.5 + x * (0.75 - 0.25 * x * x)
