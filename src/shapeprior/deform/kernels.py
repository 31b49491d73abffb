"""Interpolation under a displacement field, its adjoint, and the flow built from the two.

Volumes are float32 (channels, z, y, x), and fields (d, z, y, x) move the last d axes. A sample
x reads the volume at `m @ (x + field(x))`, and reads the nearest value beyond the volume.
"""

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import inline, kernel

IDENTITY = np.eye(4, dtype=np.float32)


@inline
def _cell(position: np.float32, count: int) -> tuple[int, np.float32, np.float32]:
    """Return the lower sample, the way to the next, and 0 where clamped or else 1."""
    zero = np.float32(0)
    clamped = min(position, np.float32(count - 1)) if position > zero else zero
    low = min(int(clamped), max(count - 2, 0))
    return low, clamped - np.float32(low), np.float32(clamped == position)


@inline
def _target(
    moves: Array, n: np.uint64, k: int, j: int, i: int, m: Array
) -> tuple[np.float32, np.float32, np.float32]:
    z, y, x = np.float32(k), np.float32(j), np.float32(i)
    if len(moves) == 3:
        z, y, x = z + moves[0, n], y + moves[1, n], x + moves[2, n]
    elif len(moves) == 2:
        y, x = y + moves[0, n], x + moves[1, n]
    else:
        x += moves[0, n]
    return (
        m[0, 0] * z + m[0, 1] * y + m[0, 2] * x + m[0, 3],
        m[1, 0] * z + m[1, 1] * y + m[1, 2] * x + m[1, 3],
        m[2, 0] * z + m[2, 1] * y + m[2, 2] * x + m[2, 3],
    )


@inline
def _strides(depth: int, height: int, width: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return unsigned steps to the next sample, which spare every read a test for a sign."""
    return (
        np.uint64(height * width * (depth > 1)),
        np.uint64(width * (height > 1)),
        np.uint64(width > 1),
    )


@kernel
def gather(volume: Array, field: Array, m: Array, out: Array, slopes: Array) -> None:
    """Fill `out` (channels, n), and `slopes` (channels, d, n) unless it is empty.

    The slopes are the interpolant's derivatives along the volume's own axes.
    """
    channels, depth, height, width = volume.shape
    flat, moves = volume.reshape(channels, -1), field.reshape(len(field), -1)
    sz, sy, sx = _strides(depth, height, width)
    ndim, wanted = len(field), slopes.size > 0
    n = np.uint64(0)
    for k in range(field.shape[1]):
        for j in range(field.shape[2]):
            for i in range(field.shape[3]):
                z, y, x = _target(moves, n, k, j, i, m)
                y0, dy, free_y = _cell(y, height)
                x0, dx, free_x = _cell(x, width)
                z0, dz, free_z = _cell(z, depth)
                at = np.uint64((z0 * height + y0) * width + x0)
                for c in range(channels):
                    a, b = flat[c, at], flat[c, at + sy]
                    da, db = flat[c, at + sx] - a, flat[c, at + sy + sx] - b
                    a, b = a + dx * da, b + dx * db
                    gx, gy = da + dy * (db - da), b - a
                    value = a + dy * gy
                    if ndim == 3:
                        a, b = flat[c, at + sz], flat[c, at + sz + sy]
                        da, db = flat[c, at + sz + sx] - a, flat[c, at + sz + sy + sx] - b
                        a, b = a + dx * da, b + dx * db
                        gx += dz * (da + dy * (db - da) - gx)
                        gy += dz * (b - a - gy)
                        gz = a + dy * (b - a) - value
                        value += dz * gz
                        if wanted:
                            slopes[c, 0, n] = gz * free_z
                            slopes[c, 1, n] = gy * free_y
                            slopes[c, 2, n] = gx * free_x
                    elif wanted:
                        slopes[c, 0, n] = gy * free_y
                        slopes[c, np.uint64(ndim - 1), n] = gx * free_x
                    out[c, n] = value
                n += np.uint64(1)


@kernel
def scatter(values: Array, field: Array, m: Array, volume: Array) -> None:
    """Add `values` (channels, n) into `volume`: the adjoint of `gather`."""
    channels, depth, height, width = volume.shape
    flat, moves = volume.reshape(channels, -1), field.reshape(len(field), -1)
    sz, sy, sx = _strides(depth, height, width)
    one, n = np.float32(1), np.uint64(0)
    for k in range(field.shape[1]):
        for j in range(field.shape[2]):
            for i in range(field.shape[3]):
                z, y, x = _target(moves, n, k, j, i, m)
                y0, dy, _ = _cell(y, height)
                x0, dx, _ = _cell(x, width)
                z0, dz, _ = _cell(z, depth)
                at = np.uint64((z0 * height + y0) * width + x0)
                w00, w01 = (one - dy) * (one - dx), (one - dy) * dx
                w10, w11 = dy * (one - dx), dy * dx
                for c in range(channels):
                    far = values[c, n] * dz
                    near = values[c, n] - far
                    flat[c, at] += near * w00
                    flat[c, at + sx] += near * w01
                    flat[c, at + sy] += near * w10
                    flat[c, at + sy + sx] += near * w11
                    if depth > 1:
                        flat[c, at + sz] += far * w00
                        flat[c, at + sz + sx] += far * w01
                        flat[c, at + sz + sy] += far * w10
                        flat[c, at + sz + sy + sx] += far * w11
                n += np.uint64(1)


@kernel
def chain(slopes: Array, pull: Array, out: Array) -> None:
    """Add to `out` (d, n) the `slopes` (channels, d, n) weighted by `pull` (channels, n)."""
    for c in range(slopes.shape[0]):
        for axis in range(slopes.shape[1]):
            for n in range(slopes.shape[2]):
                out[axis, n] += slopes[c, axis, n] * pull[c, n]


@kernel
def square(fields: Array, identity: Array, slopes: Array) -> None:
    """Make each of `fields[1:]` its predecessor composed with itself, keeping the slopes."""
    ndim = fields.shape[1]
    for step in range(len(slopes)):
        before, after = fields[step].reshape(ndim, -1), fields[step + 1].reshape(ndim, -1)
        gather(fields[step], fields[step], identity, after, slopes[step])
        for axis in range(ndim):
            for n in range(after.shape[1]):
                after[axis, n] += before[axis, n]


@kernel
def unsquare(fields: Array, identity: Array, slopes: Array, pull: Array) -> None:
    """Turn `pull`, a gradient by the last field, into the gradient by the first, in place."""
    flat = pull.reshape(len(pull), -1)
    for step in range(len(slopes) - 1, -1, -1):
        later = flat.copy()
        scatter(later, fields[step], identity, pull)
        chain(slopes[step], later, flat)
