"""What an image's own intensities say about an outline, with no example image to go by."""

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import downsample, sample

STRONGEST = 4.0  # log odds
_BINS = {1: 40, 2: 20, 3: 14}


def coarsened(grid: Grid, spacing: float) -> Grid:
    """Return the same field of view, with no axis much finer than `spacing`."""
    counts = np.ceil(grid.shape * np.minimum(grid.spacing / spacing, 1))
    return grid.resized(tuple(int(count) for count in counts))


def intensities(image: Image, grid: Grid) -> Array:
    """Return up to three uncorrelated channels on `grid`, with a variance of about 1 in all."""
    values = downsample(image.as_float(), image.grid, grid).astype(float)
    rows = values.reshape(-1, image.channels)
    some = rows[:: len(rows) // 20_000 + 1]
    rows = np.clip(rows, *np.percentile(some, [0.2, 99.8], axis=0)) - some.mean(axis=0)
    powers, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    kept = np.flatnonzero(powers >= 1e-5 * powers[-1])[-3:]
    # Shading has most of the variance, and hue says more: give the weak channels a fair share.
    spreads = np.sqrt((powers[kept] + 0.02 * powers[-1]) * len(kept)) + 1e-30
    return (rows @ (axes[:, kept] / spreads)).astype(np.float32).reshape(*grid.shape, -1)


def histogram_odds(values: Array, inside: Array, outside: Array) -> Array:
    """Return each cell's log odds of being object, from the values in two boolean regions."""
    channels = values.shape[-1]
    bins = (_BINS[channels],) * channels
    known = values[inside | outside]
    if not (inside.any() and outside.any()):
        return np.zeros(inside.shape, np.float32)
    low, span = known.min(axis=0), np.ptp(known, axis=0) + np.float32(1e-6)
    places = np.clip((values - low) / span, 0, 1) * np.float32(bins[0] - 1)
    densities = []
    for region in (inside, outside):
        cells = np.ravel_multi_index(tuple(np.rint(places[region]).astype(int).T), bins)
        counts = np.bincount(cells, minlength=np.prod(bins)).reshape(bins)
        densities.append(gaussian(counts / len(cells), [0.7] * channels) + 0.03 / np.prod(bins))
    return np.clip(sample(np.log(densities[0] / densities[1]), places), -STRONGEST, STRONGEST)


def threshold_odds(values: Array, inside: Array, outside: Array, reach: Array) -> Array:
    """Return ±β(I - T) as log odds, with T a local threshold and the sign found from the regions.

    I is the mix of the channels that tells the two boolean regions apart best. T lies halfway
    between their means, taken within about `reach` (d,) cells where both are near.
    """
    if not (inside.any() and outside.any()):
        return np.zeros(inside.shape, np.float32)
    members = values[inside], values[outside]
    scatter = sum(np.atleast_2d(np.cov(part.T, bias=True)) for part in members)
    apart = members[0].mean(axis=0) - members[1].mean(axis=0)
    mixed = values @ np.linalg.solve(scatter + 0.01 * np.eye(len(apart)), apart).astype(np.float32)
    threshold = np.zeros_like(mixed)
    for region in (inside, outside):
        usual = np.median(mixed[region])
        shifts = gaussian((mixed - usual) * region, reach) / (gaussian(region, reach) + 0.5)
        threshold += (usual + shifts) / 2
    return np.clip(2 * (mixed - threshold), -STRONGEST, STRONGEST)


def agreement(log_odds: Array, inside: Array, outside: Array) -> float:
    """Return how well the odds' sign tells two boolean regions apart: 0 by chance, 1 at best."""
    if not (inside.any() and outside.any()):
        return 0.0
    return float((log_odds[inside] > 0).mean() - (log_odds[outside] > 0).mean())
