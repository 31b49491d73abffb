"""Smoothing and block averages over the spatial axes of an array."""

import math

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import kernel


def as_volume(values: Array, ndim: int) -> Array:
    """Return `values` (*spatial[, channels]) as kernels take it: float32 (z, y, x, channels)."""
    volume = np.require(values, np.float32, ["C", "W"])
    return volume.reshape((1,) * (3 - ndim) + values.shape[:ndim] + (-1,))


def gaussian(values: Array, sigmas: ArrayLike) -> Array:
    """Smooth the first `len(sigmas)` axes, repeating the edge values; sigmas are in samples.

    Any further axes are channels. The result is a new float32 array.
    """
    result = np.require(values, np.float32, ["C", "W"])
    for axis, sigma in enumerate(np.asarray(sigmas, float)):
        count = result.shape[axis]
        if sigma < 0.25 or count == 1:
            continue
        reach = math.ceil(3 * sigma)
        taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
        lines = result.reshape(math.prod(result.shape[:axis]), -1)
        out = np.empty_like(lines)
        _convolve(lines, lines.shape[1] // count, (taps / taps.sum()).astype(np.float32), out)
        result = out.reshape(values.shape)
    return result.copy() if result is values else result


def block_mean(values: Array, factors: tuple[int, ...]) -> Array:
    """Average blocks of `factors` samples along the first axes; a last partial block counts."""
    ndim = len(factors)
    volume = as_volume(values, ndim)
    sides = (1,) * (3 - ndim) + tuple(int(f) for f in factors)
    shape = tuple(-(-n // f) for n, f in zip(volume.shape, sides, strict=False))
    out = np.zeros((*shape, volume.shape[-1]), np.float32)
    _block_mean(volume, sides[0], sides[1], sides[2], out)
    return out.reshape(shape[3 - ndim :] + values.shape[ndim:])


@kernel
def _convolve(lines: Array, stride: int, taps: Array, out: Array) -> None:
    """Filter each flat line along the axis whose neighbours lie `stride` apart."""
    length, reach = lines.shape[1], len(taps) // 2
    pad = reach * stride
    padded = np.empty(length + 2 * pad, np.float32)
    for row in range(len(lines)):
        line, body = lines[row], padded[pad:]
        for i in range(length):
            body[i] = line[i]
        for r in range(reach):
            for i in range(stride):
                padded[r * stride + i] = line[i]
                body[length + r * stride + i] = line[length - stride + i]
        for start in range(0, length, 2048):  # short runs stay in the first-level cache
            run = out[row, start : start + 2048]
            for i in range(len(run)):
                run[i] = 0
            for t in range(len(taps)):
                shifted, tap = padded[start + t * stride :], taps[t]
                for i in range(len(run)):
                    run[i] += tap * shifted[i]


@kernel
def _block_mean(volume: Array, fz: int, fy: int, fx: int, out: Array) -> None:
    depth, height, width, channels = volume.shape
    rows = volume.reshape(depth, height, width * channels)
    total = np.empty(width * channels, np.float32)
    for k in range(out.shape[0]):
        for j in range(out.shape[1]):
            total[:] = 0
            count = 0
            for z in range(k * fz, min((k + 1) * fz, depth)):
                for y in range(j * fy, min((j + 1) * fy, height)):
                    row = rows[z, y]
                    for n in range(len(total)):
                        total[n] += row[n]
                    count += 1
            for i in range(out.shape[2]):
                stop = min((i + 1) * fx, width)
                for c in range(channels):
                    block = np.float32(0)
                    for x in range(i * fx, stop):
                        block += total[x * channels + c]
                    out[k, j, i, c] = block / (count * (stop - i * fx))
