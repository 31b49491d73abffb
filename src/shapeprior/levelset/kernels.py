"""The loops of the narrow band, on flat arrays; a picture is a volume of one slice.

The band has two layers. *Active* samples have a neighbour across the contour and follow the
equation of motion. *Outer* samples lie next to them and hold extrapolated distances, so that
differences can be taken. A neighbour beyond the frame is the sample itself.
`rise` is how much the distance grows from a sample to its neighbour furthest from the contour.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import inline, kernel
from shapeprior.levelset import motion

# Bits 0 to 5 of a sample's flags say which of its six neighbours exist.
_ACTIVE, _LISTED = 64, 128

_at = np.uint64  # an unsigned index spares the test for counting from the end
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_TINY = np.float32(1e-12)
_RUN = 256  # samples
_NO_PARENT = 6
_THICK_SLICES = 1.5  # ratio of the coarsest spacing to the finest

Triple = tuple[Any, Any, Any]
Six = tuple[Any, Any, Any, Any, Any, Any]


def _request(_: Any, array: Any, index: Any) -> Any:
    """Ask for `array[index]` ahead of its use; an index out of bounds does no harm."""

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, build, arguments[0]).data
        place = build.bitcast(build.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [place.type, *[cgutils.int32_t] * 3])
        request = cgutils.get_or_insert_function(build.module, kind, "llvm.prefetch.p0")
        build.call(request, [place, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, index), generate


_prefetch: Any = intrinsic(_request)


@inline
def _neighbours(p: Any, flag: Any, strides: Triple) -> Six:
    """Indices before and after `p` along z, then y, then x."""
    bits, q = np.int64(flag), np.int64(p)
    if bits & 63 == 63:
        z, y = strides[0], strides[1]
        return _at(q - z), _at(q + z), _at(q - y), _at(q + y), _at(q - 1), _at(q + 1)
    return (
        _at(q - (strides[0] & -(bits & 1))),
        _at(q + (strides[0] & -(bits >> 1 & 1))),
        _at(q - (strides[1] & -(bits >> 2 & 1))),
        _at(q + (strides[1] & -(bits >> 3 & 1))),
        _at(q - (bits >> 4 & 1)),
        _at(q + (bits >> 5 & 1)),
    )


@inline
def _gather(phi: Array, n: Six) -> Six:
    return phi[n[0]], phi[n[1]], phi[n[2]], phi[n[3]], phi[n[4]], phi[n[5]]


@inline
def _side(value: Any) -> Any:
    return np.copysign(_ONE, value)


@inline
def _least(a: Any, b: Any) -> Any:
    return a if a < b else b


@inline
def _most(a: Any, b: Any) -> Any:
    return a if a > b else b


@inline
def _nearest(v: Six, side: Any) -> Triple:
    """Along each axis, the lower of the two neighbours' values as seen from `side`."""
    return (
        _least(side * v[0], side * v[1]),
        _least(side * v[2], side * v[3]),
        _least(side * v[4], side * v[5]),
    )


@inline
def _bits(value: Any) -> Any:
    """A float's bits, negative as it is. Choices made on these compile to no branch."""
    return np.int64(np.float32(value).view(np.int32))


@inline
def _choose(sign: Any, if_negative: Any, otherwise: Any) -> Any:
    return otherwise ^ ((if_negative ^ otherwise) & _at(sign >> 63))


@inline
def _crosses(value: Any, v: Six) -> Any:
    b = _bits(value)
    z = (b ^ _bits(v[0])) | (b ^ _bits(v[1]))
    y = (b ^ _bits(v[2])) | (b ^ _bits(v[3]))
    return (z | y | (b ^ _bits(v[4])) | (b ^ _bits(v[5]))) < 0


@inline
def _start_slope(before: Any, value: Any, after: Any) -> Any:
    """The difference across the contour where it passes between the samples."""
    low = abs(value - before) if (before < 0) != (value < 0) else _ZERO
    high = abs(value - after) if (after < 0) != (value < 0) else _ZERO
    return _most(low, high) if low + high > 0 else _HALF * abs(after - before)


@inline
def _eikonal(v: Six, side: Any, h: Array) -> Any:
    """The distance for which the upwind gradient from the neighbours has length 1."""
    nearest = _nearest(v, side)
    distance = _least(nearest[0] + h[0], _least(nearest[1] + h[1], nearest[2] + h[2]))
    for _ in range(2):  # the second pass leaves out an axis that proved to be downwind
        a = b = c = _ZERO
        for axis in range(3):
            offset = nearest[axis] - distance
            share = np.float32(offset < 0) / (h[axis] * h[axis])
            a, b, c = a + share, b + share * offset, c + share * offset * offset
        distance += (b + np.sqrt(_most(b * b - a * (c - _ONE), _ZERO))) / a
    return distance


@inline
def _with_sign(size: Any, side: Any) -> Any:
    return np.copysign(_most(size, _TINY), side)


@kernel
def find_contour(
    start: Array,
    phi: Array,
    rise: Array,
    flags: Array,
    active: Array,
    strides: Triple,
    h: Array,
    far: Any,
) -> int:
    """Fill `phi` and `active` from the level set `start`; return the number of active samples."""
    for i in range(len(start)):
        phi[i] = -far if start[i] < 0 else far
        flags[i] &= _ACTIVE - 1
    count = 0
    for i in range(len(start)):
        p = _at(i)
        value, v = start[p], _gather(start, _neighbours(p, flags[p], strides))
        if _crosses(value, v):
            z = np.float64(_start_slope(v[0], value, v[1])) / h[0]
            y = np.float64(_start_slope(v[2], value, v[3])) / h[1]
            x = np.float64(_start_slope(v[4], value, v[5])) / h[2]
            norm = np.sqrt(z * z + y * y + x * x)
            phi[p] = _with_sign(abs(value) / norm, _side(value))
            rise[p] = _most(z * h[0], _most(y * h[1], x * h[2])) / norm
            active[count] = p
            count += 1
    return count


@inline
def _put_diagonal(w: Array, i: Any, phi: Array, p: Any, n: Six, v: Six, a: int, b: int) -> None:
    """Take the diagonal of axes `a` and `b` that runs along the contour: it is in the band."""
    falling = _bits(v[2 * a + 1] - v[2 * a]) ^ _bits(v[2 * b + 1] - v[2 * b])
    run = i + _at(motion.DIAGONALS + 2 * (a + b - 1) * motion.BLOCK)
    w[run] = phi[n[2 * a + 1] + _choose(falling, n[2 * b + 1], n[2 * b]) - p]
    w[run + _at(motion.BLOCK)] = phi[n[2 * a] + _choose(falling, n[2 * b], n[2 * b + 1]) - p]


@inline
def _slot(index: int) -> Any:
    """Where the `index`-th active sample starts in the flat `work`."""
    block, lane = _at(index) // _at(motion.BLOCK), _at(index) % _at(motion.BLOCK)
    return block * _at(motion.WIDTH) + lane


@kernel
def gather(
    phi: Array,
    flags: Array,
    active: Array,
    work: Array,
    strides: Triple,
    h: Array,
    speed: Array,
    curvature: Array,
    advection: Array,
) -> None:
    """Copy the active samples' stencils and forces into `work`, as `motion` lays it out.

    `speed` and `curvature` hold one value, or one a sample; `advection` none, or three a sample.
    """
    each_speed, each_weight = _at(len(speed) > 1), _at(len(curvature) > 1)
    iz, iy, ix = _ONE / h[0], _ONE / h[1], _ONE / h[2]
    for index in range(len(active)):
        p, i = _at(active[index]), _slot(index)
        # The slice ahead is new to the cache.
        soon = _at(active[min(index + 12, len(active) - 1)])
        beyond = soon + _at(strides[0])
        _prefetch(phi, beyond)
        _prefetch(curvature, soon * each_weight)
        _prefetch(speed, beyond * each_speed)
        _prefetch(advection, beyond * _at(3))
        n = _neighbours(p, flags[p], strides)
        value, v = phi[p], _gather(phi, n)
        work[i + _at(motion.VALUE)] = value
        for k in range(6):
            work[i + _at(motion.AXES + k * motion.BLOCK)] = v[k]
        _put_diagonal(work, i, phi, p, n, v, 0, 1)
        _put_diagonal(work, i, phi, p, n, v, 0, 2)
        _put_diagonal(work, i, phi, p, n, v, 1, 2)
        work[i + _at(motion.WEIGHT)] = curvature[p * each_weight]
        z, y, x = (v[1] - v[0]) * iz, (v[3] - v[2]) * iy, (v[5] - v[4]) * ix
        upwind = (
            p,
            _choose(_bits(z) ^ _bits(value), n[1], n[0]),
            _choose(_bits(y) ^ _bits(value), n[3], n[2]),
            _choose(_bits(x) ^ _bits(value), n[5], n[4]),
        )
        if len(advection):
            scale = _ONE / np.sqrt(z * z + y * y + x * x + _TINY)
            for k in range(4):
                q = upwind[k] * _at(3)
                along = z * advection[q] + y * advection[q + _at(1)] + x * advection[q + _at(2)]
                total = speed[upwind[k] * each_speed] + along * scale
                work[i + _at(motion.SPEEDS + k * motion.BLOCK)] = total
        else:
            for k in range(4):
                work[i + _at(motion.SPEEDS + k * motion.BLOCK)] = speed[upwind[k] * each_speed]


@kernel
def move(phi: Array, rise: Array, active: Array, work: Array) -> float:
    """Move the active samples by the longest stable step, and return its duration."""
    rate = _TINY
    for index in range(len(active)):
        rate = _most(work[_slot(index) + _at(motion.RATE)], rate)
    for index in range(len(active)):
        p, i = _at(active[index]), _slot(index)
        change = work[i + _at(motion.VELOCITY)] / (rate + work[i + _at(motion.STIFFNESS)])
        value = work[i + _at(motion.VALUE)] - change
        phi[p] = _with_sign(_least(abs(value), work[i + _at(motion.REACH)]), value)
        rise[p] = work[i + _at(motion.RISE)]
    return float(1.0 / rate)


@kernel
def extrapolate(
    phi: Array,
    rise: Array,
    flags: Array,
    outer: Array,
    reached: Array,
    strides: Triple,
    h: Array,
    far: Any,
) -> tuple[int, int]:
    """Continue the distance from the active layer into `outer`, and drop samples left behind.

    Those that the contour has reached go to `reached`. Returns how many remain at the front of
    `outer`, and how many went there.
    """
    kept = count = 0
    steps = np.array([-strides[0], strides[0], -strides[1], strides[1], -1, 1]).view(np.uint64)
    # A row for each neighbour lets vector instructions choose the lowest active one.
    near, marks = np.empty(7 * _RUN, np.float32), np.empty(6 * _RUN, np.uint8)
    choices = np.empty(_RUN, np.int32)
    for first in range(0, len(outer), _RUN):
        run = outer[first : first + _RUN]
        for i in range(len(run)):
            p = _at(run[i])
            n = _neighbours(p, flags[p], strides)
            near[6 * _RUN + i] = phi[p]
            for k in range(6):
                near[k * _RUN + i], marks[k * _RUN + i] = phi[n[k]], flags[n[k]]
        for i in range(len(run)):
            side, best, lowest = _side(near[6 * _RUN + i]), np.int32(_NO_PARENT), np.float32(np.inf)
            for k in range(6):
                value = side * near[k * _RUN + i]
                lower = (marks[k * _RUN + i] & _ACTIVE != 0) & (value < lowest)
                best, lowest = np.int32(k) if lower else best, value if lower else lowest
            choices[i], near[i] = best, lowest
        for i in range(len(run)):
            p, best, lowest = _at(run[i]), choices[i], near[i]
            side = _side(near[6 * _RUN + i])
            if best == _NO_PARENT:
                phi[p] = side * far
                flags[p] &= _ACTIVE - 1
                continue
            slope, gap = rise[p + steps[_at(best)]], h[_at(best >> 1)]
            phi[p] = _with_sign(_least(lowest + _least(slope, gap), far), side)  # NaN gives gap
            rise[p] = slope
            outer[_at(kept)] = reached[_at(count)] = p
            kept += int(lowest >= 0)
            count += int(lowest < 0)
    if h.max() > _THICK_SLICES * h.min():
        # The normal turns too much between thick slices for a straight line, which falls short.
        for layer in outer[:kept], reached[:count]:
            for p in layer:
                side = _side(phi[p])
                distance = _eikonal(_gather(phi, _neighbours(p, flags[p], strides)), side, h)
                phi[p] = side * _least(_most(side * phi[p], distance), far)
    return kept, count


@kernel
def retire(phi: Array, flags: Array, active: Array, left: Array, strides: Triple) -> int:
    """Move the samples that the contour has left to `left`, and return how many stay `active`."""
    stayed = 0
    for i in range(len(active)):
        p = _at(active[i])
        crosses = _crosses(phi[p], _gather(phi, _neighbours(p, flags[p], strides)))
        flags[p] &= 255 - _ACTIVE * (1 - crosses)
        active[_at(stayed)] = left[_at(i - stayed)] = p
        stayed += crosses
    return stayed


@kernel
def enlist(flags: Array, fresh: Array, outer: Array, outers: int, strides: Triple) -> int:
    """Mark `fresh` active, append its unlisted neighbours to `outer`, and return the new count."""
    for p in fresh:
        flags[_at(p)] |= _ACTIVE | _LISTED
    for p in fresh:
        for q in _neighbours(p, flags[_at(p)], strides):
            outer[_at(outers)] = q
            outers += int(flags[q] < _LISTED)
            flags[q] |= _LISTED
    return outers


@kernel
def widen(
    phi: Array, flags: Array, queue: Array, count: int, strides: Triple, h: Array, far: Any
) -> None:
    """Solve |∇φ| = 1 from the active layer out to `far`; `queue` starts as the outer layer."""
    for p in queue[:count]:
        phi[p] = _side(phi[p]) * far
    head, tail, slack = 0, count, 0.02 * h.min()
    while head != tail:
        p = _at(queue[head])
        head = head + 1 if head + 1 < len(queue) else 0
        flags[p] &= _ACTIVE - 1
        n, side = _neighbours(p, flags[p], strides), _side(phi[p])
        distance = _eikonal(_gather(phi, n), side, h)
        if distance < side * phi[p] - slack:
            phi[p] = _with_sign(distance, side)
            for q in n:
                if flags[q] < _ACTIVE and side * phi[q] > distance:
                    flags[q] |= _LISTED
                    queue[tail] = q
                    tail = tail + 1 if tail + 1 < len(queue) else 0
