"""Ways to make many different pictures from one example."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from shapeprior.appearance.covers import smooth_noise
from shapeprior.appearance.views import View
from shapeprior.deform.fields import compose
from shapeprior.deform.simulation import random_field
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import rotation_matrix
from shapeprior.grid.sampling import resample


def random_bend(grid: Grid, amplitude: float, rng: Generator) -> Array:
    """Return a smooth displacement (*shape, d) in samples, within any thick slices.

    `amplitude` is a share of the grid's sides.
    """
    plain = Grid.regular(grid.shape)
    coarse = plain.resized((12,) * grid.ndim)
    field = random_field(coarse.shape, rng, amplitude, splines=4, pinned=False)
    steps = coarse.spacing * (grid.spacing < 2 * grid.spacing.min())
    return resample(np.moveaxis(field, 0, -1) * steps, coarse, plain)


def swollen(view: View, rng: Generator, least: float = 0.1) -> View:
    """Thicken the object, so that one far plumper than any example is not taken for a cover."""
    steps = view.grid.spacing.min() / view.grid.spacing
    width = view.size / view.grid.spacing.min() * rng.uniform(0.2, 0.5)
    hill = np.sqrt(gaussian(view.anything, width * steps) + 1e-3)
    uphill = np.array([np.gradient(hill, axis=a) * step**2 for a, step in enumerate(steps)])
    field = uphill * (rng.uniform(least, 0.5) * width / (np.abs(uphill).max() + 1e-9))
    for _ in range(2):
        field = compose(field, field)
    return view.on(view.grid, np.moveaxis(field, 0, -1))


def redeveloped(view: View, rng: Generator) -> View:
    """Return the view under uneven light, through another tone curve, blurred or with noise."""
    values, spacing = view.values, view.grid.spacing
    if rng.random() < 0.5:
        values = values + np.float32(rng.normal(0, 0.25)) * (np.sqrt(values * values + 1) - 1.3)
    if rng.random() < 0.5:
        light = smooth_noise(view.grid.shape, 3, 1, rng) * np.float32(rng.uniform(0, 0.12))
        values = values + light * (values + 2)
    if rng.random() < 0.15:
        values = gaussian(values, rng.uniform(0.4, 0.9) * spacing.min() / spacing)
    if rng.random() < 0.2:
        noise = rng.standard_normal((*view.grid.shape, 1), np.float32)
        values = values + np.float32(rng.uniform(0, 0.15)) * noise
    return replace(view, values=values)


def retinted(values: Array, turn: float, saturation: float) -> Array:
    """Turn the hues of `values` (..., 3) by an angle in radians, and scale their strength."""
    grey = np.full((3, 3), 1 / 3)
    rotation = rotation_matrix(np.full(3, turn / np.sqrt(3)))
    return values @ (grey + saturation * rotation @ (np.eye(3) - grey)).astype(np.float32)


def object_colour(view: View) -> Array:
    """Return the mean over the object, shape (channels,)."""
    return view.values[view.anything >= 0.5 * view.anything.max()].mean(axis=0)


def repainted(view: View, own: Array, other: Array, rng: Generator) -> Array:
    """Return colour values in which the object has roughly the `other` colour for its `own`."""
    contrast, light = np.exp(rng.normal(0, 0.25)), rng.normal(0, 0.35)
    values = view.values * np.float32(contrast) + (other + light - own * contrast).astype(
        np.float32
    )
    return retinted(values, rng.normal(0, 0.4), rng.uniform(0, 1.4))


def composed(view: View, front: Array, back: Array) -> View:
    """Return the view with the object's pixels from `front`, and all others from `back`."""
    return replace(view, values=back + view.anything[..., None] * (front - back))


def without_object(view: View, rng: Generator) -> Array:
    """Return the view's values with the object painted over by shifted parts of the rest."""
    hole = gaussian(view.anything, [1.5] * view.grid.ndim) > 0.03
    rest = view.values[~hole]
    values = view.values.copy()
    where = np.argwhere(hole)
    for _ in range(12):
        source = tuple(((where + rng.integers(hole.shape)) % hole.shape).T)
        values[tuple(where.T)] = view.values[source]
        where = where[hole[source]]
    values[tuple(where.T)] = rest.mean(axis=0) if len(rest) else 0
    return values
