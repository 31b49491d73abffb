"""Interpolation under a displacement field, its slopes and its adjoint.

Volumes are float32 (channels, z, y, x), and fields (d, z, y, x) move the last d axes. A sample
x reads the volume at `m @ (x + field(x))`, and reads the nearest value beyond the volume.
"""

from functools import partial

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import inline, kernel
from shapeprior.grid.parallel import in_runs

IDENTITY = np.eye(4, dtype=np.float32)

# Samples are taken in runs. One flat workspace holds a row of a run's length for each quantity:
# constant offsets let the compiler prove that rows do not overlap, and use vector instructions.
_RUN = 416
_Z, _Y, _X, _FREE_Z, _FREE_Y, _FREE_X, _CORNERS = range(0, 7 * _RUN, _RUN)
_WORKSPACE = _CORNERS + 8 * _RUN
_RAMP = np.arange(_RUN, dtype=np.float32)


@inline
def _cell(position: np.float32, count: int) -> tuple[np.int32, np.float32, np.float32]:
    """Return the lower sample, the way to the next, and 0 where clamped or else 1."""
    zero, last, before = np.float32(0), np.float32(count - 1), np.float32(max(count - 2, 0))
    clamped = position if position > zero else zero
    clamped = clamped if clamped < last else last
    low = np.floor(clamped if clamped < before else before)
    return np.int32(low), clamped - low, np.float32(1) if clamped == position else zero


@inline
def _strides(volume: Array) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return unsigned steps to the next sample, which spare every read a test for a sign."""
    _, depth, height, width = volume.shape
    return (
        np.uint64(height * width * (depth > 1)),
        np.uint64(width * (height > 1)),
        np.uint64(width > 1),
    )


@kernel
def _locate(volume: Array, field: Array, m: Array, start: int, cells: Array, work: Array) -> None:
    """Find the run's first corners, and put its fractions and freedoms into `work`."""
    ndim, _, rows, columns = field.shape
    moves, count = field.reshape(ndim, -1), min(len(cells), _RUN)
    i0, j0 = np.float32(start % columns), np.float32(start // columns % rows)
    k0, half = np.float32(start // (columns * rows)), np.float32(0.5)
    across, down = np.float32(columns), np.float32(rows)
    per_across, per_down = np.float32(1 / columns), np.float32(1 / rows)
    for t in range(count):
        i = i0 + _RAMP[t]
        more_rows = np.floor((i + half) * per_across)
        more_planes = np.floor((j0 + more_rows + half) * per_down)
        work[_Z + t] = k0 + more_planes
        work[_Y + t] = j0 + more_rows - more_planes * down
        work[_X + t] = i - more_rows * across
    for axis in range(ndim):
        places, move = work[(3 - ndim + axis) * _RUN :], moves[axis, start:]
        for t in range(count):
            places[t] += move[t]
    _, depth, height, width = volume.shape
    zz, zy, zx, z1 = m[0, 0], m[0, 1], m[0, 2], m[0, 3]
    yz, yy, yx, y1 = m[1, 0], m[1, 1], m[1, 2], m[1, 3]
    xz, xy, xx, x1 = m[2, 0], m[2, 1], m[2, 2], m[2, 3]
    for t in range(count):
        z, y, x = work[_Z + t], work[_Y + t], work[_X + t]
        z0, work[_Z + t], work[_FREE_Z + t] = _cell(zz * z + zy * y + zx * x + z1, depth)
        y0, work[_Y + t], work[_FREE_Y + t] = _cell(yz * z + yy * y + yx * x + y1, height)
        x0, work[_X + t], work[_FREE_X + t] = _cell(xz * z + xy * y + xx * x + x1, width)
        cells[t] = (z0 * height + y0) * width + x0


@inline
def _fetch(flat: Array, cells: Array, sy: np.uint64, sx: np.uint64, work: Array, row: int) -> None:
    right, low, last = np.uint64(_RUN), np.uint64(2 * _RUN), np.uint64(3 * _RUN)
    for t in range(len(cells)):
        at, to = np.uint64(cells[t]), np.uint64(row + t)
        work[to], work[to + right] = flat[at], flat[at + sx]
        work[to + low], work[to + last] = flat[at + sy], flat[at + sy + sx]


@inline
def _bilinear(work: Array, row: int, t: int) -> tuple[np.float32, np.float32, np.float32]:
    """Return the value between four fetched corners, and its slopes along y and x."""
    dy, dx = work[_Y + t], work[_X + t]
    a, b = work[row + t], work[row + 2 * _RUN + t]
    da, db = work[row + _RUN + t] - a, work[row + 3 * _RUN + t] - b
    a, b = a + dx * da, b + dx * db
    return a + dy * (b - a), b - a, da + dy * (db - da)


@inline
def _store(run: Array, out: Array, count: int) -> None:
    for t in range(count):
        out[t] = run[t]


def gather(volume: Array, field: Array, m: Array, out: Array, slopes: Array) -> None:
    """Fill `out` (channels, n), and `slopes` (channels, d, n) unless it is empty.

    The slopes are the interpolant's derivatives along the volume's own axes.
    """
    in_runs(partial(_gather, volume, field, m, out, slopes), out.shape[1], _RUN)


@kernel
def _gather(
    volume: Array, field: Array, m: Array, out: Array, slopes: Array, first: int, stop: int
) -> None:
    flat, (sz, sy, sx) = volume.reshape(len(volume), -1), _strides(volume)
    work, run = np.empty(_WORKSPACE, np.float32), np.empty(_RUN, np.uint32)
    for start in range(first, stop, _RUN):
        count = min(_RUN, stop - start)
        cells = run[:count]
        _locate(volume, field, m, start, cells, work)
        for c in range(len(volume)):
            # The first four rows of corners are overwritten by slopes (z, y, x) and values.
            _fetch(flat[c], cells, sy, sx, work, _CORNERS)
            if len(field) == 3:
                _fetch(flat[c, sz:], cells, sy, sx, work, _CORNERS + 4 * _RUN)
                for t in range(count):
                    near, near_y, near_x = _bilinear(work, _CORNERS, t)
                    far, far_y, far_x = _bilinear(work, _CORNERS + 4 * _RUN, t)
                    dz = work[_Z + t]
                    work[_CORNERS + t] = (far - near) * work[_FREE_Z + t]
                    work[_CORNERS + _RUN + t] = (near_y + dz * (far_y - near_y)) * work[_FREE_Y + t]
                    along_x = near_x + dz * (far_x - near_x)
                    work[_CORNERS + 2 * _RUN + t] = along_x * work[_FREE_X + t]
                    work[_CORNERS + 3 * _RUN + t] = near + dz * (far - near)
            else:
                for t in range(count):
                    near, near_y, near_x = _bilinear(work, _CORNERS, t)
                    work[_CORNERS + _RUN + t] = near_y * work[_FREE_Y + t]
                    work[_CORNERS + 2 * _RUN + t] = near_x * work[_FREE_X + t]
                    work[_CORNERS + 3 * _RUN + t] = near
            _store(work[_CORNERS + 3 * _RUN :], out[c, start:], count)
            for axis in range(slopes.shape[1]):
                row = _CORNERS + (3 - len(field) + axis) * _RUN
                _store(work[row:], slopes[c, axis, start:], count)


@kernel
def scatter(values: Array, field: Array, m: Array, volume: Array) -> None:
    """Add `values` (channels, n) into `volume`: the adjoint of `gather`."""
    flat, (sz, sy, sx) = volume.reshape(len(volume), -1), _strides(volume)
    work, run = np.empty(_WORKSPACE, np.float32), np.empty(_RUN, np.uint32)
    for start in range(0, values.shape[1], _RUN):
        count = min(_RUN, values.shape[1] - start)
        _locate(volume, field, m, start, run[:count], work)
        for c in range(len(volume)):
            amounts = values[c, start:]
            for side in range(2 if sz else 1):
                plane = flat[c, sz:] if side else flat[c]
                for t in range(count):
                    far = amounts[t] * work[_Z + t]
                    amount = far if side else amounts[t] - far
                    low = amount * work[_Y + t]
                    top, dx = amount - low, work[_X + t]
                    work[_CORNERS + t], work[_CORNERS + _RUN + t] = top - top * dx, top * dx
                    work[_CORNERS + 2 * _RUN + t] = low - low * dx
                    work[_CORNERS + 3 * _RUN + t] = low * dx
                for t in range(count):
                    at = np.uint64(run[t])
                    plane[at] += work[_CORNERS + t]
                    plane[at + sx] += work[_CORNERS + _RUN + t]
                    plane[at + sy] += work[_CORNERS + 2 * _RUN + t]
                    plane[at + sy + sx] += work[_CORNERS + 3 * _RUN + t]


@kernel
def chain(slopes: Array, pull: Array, out: Array) -> None:
    """Add to `out` (d, n) the `slopes` (channels, d, n) weighted by `pull` (channels, n)."""
    for c in range(slopes.shape[0]):
        for axis in range(slopes.shape[1]):
            for n in range(slopes.shape[2]):
                out[axis, n] += slopes[c, axis, n] * pull[c, n]
