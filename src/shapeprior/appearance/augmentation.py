"""Ways to make many different pictures from one example."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from shapeprior.appearance.covers import smooth_noise
from shapeprior.appearance.views import View
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array
from shapeprior.grid.pose import rotation_matrix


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
    """Turn the hues of colour `values` (..., 3) by an angle in radians, and scale their strength."""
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
