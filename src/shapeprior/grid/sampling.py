"""Reading an array between its samples, in 1, 2 and 3 dimensions."""

from functools import partial
from typing import Any

import numpy as np

from shapeprior.grid.filters import as_volume, block_mean
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.jit import inline, kernel
from shapeprior.grid.parallel import in_runs

# Samples are taken in runs: their cells are found with vector instructions, and then read.
_RUN = 240
_Z, _Y, _X = 0, _RUN, 2 * _RUN  # where each axis's row starts in a run's flat arrays
_RAMP = np.arange(float(_RUN))


def resample(values: Array, source: Grid, target: Grid, fill: float | None = None) -> Array:
    """Interpolate `values` (*source.shape[, channels]) linearly onto `target`, as float32.

    Beyond the source's field of view the result is `fill`, or the nearest value without one.
    """
    volume = as_volume(values, source.ndim)
    out = np.empty((*_three_sides(target.shape), volume.shape[-1]), np.float32)
    settings = _index_map(source, target), np.nan if fill is None else fill
    in_runs(partial(_resample_linear, volume, *settings, out), target.size, _RUN)
    return out.reshape(target.shape + values.shape[source.ndim :])


def downsample(values: Array, source: Grid, target: Grid, fill: float | None = None) -> Array:
    """Like `resample`, but average first wherever the target is coarser, so nothing aliases."""
    box = source.box_around(target.corners, margin=2)
    if all(side.stop > side.start for side in box):
        values, source = values[box], source.cropped(box)
    steps = np.linalg.norm((np.linalg.inv(source.affine) @ target.affine)[:-1, :-1], axis=1)
    factors = np.clip(np.floor(steps + 0.3), 1, source.shape).astype(int)
    if (factors > 1).any():
        values = block_mean(values, tuple(factors))
        blocks = homogeneous(np.diag(factors), (factors - 1) / 2)
        source = Grid(values.shape[: source.ndim], source.affine @ blocks)
    return resample(values, source, target, fill)


def resample_labels(labels: Array, source: Grid, target: Grid) -> Array:
    """Carry integer or boolean `labels` onto `target` by nearest sample; 0 beyond the source."""
    native = labels.astype(labels.dtype.newbyteorder("="), copy=False)
    volume = np.ascontiguousarray(native).reshape(_three_sides(source.shape))
    out = np.zeros(_three_sides(target.shape), volume.dtype)
    _resample_nearest(volume, _index_map(source, target), out)
    return out.reshape(target.shape)


def sample(values: Array, indices: Array, fill: float | None = None) -> Array:
    """Interpolate `values` (*spatial[, channels]) at fractional `indices` (..., d), as float32."""
    ndim = indices.shape[-1]
    volume = as_volume(values, ndim)
    flat = np.ascontiguousarray(indices, np.float32).reshape(-1, ndim)
    out = np.empty((len(flat), volume.shape[-1]), np.float32)
    _sample_linear(volume, flat, np.nan if fill is None else fill, out)
    return out.reshape(indices.shape[:-1] + values.shape[ndim:])


def in_view(source: Grid, target: Grid) -> Array:
    """Return which samples of `target` lie inside the field of view of `source`."""
    whole = source.resized((1,) * source.ndim)
    return resample_labels(np.ones(whole.shape, np.uint8), whole, target).view(bool)


def _three_sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1,) * (3 - len(shape)) + tuple(shape)


def _index_map(source: Grid, target: Grid) -> Array:
    matrix = np.eye(4)
    matrix[3 - source.ndim :, 3 - source.ndim :] = np.linalg.solve(source.affine, target.affine)
    return matrix


@inline
def _cell(position: float, count: int) -> tuple[float, float, bool]:
    """Return the lower sample, the way from it to the next, and whether the place is in view."""
    last, before = count - 1.0, max(count - 2.0, 0.0)
    clamped = position if position > 0 else 0.0
    clamped = clamped if clamped < last else last
    low = np.floor(clamped if clamped < before else before)
    return low, clamped - low, abs(position - clamped) <= 0.5


@inline
def _bilinear(flat: Array, at: Any, sy: Any, sx: Any, dy: Any, dx: Any) -> Any:
    top, low = flat[at], flat[at + sy]
    top += dx * (flat[at + sx] - top)
    low += dx * (flat[at + sy + sx] - low)
    return top + dy * (low - top)


@kernel
def _interpolate(volume: Array, places: Array, ways: Array, fill: float, out: Array) -> None:
    """Fill `out` (n, channels) from a run of `places`; those and `ways` are overwritten."""
    depth, height, width, channels = volume.shape
    count, clamps = min(len(out), _RUN), fill != fill
    for t in range(count):
        z, ways[_Z + t], in_z = _cell(places[_Z + t], depth)
        y, ways[_Y + t], in_y = _cell(places[_Y + t], height)
        x, ways[_X + t], in_x = _cell(places[_X + t], width)
        corner = ((z * height + y) * width + x) * channels
        places[t] = corner if clamps | (in_z & in_y & in_x) else -1.0
    # Unsigned steps spare every read a test for a sign.
    sx = np.uint64(channels * (width > 1))
    sy = np.uint64(channels * width * (height > 1))
    sz = np.uint64(channels * width * height * (depth > 1))
    whole = volume.reshape(-1)
    if channels >= 8:  # enough of them to fill a vector instruction
        for t in range(count):
            if places[t] < 0:
                for c in range(channels):
                    out[t, c] = fill
                continue
            at, dy, dx, dz = (
                np.uint64(np.int64(places[t])),
                ways[_Y + t],
                ways[_X + t],
                ways[_Z + t],
            )
            for c in range(np.uint64(channels)):
                value = _bilinear(whole, at + c, sy, sx, dy, dx)
                out[t, c] = value + dz * (_bilinear(whole, at + c + sz, sy, sx, dy, dx) - value)
        return
    for c in range(channels):
        flat = whole[c:]
        for t in range(count):
            if places[t] < 0:
                out[t, c] = fill
                continue
            at, dy, dx = np.uint64(np.int64(places[t])), ways[_Y + t], ways[_X + t]
            value = _bilinear(flat, at, sy, sx, dy, dx)
            if sz:
                value += ways[_Z + t] * (_bilinear(flat, at + sz, sy, sx, dy, dx) - value)
            out[t, c] = value


@kernel
def _resample_linear(
    volume: Array, m: Array, fill: float, out: Array, begin: int, stop: int
) -> None:
    rows, width = out.reshape(-1, out.shape[3]), out.shape[2]
    places, ways = np.empty(3 * _RUN), np.empty(3 * _RUN, np.float32)
    k, j, i = begin // (out.shape[1] * width), begin // width % out.shape[1], begin % width
    for start in range(begin, stop, _RUN):
        run, known = rows[start : start + _RUN], 0
        while known < len(run):
            count = min(len(run) - known, width - i)
            for axis in range(3):
                first = m[axis, 0] * k + m[axis, 1] * j + m[axis, 2] * i + m[axis, 3]
                step, at = m[axis, 2], np.uint64(axis * _RUN + known)
                for t in range(count):
                    places[at + np.uint64(t)] = first + step * _RAMP[t]
            known, i = known + count, i + count
            if i == width:
                k, j, i = (k, j + 1, 0) if j + 1 < out.shape[1] else (k + 1, 0, 0)
        _interpolate(volume, places, ways, fill, run)


@kernel
def _sample_linear(volume: Array, indices: Array, fill: float, out: Array) -> None:
    ndim = indices.shape[1]
    places, ways = np.empty(3 * _RUN), np.empty(3 * _RUN, np.float32)
    for start in range(0, len(indices), _RUN):
        run = indices[start : start + _RUN]
        places[: (3 - ndim) * _RUN] = 0
        for axis in range(ndim):
            along = places[(3 - ndim + axis) * _RUN :]
            for t in range(len(run)):
                along[t] = run[t, axis]
        _interpolate(volume, places, ways, fill, out[start : start + _RUN])


@kernel
def _resample_nearest(volume: Array, m: Array, out: Array) -> None:
    depth, height, width = volume.shape
    for k in range(out.shape[0]):
        for j in range(out.shape[1]):
            for i in range(out.shape[2]):
                z = m[0, 0] * k + m[0, 1] * j + m[0, 2] * i + m[0, 3] + 0.5
                y = m[1, 0] * k + m[1, 1] * j + m[1, 2] * i + m[1, 3] + 0.5
                x = m[2, 0] * k + m[2, 1] * j + m[2, 2] * i + m[2, 3] + 0.5
                if 0 <= z < depth and 0 <= y < height and 0 <= x < width:
                    out[k, j, i] = volume[int(z), int(y), int(x)]
