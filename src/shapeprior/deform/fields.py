"""Dense displacement fields: warping, composition, inverse and Jacobian.

A field is float32 of shape (d, *shape), in samples: sample x reads the other image at
x + field(x). An optional (d + 1, d + 1) `matrix` then takes that to the other image's indices.
"""

import numpy as np

from shapeprior.deform import kernels
from shapeprior.grid.geometry import Array

_NO_SLOPES = np.empty((0, 0, 0), np.float32)


def warp(values: Array, field: Array, matrix: Array | None = None) -> Array:
    """Interpolate `values` (*spatial[, channels]) linearly under `field`, as float32.

    Beyond the field of view of `values` the result is the nearest value; see `covered`.
    """
    warped = warp_planes(planes_of(values, len(field)), field, matrix)
    return _channels_last(warped, values.ndim > len(field))


def warp_planes(planes: Array, field: Array, matrix: Array | None = None) -> Array:
    """Like `warp`, for values and a result that have their channels first."""
    out = np.empty((len(planes), field[0].size), np.float32)
    kernels.gather(as_block(planes), as_block(field), as_matrix(matrix), out, _NO_SLOPES)
    return out.reshape(len(planes), *field.shape[1:])


def splat(
    values: Array, field: Array, shape: tuple[int, ...], matrix: Array | None = None
) -> Array:
    """Spread `values` on the field's samples over an image of `shape`: the adjoint of `warp`."""
    planes = planes_of(values, len(field))
    out = np.zeros((len(planes), *shape), np.float32)
    flat = planes.reshape(len(planes), -1)
    kernels.scatter(flat, as_block(field), as_matrix(matrix), as_block(out))
    return _channels_last(out, values.ndim > len(field))


def warp_labels(labels: Array, field: Array, matrix: Array | None = None) -> Array:
    """Give each sample the label with the largest interpolated share; 0 beyond the view."""
    result = np.zeros(field.shape[1:], labels.dtype)
    largest = np.zeros(field.shape[1:], np.float32)
    for label in np.unique(labels):
        share = warp(labels == label, field, matrix)
        result[share > largest] = label
        np.maximum(largest, share, out=largest)
    result[~covered(labels.shape, field, matrix)] = 0
    return result


def positions(field: Array, matrix: Array | None = None) -> Array:
    """Return the indices at which each sample reads the other image, shape (d, *shape)."""
    places = np.indices(field.shape[1:], np.float32) + field
    if matrix is None:
        return places
    rows = matrix[:-1].astype(np.float32)
    return (rows[:, :-1] @ places.reshape(len(field), -1) + rows[:, -1:]).reshape(field.shape)


def covered(shape: tuple[int, ...], field: Array, matrix: Array | None = None) -> Array:
    """Return which samples land inside the field of view of an image of `shape`."""
    inside = np.ones(field.shape[1:], bool)
    for places, count in zip(positions(field, matrix), shape, strict=True):
        inside &= (places >= -0.5) & (places <= count - 0.5)
    return inside


def compose(first: Array, then: Array) -> Array:
    """Return the field that moves a sample by `first`, and from there by `then`.

    `warp(image, compose(a, b))` is `warp(warp(image, b), a)` with one interpolation.
    """
    return first + warp_planes(then, first)


def invert(field: Array, start: Array | None = None, steps: int = 40) -> Array:
    """Return the field that undoes `field`, by damped fixed-point steps from `start`."""
    inverse = -field if start is None else start.copy()
    for _ in range(steps):
        miss = compose(inverse, field)
        if np.abs(miss).max() < 0.01:
            break
        inverse -= 0.6 * miss  # a whole step overshoots wherever the field doubles lengths
    return inverse


def jacobian(field: Array) -> Array:
    """Return the determinant of x -> x + field(x) at each sample: at most 0 where it folds."""
    ndim = len(field)
    columns = []
    for axis in range(ndim):
        long = field.shape[axis + 1] > 1
        column = np.gradient(field, axis=axis + 1) if long else np.zeros_like(field)
        column[axis] += 1
        columns.append(column)
    if ndim == 1:
        return columns[0][0]
    if ndim == 2:
        return columns[0][0] * columns[1][1] - columns[0][1] * columns[1][0]
    a, b, c = columns
    return np.add.reduce([a[i] * (b[i - 2] * c[i - 1] - b[i - 1] * c[i - 2]) for i in range(3)])


def planes_of(values: Array, ndim: int) -> Array:
    """Return `values` (*spatial[, channels]) as contiguous float32 (channels, *spatial)."""
    planes = values[None] if values.ndim == ndim else values.transpose(ndim, *range(ndim))
    return _plain(planes)


def as_block(planes: Array) -> Array:
    """Return (channels, *spatial) as kernels take it: float32 (channels, z, y, x)."""
    return _plain(planes).reshape(len(planes), *(1,) * (4 - planes.ndim), *planes.shape[1:])


def as_matrix(matrix: Array | None) -> Array:
    """Return a (d + 1, d + 1) matrix as kernels take it: float32 (4, 4)."""
    if matrix is None:
        return kernels.IDENTITY
    padded = kernels.IDENTITY.copy()
    padded[-len(matrix) :, -len(matrix) :] = matrix
    return padded


def _plain(values: Array) -> Array:
    values = np.ascontiguousarray(values, np.float32)
    return values if values.flags.writeable else values.copy()


def _channels_last(planes: Array, has_channels: bool) -> Array:
    return np.ascontiguousarray(np.moveaxis(planes, 0, -1)) if has_channels else planes[0]
