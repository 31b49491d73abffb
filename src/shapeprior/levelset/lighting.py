"""Taking uneven light out of an image, and splitting what is left in two."""

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import downsample, resample
from shapeprior.levelset.intensities import Window, ahead, standardised

_MOST_SAMPLES = {2: 60_000, 3: 300_000}  # on which the light is estimated
_SHADE = 0.1  # of the image's side: the light's slope is steady over this width
_PLAINER = 1.02  # a correction must follow the edges this much better than none
_EDGE = 2.0  # times the median slope


def evenly_lit(values: Array, grid: Grid) -> Array:
    """Return standardised `values` (*grid.shape, channels) with any smooth shading removed.

    Light may add to the image or multiply it. Of those two corrections and none, the one that
    a threshold divides most nearly along the image's edges is kept.
    """
    shrink = max((grid.size / _MOST_SAMPLES[grid.ndim]) ** (1 / grid.ndim), 1)
    coarse = grid.resized(tuple(max(round(n / shrink), min(n, 8)) for n in grid.shape))
    above = np.maximum(values - np.quantile(downsample(values, grid, coarse), 0.002), 0)
    options = [values]
    for scaled in (values, np.log(above + 0.5 * above.mean() + 1e-6)):
        light = _shading(downsample(scaled, grid, coarse), coarse)
        options.append(standardised(scaled - resample(light, coarse, grid), grid))
    edges = np.linalg.norm(_steps(downsample(values, grid, coarse), coarse), axis=-1)
    merits = []
    for option in options:
        side = split(downsample(option, grid, coarse), coarse)
        outline = np.linalg.norm(_steps(side[..., None], coarse), axis=-1)
        merits.append(np.vdot(outline, edges - edges.mean()) / (np.linalg.norm(outline) + 1e-9))
    merits[0] *= _PLAINER
    return options[int(np.argmax(merits))]


def split(values: Array, grid: Grid) -> Array:
    """Threshold `values` (*grid.shape, channels) where the two sides' means differ most surely.

    Returns the side that touches the frame less, which is empty for a constant image.
    """
    rows = gaussian(values, grid.spacing.min() / grid.spacing).reshape(grid.size, -1)
    rows -= rows.mean(axis=0)
    grey = np.einsum("nc,c", rows, np.linalg.eigh(rows.T @ rows)[1][:, -1])
    if not np.ptp(grey) > 0:
        return np.zeros(grid.shape, bool)
    counts, edges = np.histogram(grey, 128)
    below, total = np.cumsum(counts)[:-1], np.cumsum(counts * (edges[1:] + edges[:-1]) / 2)[:-1]
    between = total**2 / (below * (grid.size - below))
    level = edges[1:-1][between >= 0.999 * between.max()].mean()
    return inner_side((grey > level).reshape(grid.shape))


def inner_side(side: Array) -> Array:
    """Return a boolean mask or its complement: the one that touches the frame less, or is less."""
    faces = [side.take([0, -1], axis).ravel() for axis in range(side.ndim) if side.shape[axis] > 2]
    touching = np.concatenate([*faces, [side.mean()]]).mean()
    return side if touching <= 0.5 else ~side


def _steps(values: Array, grid: Grid) -> Array:
    """Return smoothed differences to the next sample: all channels along each axis in turn."""
    smooth = gaussian(values, grid.spacing.min() / grid.spacing)
    return np.concatenate([ahead(smooth, axis) for axis in range(grid.ndim)], axis=-1)


def _shading(values: Array, grid: Grid) -> Array:
    """Return the field whose slopes are the image's, except across its edges."""
    from scipy.fft import dctn, idctn

    axes, steps = tuple(range(grid.ndim)), _steps(values, grid)
    window = Window(grid, _SHADE * float((grid.spacing * grid.shape).max()))
    flat = np.ones((*grid.shape, 1), np.float32)
    for _ in range(3):
        sums = window.mean(np.concatenate([flat, flat * steps], axis=-1))
        trend = window.spread(sums[..., 1:] / (sums[..., :1] + 1e-6))
        excess = np.square(steps - trend).sum(axis=-1, keepdims=True)
        usual = _EDGE**2 * np.median(excess) + 0.1 * excess.mean() + 1e-12
        flat = 1 / (1 + (gaussian(excess, grid.spacing.min() / grid.spacing) / usual) ** 2)
    slopes = np.split(trend + flat * (steps - trend), grid.ndim, axis=-1)
    sources, eigenvalues = np.zeros_like(values), np.zeros((*grid.shape, 1), np.float32)
    for axis, slope in enumerate(slopes):
        np.moveaxis(slope, axis, 0)[-1] = 0
        sources += slope - np.roll(slope, 1, axis)
        waves = np.pi * np.arange(grid.shape[axis]) / grid.shape[axis]
        np.moveaxis(eigenvalues, axis, -1)[:] += 2 * np.cos(waves) - 2
    eigenvalues.flat[0] = np.inf
    return idctn(dctn(sources, axes=axes) / eigenvalues, axes=axes)
