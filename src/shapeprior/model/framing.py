"""The two grids on which images are read: the whole scene, and a frame around the object.

Both are laid out in physical space, so the way a file stores its axes changes nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.grid.geometry import Array, Grid, homogeneous, transform_points
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.shape.alignment import crop_to_object, moments

_SCENE_SAMPLES = {2: 20_000, 3: 130_000}
_MOST_SCENE_SAMPLES = 3_000_000
_FRAME_SAMPLES = {2: 28_000, 3: 1_000_000}
_HINTED_SAMPLES = 70_000  # with a backbone to see the whole, the network can look closer
_SAMPLES_ACROSS = {2: 24, 3: 4}  # a thickness, which is volume over surface
_MARGIN = 0.25  # around the examples, in radii


@dataclass(frozen=True, eq=False)
class Scene:
    """How coarsely a whole image is searched.

    With `relative`, the object grows with the image, as in photos of different resolutions.
    `spacing` (d,) then holds for an image whose diagonal is `diagonal`.
    """

    spacing: Array
    diagonal: float
    relative: bool

    @classmethod
    def learn(cls, masks: Sequence[Image], poses: Sequence[Pose], radius: float) -> Scene:
        diagonals = np.log([mask.grid.diagonal for mask in masks])
        scales = np.log([pose.scale for pose in poses])
        # Where the examples cannot tell, sizes are believed only if they are physical.
        doubt = 0.03 if masks[0].unit == "px" else -0.03
        relative = bool(np.std(scales - diagonals) < np.std(scales) + doubt)
        extent = np.median([np.ptp(mask.grid.corners, axis=0) for mask in masks], axis=0)
        native = np.median([_axis_spacing(mask.grid) for mask in masks], axis=0)
        budget = _SCENE_SAMPLES[len(extent)]
        spacing = np.clip(
            radius / 4, _affordable(extent, native, 8 * budget), _affordable(extent, native, budget)
        )
        return cls(spacing, float(np.exp(diagonals.mean())), relative)

    def zoom(self, image: Grid) -> float:
        """Return how much larger than in the examples the object should be."""
        return image.diagonal / self.diagonal if self.relative else 1.0

    def grid(self, image: Grid) -> Grid:
        extent = np.ptp(image.corners, axis=0)
        spacing = _affordable(extent, self.spacing * self.zoom(image), _MOST_SCENE_SAMPLES)
        half = np.maximum(extent - 0.3 * spacing, 0) / 2  # a slight skew must not add a sample
        return Grid.covering([image.centre - half, image.centre + half], spacing)


@dataclass(frozen=True, eq=False)
class Frame:
    """A grid around the typical object, whose root mean square `radius` is in the same units."""

    grid: Grid
    radius: float

    @classmethod
    def learn(
        cls,
        objects: Sequence[Image],
        poses: Sequence[Pose],
        thickness: float = 0,
        hinted: bool = False,
    ) -> Frame:
        """Cover the boolean `objects` as finely as they were drawn, within a budget of samples.

        An object whose thinnest label has a large `thickness` needs fewer.
        """
        radius = moments(objects[0].array, objects[0].grid)[1] / poses[0].scale
        ends, steps = [], []
        for item, pose in zip(map(crop_to_object, objects), poses, strict=True):
            into_frame = pose.inverse().matrix
            points = transform_points(into_frame @ item.affine, np.argwhere(item.array))
            ends.append([points.min(axis=0), points.max(axis=0)])
            steps.append(_axis_spacing(item.grid.moved(into_frame)) * pose.scale)
        native = np.median(steps, axis=0)
        margin = np.maximum(_MARGIN * radius, 2 * native)
        low, high = np.quantile(ends, 0.03, axis=0)[0], np.quantile(ends, 0.97, axis=0)[1]
        needed = np.maximum(native, thickness / _SAMPLES_ACROSS[len(native)])
        budget = _HINTED_SAMPLES if hinted else _FRAME_SAMPLES[len(native)]
        spacing = _affordable(high - low + 2 * margin, needed, budget)
        return cls(Grid.covering([low - margin, high + margin], spacing, multiple=4), radius)

    def place(self, pose: Pose, image: Grid) -> Grid:
        """Return the frame at `pose`, with each axis on the image's own samples where it nearly is.

        Interpolating would blur thin parts and thick slices for no gain.
        """
        to_index = np.linalg.solve(image.affine, pose.matrix @ self.grid.affine)
        linear, middle = to_index[:-1, :-1].copy(), (np.array(self.grid.shape) - 1) / 2
        centre = transform_points(to_index, middle)
        directions = linear * image.spacing[:, None]
        cosines = np.abs(directions) / np.linalg.norm(directions, axis=0)
        snapped = np.argwhere((cosines > 0.975) & (np.abs(linear) > 0.87) & (np.abs(linear) < 1.2))
        for row, column in snapped:
            sign = np.sign(linear[row, column])
            linear[row], linear[:, column] = 0, 0
            linear[row, column] = sign
        offset = centre - linear @ middle
        offset[snapped[:, 0]] = np.round(offset[snapped[:, 0]])
        return Grid(self.grid.shape, image.affine @ homogeneous(linear, offset))

    def pose_of(self, inside: Array, grid: Grid, rotation: Array) -> Pose:
        """Return the pose of a boolean object on `grid`, given its rotation."""
        centre, radius = moments(inside, grid)
        return Pose(centre, radius / self.radius, rotation)


def _axis_spacing(grid: Grid) -> Array:
    """Return the spacing of the array axis that runs most nearly along each physical axis."""
    return grid.spacing[np.abs(grid.affine[:-1, :-1] / grid.spacing).argmax(axis=1)]


def _affordable(extent: Array, native: Array, budget: int) -> Array:
    """Coarsen the finest axes of `native` until a box of `extent` has `budget` samples."""
    spacing = native
    while np.prod(extent / spacing) > budget:
        spacing = np.maximum(native, 1.02 * spacing.min())
    return spacing


def thinnest(masks: Sequence[Image], poses: Sequence[Pose], labels: Sequence[int]) -> float:
    """Return the thinnest label's typical volume over surface, in the frame's units."""

    def thickness(inside: Array, spacing: Array) -> float:
        faces = [np.count_nonzero(np.diff(inside, axis=a)) for a in range(inside.ndim)]
        return np.count_nonzero(inside) / max(np.linalg.norm(faces / spacing) * 1.1, 1e-9)

    return min(
        np.median(
            [
                thickness(inside, mask.spacing / pose.scale)
                for mask, pose in zip(masks, poses, strict=True)
                if (inside := mask.array == label).any()
            ]
        )
        for label in labels
    )
