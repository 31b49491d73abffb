"""Noise in a mean: its size, and the penalty on coefficients in a basis that removes it."""

import numpy as np
from scipy import fft

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array

BASES = ("wavelet", "cosine", "none")
_WAVELET = "sym4"
_SHIFTS = 4


def shrunk(values: Array, basis: str, noise: float) -> Array:
    """Soft-threshold the coefficients of `values` (*shape, channels), band by band.

    That minimises the squared distance to `values` plus an L1 penalty. A band's threshold is
    the variance `noise` of one value over the spread of the band's signal, so that bands of
    noise alone vanish. The coarsest band is kept.
    """
    if basis == "none" or not noise > 0:
        return values
    axes = tuple(axis for axis, count in enumerate(values.shape[:-1]) if count > 1)
    by_basis = _in_wavelets if basis == "wavelet" else _in_cosines
    return by_basis(values, axes, noise).astype(np.float32)


def above_noise(change: Array, noise: Array) -> Array:
    """Keep `change` (*shape, channels) where it stands out from the variance `noise` (*shape)."""
    local = gaussian(np.stack([np.mean(change**2, axis=-1), noise], -1), [1.5] * noise.ndim)
    share = 1 - local[..., 1:] / np.maximum(local[..., :1], 1e-30)
    return change * np.maximum(share, 0)


def noise_variance(values: Array) -> float:
    """Estimate the variance of white noise in `values` (*shape, channels), from differences."""
    gain = 1
    for axis, count in enumerate(values.shape[:-1]):
        if count > 2:
            values, gain = np.diff(values, 2, axis), 6 * gain
    return float(np.median(np.abs(values)) / 0.6745) ** 2 / gain


def _in_wavelets(values: Array, axes: tuple[int, ...], noise: float) -> Array:
    """Average over shifts of the basis, each of which rings in other places beside an edge."""
    total = np.zeros_like(values)
    for shift in range(_SHIFTS):
        moved = _in_one_basis(np.roll(values, shift, axes), axes, noise)
        total += np.roll(moved, -shift, axes)
    return total / _SHIFTS


def _in_one_basis(values: Array, axes: tuple[int, ...], noise: float) -> Array:
    import pywt

    coarse, *levels = pywt.wavedecn(values, _WAVELET, "periodization", axes=axes)
    levels = [{name: _soft(band, noise) for name, band in level.items()} for level in levels]
    whole = pywt.waverecn([coarse, *levels], _WAVELET, "periodization", axes=axes)
    return whole[tuple(map(slice, values.shape))]  # an odd side comes back one longer


def _in_cosines(values: Array, axes: tuple[int, ...], noise: float) -> Array:
    coefficients = fft.dctn(values, axes=axes, norm="ortho")
    shape = values.shape[:-1]
    ramps = np.ix_(*(np.arange(count) * max(shape) / count for count in shape))
    squared = sum(ramp**2 for ramp in ramps)
    bands = np.log2(np.maximum(squared, 8) / 8).astype(int)  # half an octave each
    for band in np.unique(bands[bands > 0]):
        coefficients[bands == band] = _soft(coefficients[bands == band], noise)
    return fft.idctn(coefficients, axes=axes, norm="ortho")


def _soft(band: Array, noise: float) -> Array:
    signal = float(np.mean(np.square(band, dtype=float))) - noise
    if signal <= 0:
        return np.zeros_like(band)
    return np.sign(band) * np.maximum(np.abs(band) - noise / signal**0.5, 0)
