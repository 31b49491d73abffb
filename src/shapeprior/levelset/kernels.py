"""The loops of the narrow band, on flat arrays; a picture is a volume of one slice.

The band has two layers. *Active* samples have a neighbour across the contour and follow the
equation of motion. *Outer* samples lie next to them and hold extrapolated distances, so that
differences can be taken. A neighbour beyond the frame is the sample itself.
`rise` is how much the distance grows from a sample to its neighbour furthest from the contour.
"""

from typing import Any

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import inline, kernel

# Bits 0 to 5 of a sample's flags say which of its six neighbours exist.
_ACTIVE, _LISTED = 64, 128

_at = np.uint64  # an unsigned index spares the test for counting from the end
_ZERO, _HALF, _ONE, _TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)
_TINY, _HUGE = np.float32(1e-12), np.float32(1e30)
_STABILITY = np.float32(2.5)  # explicit diffusion needs 2; the rest damps the finest ripples
_LIMITER = np.float32(3)  # a difference over two cells is at most this many one-cell ones
_THICK_SLICES = 1.5  # ratio of the coarsest spacing to the finest

Triple = tuple[Any, Any, Any]
Six = tuple[Any, Any, Any, Any, Any, Any]


@inline
def _neighbours(p: Any, flag: Any, strides: Triple) -> Six:
    """Indices before and after `p` along z, then y, then x."""
    bits, q = np.int64(flag), np.int64(p)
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
    return -_ONE if value < 0 else _ONE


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
def _crosses(value: Any, v: Six) -> Any:
    inside = (v[0] < 0) + (v[1] < 0) + (v[2] < 0) + (v[3] < 0) + (v[4] < 0) + (v[5] < 0)
    return inside != 6 * (value < 0)


@inline
def _drops(value: Any, v: Six, side: Any) -> Triple:
    """How far the distance falls along each axis, going towards the contour."""
    z, y, x = _nearest(v, side)
    here = side * value
    return _most(here - z, _ZERO), _most(here - y, _ZERO), _most(here - x, _ZERO)


@inline
def _slope(before: Any, value: Any, after: Any) -> Any:
    """A central difference that keeps its size on a ridge, so a thin sheet has a normal."""
    return np.copysign(_HALF * (abs(after - value) + abs(value - before)), after - before)


@inline
def _rise(value: Any, v: Six, iz: Any, iy: Any, ix: Any) -> Any:
    """The largest difference along an axis, for a unit gradient; a tip counts as flat."""
    z = _least(abs(v[1] - v[0]), _LIMITER * _least(abs(v[1] - value), abs(value - v[0])))
    y = _least(abs(v[3] - v[2]), _LIMITER * _least(abs(v[3] - value), abs(value - v[2])))
    x = _least(abs(v[5] - v[4]), _LIMITER * _least(abs(v[5] - value), abs(value - v[4])))
    return _most(z, _most(y, x)) / np.sqrt((z * iz) ** 2 + (y * iy) ** 2 + (x * ix) ** 2)


@inline
def _start_slope(before: Any, value: Any, after: Any) -> Any:
    """The difference across the contour where it passes between the samples."""
    low = abs(value - before) if (before < 0) != (value < 0) else _ZERO
    high = abs(value - after) if (after < 0) != (value < 0) else _ZERO
    return _most(low, high) if low + high > 0 else _HALF * abs(after - before)


@inline
def _twist(phi: Array, p: Any, n: Six, a: int, b: int, rising: Any, limit: Any) -> Any:
    """Second difference on the diagonal of two axes that runs along the contour, in the band."""
    first = n[b] if rising else n[b + 1]
    second = n[b + 1] if rising else n[b]
    one, other = phi[n[a + 1] + first - p] - phi[p], phi[n[a] + second - p] - phi[p]
    return _least(_most(one, -limit), limit) + _least(_most(other, -limit), limit)


@inline
def _eikonal(v: Six, side: Any, h: Triple) -> Any:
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
    return side * _most(size, _TINY)


@kernel
def find_contour(
    start: Array,
    phi: Array,
    rise: Array,
    flags: Array,
    active: Array,
    strides: Triple,
    h: Triple,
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


@kernel
def move(
    phi: Array,
    rise: Array,
    flags: Array,
    active: Array,
    work: Array,
    strides: Triple,
    h: Triple,
    speed: Array,
    curvature: Array,
    advection: Array,
) -> float:
    """Move the active samples by one stable step, and return its duration.

    `speed` and `curvature` hold one value or one a sample; `advection` is (samples, d) or empty.
    The speed is read at the contour, speed + phi * stiffness, the stiffness being its fall along
    the normal. That part is implicit, so the contour lands on a zero of the speed without
    overshooting it, and at rest each sample is on the side that its own speed asks for.
    """
    iz, iy, ix = _ONE / h[0], _ONE / h[1], _ONE / h[2]
    zy, zx, yx = np.hypot(h[0], h[1]), np.hypot(h[0], h[2]), np.hypot(h[1], h[2])
    coarsest = _least(iz, _least(iy, ix))
    spread = iz * iz + iy * iy + ix * ix - coarsest * coarsest
    if strides[0] == len(phi):  # a curve has one tangent, a surface two
        spread = _most(iy, ix) ** 2
    rate = _TINY
    for i in range(len(active)):
        p = _at(active[i])
        n = _neighbours(p, flags[p], strides)
        value, v = phi[p], _gather(phi, n)
        side = _side(value)
        gz = _slope(v[0], value, v[1]) * iz
        gy = _slope(v[2], value, v[3]) * iy
        gx = _slope(v[4], value, v[5]) * ix
        inverse = _ONE / (gz * gz + gy * gy + gx * gx + _TINY)
        rise[p] = _rise(value, v, iz, iy, ix)

        velocity, stiffness = speed[p if len(speed) > 1 else _at(0)], _ZERO
        if len(speed) > 1 or len(advection):
            qz = n[0] if side * v[0] < side * v[1] else n[1]
            qy = n[2] if side * v[2] < side * v[3] else n[3]
            qx = n[4] if side * v[4] < side * v[5] else n[5]
            fz = fy = fx = velocity
            if len(speed) > 1:
                fz, fy, fx = speed[qz], speed[qy], speed[qx]
            if len(advection):
                ndim, scale = advection.shape[1], np.sqrt(inverse)
                for axis in range(ndim):
                    normal = (gz, gy, gx)[axis + 3 - ndim] * scale
                    velocity += normal * advection[p, axis]
                    fz += normal * advection[qz, axis]
                    fy += normal * advection[qy, axis]
                    fx += normal * advection[qx, axis]
            wz, wy, wx = _drops(value, v, side)
            wz, wy, wx = wz * iz, wy * iy, wx * ix
            fall = wz * iz * (fz - velocity) + wy * iy * (fy - velocity) + wx * ix * (fx - velocity)
            stiffness = _most(side * fall, _ZERO) / np.sqrt(wz * wz + wy * wy + wx * wx + _TINY)
            velocity += value * stiffness

        weight = curvature[p if len(curvature) > 1 else _at(0)]
        if weight > 0:
            dz, dy = v[0] + v[1] - _TWO * value, v[2] + v[3] - _TWO * value
            dx = v[4] + v[5] - _TWO * value
            bend = dz * iz * iz * (gy * gy + gx * gx)
            bend += dy * iy * iy * (gz * gz + gx * gx) + dx * ix * ix * (gz * gz + gy * gy)
            bend += abs(gz * gy) * iz * iy * (_twist(phi, p, n, 0, 2, gz * gy > 0, zy) - dz - dy)
            bend += abs(gz * gx) * iz * ix * (_twist(phi, p, n, 0, 4, gz * gx > 0, zx) - dz - dx)
            bend += abs(gy * gx) * iy * ix * (_twist(phi, p, n, 2, 4, gy * gx > 0, yx) - dy - dx)
            velocity -= weight * bend * inverse

        # A distance exceeds its neighbour's by one spacing at most; a step covers half of that.
        z, y, x = _nearest(v, side)
        reach = _least(_most(z, _ZERO) + h[0], _most(y, _ZERO) + h[1])
        reach = _least(reach, _most(x, _ZERO) + h[2])
        held = (side * velocity < 0) & (side * value >= reach)
        urge = _ZERO if held else _TWO * abs(velocity) / reach
        rate = _most(
            rate, _most(urge - _least(stiffness, _HALF * urge), _STABILITY * weight * spread)
        )
        work[i, 0], work[i, 1], work[i, 2] = velocity, stiffness, reach

    for i in range(len(active)):
        p, reach = _at(active[i]), work[i, 2]
        phi[p] = _least(_most(phi[p] - work[i, 0] / (rate + work[i, 1]), -reach), reach)
    return 1.0 / rate


@kernel
def extrapolate(
    phi: Array, rise: Array, flags: Array, outer: Array, strides: Triple, h: Triple, far: Any
) -> int:
    """Continue the distance from the active layer into `outer`, and drop samples left behind.

    Returns how many remain, at the front of `outer`.
    """
    kept = 0
    for i in range(len(outer)):
        p = _at(outer[i])
        n, side = _neighbours(p, flags[p], strides), _side(phi[p])
        lowest, parent, gap = _HUGE, p, _ZERO
        for k in range(6):
            value = side * phi[n[k]] + np.float32(~flags[n[k]] & _ACTIVE) * _HUGE
            closer = value < lowest
            parent, gap = n[k] if closer else parent, h[k // 2] if closer else gap
            lowest = _least(value, lowest)
        if parent == p:
            phi[p] = side * far
            flags[p] &= _ACTIVE - 1
            continue
        rise[p] = rise[parent]
        phi[p] = _with_sign(_least(lowest + _least(rise[p], gap), far), side)  # NaN gives gap
        outer[_at(kept)] = p
        kept += 1
    if max(h) > _THICK_SLICES * min(h):
        # The normal turns too much between thick slices for a straight line, which falls short.
        for p in outer[:kept]:
            side = _side(phi[p])
            distance = _eikonal(_gather(phi, _neighbours(p, flags[p], strides)), side, h)
            phi[p] = side * _least(_most(side * phi[p], distance), far)
    return kept


@kernel
def regroup(
    phi: Array,
    flags: Array,
    active: Array,
    outer: Array,
    actives: int,
    outers: int,
    strides: Triple,
) -> tuple[int, int, int]:
    """Exchange samples between the layers after a move.

    Returns the counts of active samples, of those that were already active (listed first),
    and of outer samples.
    """
    stayed, total = 0, outers
    for i in range(actives):
        p = _at(active[i])
        crosses = _crosses(phi[p], _gather(phi, _neighbours(p, flags[p], strides)))
        flags[p] &= 255 - _ACTIVE * (1 - crosses)
        active[_at(stayed)] = outer[_at(total)] = p
        stayed += crosses
        total += 1 - crosses
    actives, kept = stayed, 0
    for i in range(outers):
        p = _at(outer[i])
        crosses = _crosses(phi[p], _gather(phi, _neighbours(p, flags[p], strides)))
        active[_at(actives)] = outer[_at(kept)] = p
        actives += crosses
        kept += 1 - crosses
    for i in range(outers, total):
        outer[kept + i - outers] = outer[i]
    return actives, stayed, kept + total - outers


@kernel
def enlist(flags: Array, fresh: Array, outer: Array, outers: int, strides: Triple) -> int:
    """Mark `fresh` active, append its unlisted neighbours to `outer`, and return the new count."""
    for p in fresh:
        flags[_at(p)] |= _ACTIVE | _LISTED
    for p in fresh:
        for q in _neighbours(p, flags[_at(p)], strides):
            outer[_at(outers)] = q
            outers += flags[q] < _LISTED
            flags[q] |= _LISTED
    return outers


@kernel
def widen(
    phi: Array, flags: Array, queue: Array, count: int, strides: Triple, h: Triple, far: Any
) -> None:
    """Solve |∇φ| = 1 outwards from the active layer up to `far`; `queue` starts as the outer one."""
    for p in queue[:count]:
        phi[p] = _side(phi[p]) * far
    head, tail, slack = 0, count, 0.02 * min(h)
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
