"""Random things that hide part of an example, so that a classifier learns to notice them."""

import numpy as np
from numpy.random import Generator

from shapeprior.grid.geometry import Array, Grid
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
    spot = rng.choice(spots) if len(spots) else rng.integers(inside.size)
    centre = np.array(np.unravel_index(spot, inside.shape)) * spacing
    radii = size * rng.uniform(0.35, 1.3) * np.exp(rng.normal(0, 0.25, inside.ndim))
    # A large cover is pushed to the object's edge, so that most of the object stays in view.
    outward = (
        centre - np.mean(np.unravel_index(spots[::7], inside.shape), axis=1) * spacing
        if len(spots)
        else 0 * centre
    )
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
    """Return flat or lost signal, clouds, a patterned mosaic, or a recoloured piece of `other`."""
    *sides, channels = shape
    spatial = tuple(sides)
    glimpse = other.reshape(-1, channels)[rng.integers(other.size // channels, size=200)]
    low, high = min(glimpse.min(), -1.5), max(glimpse.max(), 1.5)
    span = high - low

    saturation = rng.uniform(0, 0.4) ** 2 * span

    def colours(count: int) -> Array:
        tint = rng.normal(0, saturation, (count, channels))
        return rng.uniform(low, high + 0.15 * span, (count, 1)) + tint

    kind = rng.random()
    if kind < 0.25:
        level = low if rng.random() < 0.2 else colours(1)[0]
        texture = level + rng.normal(0, rng.uniform(0, 0.08) * span, (*spatial, 1))
    elif kind < 0.35:
        texture = colours(1)[0] + sum(
            smooth_noise(spatial, cells, 1, rng) * rng.uniform(0, 0.15) * span
            for cells in (3, 8, 24, 60)
        )
    elif kind < 0.7:
        count = int(rng.integers(2, 6))
        regions = smooth_noise(spatial, int(rng.integers(2, 6)), count, rng).argmax(axis=-1)
        texture = colours(count)[regions]
        for region in range(count):
            inside = regions == region
            texture[inside] += span * _pattern(spatial, rng)[inside][:, None]
    else:
        texture = _piece(other, spatial, rng)
        if rng.random() < 0.7:
            grey = texture.mean(axis=-1, keepdims=True)
            tint = (texture - grey)[..., rng.permutation(channels)] * rng.uniform(-1, 1)
            contrast = rng.uniform(0.5, 1.5) * rng.choice([-1, 1])
            texture = colours(1)[0] + (grey - grey.mean()) * contrast + tint
    return np.clip(texture, low, high + 0.4 * span).astype(np.float32)


def _pattern(shape: tuple[int, ...], rng: Generator) -> Array:
    """Return stripes, lines or speckle (*shape), as shares of the intensity range."""
    strength = rng.uniform(0, 0.55) ** 2
    if rng.random() < 0.5:
        return strength * smooth_noise(shape, int(rng.integers(6, 60)), 1, rng)[..., 0]
    waves = rng.normal(0, rng.uniform(0.1, 1), len(shape)).astype(np.float32)
    axes = np.ix_(*(np.arange(n, dtype=np.float32) for n in shape))
    phase = rng.uniform(0, 3) * smooth_noise(shape, 3, 1, rng)[..., 0]
    phase += sum(wave * axis for wave, axis in zip(waves, axes, strict=True))
    return strength * np.tanh(3 * (np.sin(phase) + rng.uniform(-0.9, 0.9)))


def _piece(other: Array, shape: tuple[int, ...], rng: Generator) -> Array:
    source = Grid.regular(other.shape[:-1])
    target = Grid.regular(shape, rng.uniform(0.4, 1.3))
    target.affine[:-1, :-1] *= rng.choice([-1, 1], len(shape))
    target.affine[:-1, -1] += rng.uniform(0.15, 0.85, len(shape)) * source.shape - target.centre
    return resample(other, source, target)
