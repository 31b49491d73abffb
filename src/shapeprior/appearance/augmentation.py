"""Ways to make many different pictures from one example."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from shapeprior.appearance.covers import smooth_noise
from shapeprior.appearance.features import brightness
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


def retinted(view: View, rng: Generator) -> View:
    """Return a colour picture with its hues turned a little and another saturation."""
    grey = np.full((3, 3), 1 / 3)
    turn = rotation_matrix(np.full(3, rng.normal(0, 0.15)))
    matrix = grey + np.exp(rng.normal(0, 0.3)) * turn @ (np.eye(3) - grey)
    return replace(view, values=view.values @ matrix.astype(np.float32))


def object_colour(view: View) -> Array:
    """Return the mean (channels,) and the spread of brightness over the object, in one row."""
    inside = view.values[view.anything >= 0.5 * view.anything.max()]
    return np.r_[inside.mean(axis=0), brightness(inside).std() + 0.05].astype(np.float32)


def repainted(view: View, own: Array, other: Array) -> View:
    """Give the object the colour of another; both are results of `object_colour`."""
    contrast = np.clip(other[-1] / own[-1], 0.6, 1.6)
    painted = other[:-1] + (view.values - own[:-1]) * contrast
    return replace(view, values=view.values + view.anything[..., None] * (painted - view.values))


def pasted(view: View, backdrop: Array) -> View:
    """Return the object alone in front of `backdrop` (*shape, channels)."""
    return replace(view, values=backdrop + view.anything[..., None] * (view.values - backdrop))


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
