"""The equation of motion, in vector instructions over stencils gathered from the band.

A block of `work` holds `BLOCK` samples, with one run of that length for each quantity below.
"""

from typing import Any

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import inline, kernel

BLOCK = 32
VALUE = 0
AXES = VALUE + BLOCK  # six neighbours: before and after along z, y, x
DIAGONALS = AXES + 6 * BLOCK  # for zy, zx, yx, the two neighbours that lie along the contour
SPEEDS = DIAGONALS + 6 * BLOCK  # at the sample, then one step towards the contour along z, y, x
WEIGHT = SPEEDS + 4 * BLOCK
VELOCITY, STIFFNESS, REACH, RISE, RATE = (WEIGHT + k * BLOCK for k in range(1, 6))
WIDTH = RATE + BLOCK

_ZERO, _HALF, _ONE, _TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)
_TINY = np.float32(1e-12)
_STABILITY = np.float32(2.5)  # explicit diffusion needs 2; the rest damps the finest ripples
_LIMITER = np.float32(3)  # a difference over two cells counts as at most this many over one


@inline
def _axis(w: Array, i: int, axis: int, side: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Differences along one axis: first, limited first, second, upwind; and the upwind value.

    The first keeps its size on a ridge, so a thin sheet has a normal. The limited one vanishes
    at a tip, so the tip does not run ahead.
    """
    value = w[i + VALUE]
    before, after = w[i + AXES + 2 * axis * BLOCK], w[i + AXES + (2 * axis + 1) * BLOCK]
    back, ahead = abs(value - before), abs(after - value)
    nearest = min(side * before, side * after)
    return (
        np.copysign(_HALF * (back + ahead), after - before),
        min(abs(after - before), _LIMITER * min(back, ahead)),
        before + after - _TWO * value,
        max(side * value - nearest, _ZERO),
        max(nearest, _ZERO),
    )


@inline
def _diagonal(w: Array, i: int, pair: int, length: Any) -> Any:
    """Second difference along a diagonal; at a corner its ends may lie beyond the band."""
    one = w[i + DIAGONALS + 2 * pair * BLOCK] - w[i + VALUE]
    other = w[i + DIAGONALS + (2 * pair + 1) * BLOCK] - w[i + VALUE]
    return min(max(one, -length), length) + min(max(other, -length), length)


@kernel
def velocities(work: Array, h: Array, diffusion: Any) -> None:
    """Fill in each sample's velocity, and the rate (1 / time step) that keeps it stable.

    The speed is read at the contour, as speed + phi * stiffness, the stiffness being its fall
    along the normal. A step takes that part implicitly, so the contour lands on a zero of the
    speed without overshooting, and at rest each sample is on the side its own speed asks for.
    `diffusion` is the sum of 1 / spacing² over the d - 1 finest axes.
    """
    hz, hy, hx = h[0], h[1], h[2]
    iz, iy, ix = _ONE / hz, _ONE / hy, _ONE / hx
    zy, zx, yx = np.hypot(hz, hy), np.hypot(hz, hx), np.hypot(hy, hx)
    for block in range(len(work)):
        w = work[block]
        for i in range(BLOCK):
            value, speed, weight = w[i + VALUE], w[i + SPEEDS], w[i + WEIGHT]
            side = np.copysign(_ONE, value)
            gz, lz, dz, uz, nz = _axis(w, i, 0, side)
            gy, ly, dy, uy, ny = _axis(w, i, 1, side)
            gx, lx, dx, ux, nx = _axis(w, i, 2, side)

            uz, uy, ux = uz * iz, uy * iy, ux * ix
            fall = uz * iz * (w[i + SPEEDS + BLOCK] - speed)
            fall += uy * iy * (w[i + SPEEDS + 2 * BLOCK] - speed)
            fall += ux * ix * (w[i + SPEEDS + 3 * BLOCK] - speed)
            stiffness = max(side * fall, _ZERO) / np.sqrt(uz * uz + uy * uy + ux * ux + _TINY)

            gz, gy, gx = gz * iz, gy * iy, gx * ix
            bend = dz * iz * iz * (gy * gy + gx * gx)
            bend += dy * iy * iy * (gz * gz + gx * gx) + dx * ix * ix * (gz * gz + gy * gy)
            bend += abs(gz * gy) * iz * iy * (_diagonal(w, i, 0, zy) - dz - dy)
            bend += abs(gz * gx) * iz * ix * (_diagonal(w, i, 1, zx) - dz - dx)
            bend += abs(gy * gx) * iy * ix * (_diagonal(w, i, 2, yx) - dy - dx)
            curvature = bend / (gz * gz + gy * gy + gx * gx + _TINY)
            velocity = speed + value * stiffness - weight * curvature

            # A distance exceeds its neighbour's by one spacing at most; a step covers half that.
            reach = min(nz + hz, min(ny + hy, nx + hx))
            held = (side * velocity < _ZERO) & (side * value >= reach)
            urge = np.float32(not held) * _TWO * abs(velocity) / reach
            urge -= min(stiffness, _HALF * urge)
            w[i + RATE] = max(urge, _STABILITY * weight * diffusion)
            w[i + VELOCITY], w[i + STIFFNESS], w[i + REACH] = velocity, stiffness, reach

            largest = max(lz, max(ly, lx))
            lz, ly, lx = lz * iz, ly * iy, lx * ix
            w[i + RISE] = largest / np.sqrt(lz * lz + ly * ly + lx * lx)
