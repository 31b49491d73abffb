"""The examples, made ready for every stage to learn from."""

import math
from dataclasses import dataclass

import numpy as np

from shapeprior.appearance.intensity import Normalised
from shapeprior.appearance.views import View
from shapeprior.grid.geometry import Grid, homogeneous
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import downsample, in_view
from shapeprior.model.framing import Frame, Scene


@dataclass(frozen=True, eq=False)
class Lesson:
    """One example as a whole `scene`, and in `detail` around the `frame` at its true `pose`."""

    pose: Pose
    zoom: float
    frame: Grid
    scene: View
    detail: View

    @classmethod
    def of(
        cls,
        image: Image,
        mask: Image,
        pose: Pose,
        labels: tuple[int, ...],
        channels: int,
        scene: Scene,
        frame: Frame,
    ) -> Lesson:
        overview, placed = scene.grid(image.grid), frame.place(pose, image.grid)
        normalised = Normalised.of(image, channels, overview)
        volume = np.count_nonzero(mask.array) * mask.grid.cell_volume
        size = (volume / (math.pi if mask.ndim == 2 else 4 / 3 * math.pi)) ** (1 / mask.ndim)

        def view(grid: Grid) -> View:
            shares = [downsample(mask.array == label, mask.grid, grid) for label in labels]
            seen = in_view(image.grid, grid).astype(np.float32)
            values = normalised.on(grid)
            return View(grid, values, np.stack(shares, axis=-1), seen, np.zeros_like(seen), size)

        wider = _padded(placed, image.grid)
        return cls(pose, scene.zoom(image.grid), placed, view(overview), view(wider))


def _padded(grid: Grid, image: Grid) -> Grid:
    """Add room for random moves, and in 2D for views of the background, where the image goes on."""
    shape, corners = np.array(grid.shape), grid.to_index(image.corners)
    beyond = np.array([-corners.min(axis=0), corners.max(axis=0) - shape + 1])
    least, most = (0.15, 1.0) if grid.ndim == 2 else (0.04, 0.08)
    before, after = np.round(np.clip(beyond, least * shape, most * shape)).astype(int)
    moved = grid.affine @ homogeneous(np.eye(grid.ndim), -before)
    return Grid(tuple((before + shape + after).tolist()), moved)
