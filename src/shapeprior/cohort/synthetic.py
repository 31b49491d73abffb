"""A curved family of shapes to learn from: a worm that bends from an arc into a horseshoe.

The average of two distant members is no member, so a linear model describes the family badly.
"""

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid, transform_points
from shapeprior.grid.pose import Pose

SIZE = 128
_BACKGROUND, _OBJECT, _NOISE = 85, 170, 30


def worm(bend: float, pose: Pose | None = None, size: int = SIZE) -> Array:
    """Return the boolean mask (size, size) of the member at `bend`, from 0 to 1.

    `pose` moves it, in pixels, from the middle of the frame.
    """
    along = np.linspace(-0.5, 0.5, 48)
    angle = np.radians(110 + 150 * bend)
    spine = 0.85 * size / angle * np.stack([-np.cos(angle * along), np.sin(angle * along)], axis=1)
    radii = size * (0.075 + 0.04 * along)
    grid = Grid.regular((size, size))
    offsets = grid.points() - grid.centre
    points = transform_points(pose.inverse().matrix, offsets) if pose else offsets
    inside = np.zeros(grid.shape, bool)
    for (row, column), radius in zip(spine - spine.mean(axis=0), radii, strict=True):
        inside |= (points[..., 0] - row) ** 2 + (points[..., 1] - column) ** 2 < radius**2
    return inside


def photograph(mask: Array, rng: np.random.Generator, hidden: Array | None = None) -> Array:
    """Return a noisy uint8 picture of a mask in any dimension, plain grey where `hidden`."""
    levels = gaussian(np.where(mask, _OBJECT, _BACKGROUND), [0.7] * mask.ndim)
    noise = rng.normal(0, _NOISE, mask.shape)
    if hidden is not None:
        levels[hidden], noise[hidden] = (_OBJECT + _BACKGROUND) / 2, noise[hidden] / 5
    return np.clip(levels + noise, 0, 255).astype(np.uint8)


def fence(rng: np.random.Generator, size: int = SIZE) -> Array:
    """Return slanted bars that cover half of a (size, size) frame."""
    angle = rng.uniform(-0.5, 0.5)
    rows, columns = np.indices((size, size))
    return ((rows * np.sin(angle) + columns * np.cos(angle)) / (size / 5) + rng.random()) % 1 < 0.5


def draw_cases(bends: Array, seed: int, hide: bool = False) -> tuple[list[Array], list[Array]]:
    """Return masks (0 or 255) and their pictures, one for each bend, each in a pose of its own."""
    rng = np.random.default_rng(seed)
    masks, images = [], []
    for bend in bends:
        pose = Pose.at(rng.uniform(-6, 6, 2), rng.uniform(0.93, 1.05), rng.uniform(-0.12, 0.12))
        inside = worm(bend, pose)
        masks.append(inside * np.uint8(255))
        images.append(photograph(inside, rng, fence(rng) if hide else None))
    return masks, images
