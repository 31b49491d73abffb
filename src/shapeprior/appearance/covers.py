"""Random things that hide part of an example, so that a classifier learns to notice them."""

import numpy as np
from numpy.random import Generator

from shapeprior.appearance.clutter import clutter
from shapeprior.appearance.features import brightness
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.pose import rotation_matrix
from shapeprior.grid.sampling import resample


def add_cover(
    values: Array, inside: Array, spacing: Array, size: float, other: Array, rng: Generator
) -> Array:
    """Paint a cover onto `values` (*shape, channels) in place, and return where it lies.

    It is centred near the boolean object `inside` (*shape), whose physical `size` is the radius of
    a ball of equal volume. `other` is any normalised image, which lends its range and its texture.
    """
    covered = np.zeros(inside.shape, np.float32)
    spots = np.flatnonzero(inside)
    some = spots[::7] if len(spots) else rng.integers(inside.size, size=1)
    places = np.transpose(np.unravel_index(some, inside.shape)) * spacing
    centre = places[rng.integers(len(places))].copy()
    # It takes a larger cover to hide as much of a slender object.
    size = max(size, 0.5 * size + 0.7 * float(np.linalg.norm(places.std(axis=0))))
    radii = size * rng.uniform(0.35, 1.3) * np.exp(rng.normal(0, 0.25, inside.ndim))
    # A large cover is pushed to the object's edge, so that most of the object stays in view.
    outward = centre - places.mean(axis=0)
    centre += outward / (np.linalg.norm(outward) + 1e-9) * radii.mean() * rng.uniform(0, 0.8)
    grid = Grid.regular(inside.shape, spacing)
    box = grid.box_around([centre - 1.4 * radii.max(), centre + 1.4 * radii.max()])
    patch = values[box]
    if patch.size == 0:
        return covered
    opacity = _outline(grid.cropped(box), centre, radii, rng)
    if opacity[inside[box]].sum() > 0.5 * len(spots):
        opacity = _outline(grid.cropped(box), centre, 0.6 * radii, rng)
    if rng.random() < 0.08:  # a shadow dims the object without hiding it
        patch += opacity[..., None] * rng.uniform(0.2, 0.5) * (values.min() - patch)
        return covered
    patch += opacity[..., None] * (_texture(patch.shape, other, rng) - patch)
    covered[box] = opacity
    return covered


def smooth_noise(shape: tuple[int, ...], cells: int, channels: int, rng: Generator) -> Array:
    """Return a smooth random field (*shape, channels) with `cells` bumps along each axis."""
    grid = Grid.regular(shape)
    coarse = grid.resized(tuple(min(cells, n) for n in shape))
    return resample(rng.standard_normal((*coarse.shape, channels), np.float32), coarse, grid)


def _outline(grid: Grid, centre: Array, radii: Array, rng: Generator) -> Array:
    """Return the opacity of a turned oval, box, diamond or ragged blob."""
    turn = rotation_matrix(rng.uniform(-np.pi, np.pi, 1 if grid.ndim == 2 else 3))
    axes = np.ogrid[tuple(slice(n) for n in grid.shape)]
    offsets = [
        (index * step + origin).astype(np.float32)
        for index, step, origin in zip(
            axes, grid.spacing, grid.affine[:-1, -1] - centre, strict=True
        )
    ]
    power = float(rng.choice([1, 2, 2, 2, 8]))
    reach = np.zeros(grid.shape, np.float32)
    for row in (turn / radii[:, None]).astype(np.float32):
        reach += np.abs(sum(a * offset for a, offset in zip(row, offsets, strict=True))) ** power
    reach **= 1 / power
    if rng.random() < 0.35:
        reach += 0.2 * smooth_noise(grid.shape, 6, 1, rng)[..., 0]
    softness = grid.spacing.min() * rng.choice([0.7, 1, 1, 3]) / radii.mean()
    return np.clip(0.5 + (1 - reach) / np.float32(softness), 0, 1)


def _texture(shape: tuple[int, ...], other: Array, rng: Generator) -> Array:
    """Return flat or lost signal, clouds, clutter, or a piece of `other`, perhaps recoloured."""
    spatial, channels = shape[:-1], shape[-1]
    glimpse = other.reshape(-1, channels)[rng.integers(other.size // channels, size=200)]
    low, high = min(glimpse.min(), -1.5), max(glimpse.max(), 1.5)
    span = high - low
    tint = rng.normal(0, rng.uniform(0, 0.4) ** 2 * span, channels)
    colour = (rng.uniform(low, high + 0.15 * span) + tint).astype(np.float32)
    is_photo = len(spatial) == 2 and channels == 3
    odds = (0.08, 0.07, 0.5, 0.35) if is_photo else (0.45, 0.15, 0.1 * (len(spatial) == 2), 0.3)
    kind = rng.choice(["flat", "clouds", "clutter", "piece"], p=np.divide(odds, sum(odds)))
    if kind == "flat":
        grain = rng.standard_normal((*spatial, 1), np.float32) * np.float32(
            rng.uniform(0, 0.08) * span
        )
        texture = (low if rng.random() < 0.2 else colour) + grain
    elif kind == "clouds":
        texture = colour + sum(
            smooth_noise(spatial, cells, 1, rng) * np.float32(rng.uniform(0, 0.15) * span)
            for cells in (3, 8, 24, 60)
        )
    elif kind == "clutter":
        texture = _piece(clutter(channels, rng), spatial, rng)
        texture = texture * np.float32(span * rng.uniform(0.12, 0.3)) + (low + high) / 2
    else:
        texture = _piece(other, spatial, rng)
        if rng.random() < 0.6:
            grey = brightness(texture)[..., None]
            hues = (texture - grey)[..., rng.permutation(channels)] * np.float32(rng.uniform(-1, 1))
            contrast = np.float32(rng.uniform(0.5, 1.8) * rng.choice([-1, 1]))
            texture = colour + (grey - grey.mean()) * contrast + hues
    return np.clip(texture, low - 0.15 * span, high + 0.4 * span)


def _piece(other: Array, shape: tuple[int, ...], rng: Generator) -> Array:
    source = Grid.regular(other.shape[:-1])
    step = min(rng.uniform(0.4, 1.8), *(np.array(source.shape) / shape))
    turn = rotation_matrix(rng.uniform(-np.pi, np.pi, 1 if len(shape) == 2 else 3))
    linear = (
        step
        * rng.choice([-1, 1], len(shape))
        * (turn if rng.random() < 0.5 else np.eye(len(shape)))
    )
    centre = rng.uniform(0.25, 0.75, len(shape)) * source.shape
    return resample(other, source, Grid(shape, homogeneous(linear, centre - linear @ shape / 2)))
