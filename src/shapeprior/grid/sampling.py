"""Reading an array between its samples, in 1, 2 and 3 dimensions."""

import numpy as np

from shapeprior.grid.filters import as_volume, block_mean
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.jit import inline, kernel


def resample(values: Array, source: Grid, target: Grid, fill: float | None = None) -> Array:
    """Interpolate `values` (*source.shape[, channels]) linearly onto `target`, as float32.

    Beyond the source's field of view the result is `fill`, or the nearest value without one.
    """
    volume = as_volume(values, source.ndim)
    out = np.empty((*_three_sides(target.shape), volume.shape[-1]), np.float32)
    _resample_linear(volume, _index_map(source, target), np.nan if fill is None else fill, out)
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
def _cell(position: float, count: int) -> tuple[int, int, np.float32]:
    clamped = min(max(position, 0.0), count - 1.0) if position == position else 0.0
    low = int(clamped)
    return low, min(low + 1, count - 1), np.float32(clamped - low)


@inline
def _interpolate(
    volume: Array, z: float, y: float, x: float, fill: float, out: Array, row: int
) -> None:
    depth, height, width, channels = volume.shape
    if fill == fill and not (
        -0.5 <= z <= depth - 0.5 and -0.5 <= y <= height - 0.5 and -0.5 <= x <= width - 0.5
    ):
        for c in range(channels):
            out[row, c] = fill
        return
    z0, z1, dz = _cell(z, depth)
    y0, y1, dy = _cell(y, height)
    x0, x1, dx = _cell(x, width)
    for c in range(channels):
        top = volume[z0, y0, x0, c] + dx * (volume[z0, y0, x1, c] - volume[z0, y0, x0, c])
        low = volume[z0, y1, x0, c] + dx * (volume[z0, y1, x1, c] - volume[z0, y1, x0, c])
        value = top + dy * (low - top)
        if dz > 0:
            top = volume[z1, y0, x0, c] + dx * (volume[z1, y0, x1, c] - volume[z1, y0, x0, c])
            low = volume[z1, y1, x0, c] + dx * (volume[z1, y1, x1, c] - volume[z1, y1, x0, c])
            value += dz * (top + dy * (low - top) - value)
        out[row, c] = value


@kernel
def _resample_linear(volume: Array, m: Array, fill: float, out: Array) -> None:
    rows = out.reshape(-1, out.shape[3])
    row = 0
    for k in range(out.shape[0]):
        for j in range(out.shape[1]):
            z = m[0, 0] * k + m[0, 1] * j + m[0, 3]
            y = m[1, 0] * k + m[1, 1] * j + m[1, 3]
            x = m[2, 0] * k + m[2, 1] * j + m[2, 3]
            for i in range(out.shape[2]):
                _interpolate(
                    volume, z + m[0, 2] * i, y + m[1, 2] * i, x + m[2, 2] * i, fill, rows, row
                )
                row += 1


@kernel
def _sample_linear(volume: Array, indices: Array, fill: float, out: Array) -> None:
    ndim = indices.shape[1]
    for row in range(len(indices)):
        z = indices[row, 0] if ndim == 3 else 0.0
        y = indices[row, ndim - 2] if ndim >= 2 else 0.0
        _interpolate(volume, z, y, np.float64(indices[row, ndim - 1]), fill, out, row)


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
