"""How far the mistake under a stroke extends.

A sample is part of it if a random walk from there tends to reach the stroke. The walk seldom
crosses an edge, and ends early on ground that looks unlike the stroke's.
"""

import numpy as np
from scipy import special

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array
from shapeprior.model.contrast import STRONGEST, histogram_odds
from shapeprior.shape.distance import signed_distance

_EDGE = 2.0  # how sharply an edge of the usual strength stops the walk
_FAINTEST_LINK = 0.003
_LOSS = 15.0  # the rate at which walks end on unlike ground, for each squared radius
# The weights of the clues in `mistake_odds`, in log odds, as fitted on simulated strokes.
_WALK, _COLOUR, _EVIDENCE = 0.55, 0.5, 0.15
_WIDTH, _DEPTH, _DISTANCE, _BIAS = 1.05, 0.7, 2.0, 1.0


def mistake_odds(
    stroke: Array,
    ground: Array,
    depth: Array,
    values: Array,
    evidence: Array,
    spacing: Array,
    radius: float,
) -> Array:
    """Return each sample's log odds of being wrong in the way that `stroke` says.

    Parameters
    ----------
    stroke, ground
        Boolean (*shape): the stroke, and where it may spread.
    depth
        The physical distance from the present outline.
    values
        The image, (*shape, channels).
    evidence
        The model's log odds in favour of the stroke, NaN where it has none.
    radius
        The object's size, which is also the farthest that a mistake is followed.
    """
    cell = float(spacing.min())
    steps, away = cell / spacing, signed_distance(stroke, spacing)
    # A stroke runs along the middle of a mistake, so its depth tells the mistake's width.
    width = float(np.clip(np.quantile(depth[stroke], 0.8), cell, radius / 2))
    length = float(np.linalg.norm(np.ptp(np.argwhere(stroke), axis=0) * spacing))
    values = gaussian(values, 0.5 * steps)
    beyond = ground & (away > 2 * width)
    around = beyond & (away < 2 * width + radius / 2)
    known = evidence[stroke & ~np.isnan(evidence)]
    favour = np.nan_to_num(evidence - (np.median(known) if len(known) else -STRONGEST))
    unlike = special.expit(-1 - favour - histogram_odds(values, stroke, around))
    free = ground & ~stroke & (away < radius)
    chance = _arrivals(stroke, free, ground, values, steps, _LOSS * (cell / radius) ** 2 * unlike)
    odds = (
        _WALK * special.logit(np.clip(chance, 0.005, 0.995))
        + _COLOUR * gaussian(histogram_odds(values, stroke, beyond), steps)
        + _EVIDENCE * favour
        + _WIDTH * np.log(width / radius + 0.015)
        - _DEPTH * np.log(np.clip(depth / radius, 0, 0.5) + 0.015)
        - _DISTANCE * np.minimum(away / (length + 2 * width), 2)
        + _BIAS
    )
    odds = np.where(free, np.clip(odds, -STRONGEST, STRONGEST), -STRONGEST)
    return np.where(stroke, STRONGEST, odds).astype(np.float32)


def _arrivals(
    stroke: Array, free: Array, ground: Array, values: Array, steps: Array, losses: Array
) -> Array:
    """Return the chance that a walk from each `free` sample reaches `stroke`; 0 elsewhere.

    The walk keeps to `ground`. It is lost beyond `free`, and within it at the rates `losses`.
    """
    from scipy import sparse
    from scipy.sparse.linalg import cg

    count = np.count_nonzero(free)
    numbers = np.full(free.shape, -1, np.int32)
    numbers[free] = np.arange(count)
    jumps = [np.square(np.diff(values, axis=axis)).sum(axis=-1) for axis in range(free.ndim)]
    usual = sum(jump.sum() for jump in jumps) / max(sum(jump.size for jump in jumps), 1) + 1e-12
    leaving, arriving = losses + 1e-6, np.zeros(free.shape)
    links = sparse.csr_array((count, count))
    for axis, jump in enumerate(jumps):
        low, high = ((slice(None),) * axis + (side,) for side in (slice(-1), slice(1, None)))
        ease = (np.exp(-_EDGE * jump / usual) + _FAINTEST_LINK) * steps[axis] ** 2
        for here, there in (low, high), (high, low):
            leaving[here] += ease * ground[there]
            arriving[here] += ease * stroke[there]
        both = free[low] & free[high]
        links += sparse.csr_array(
            (ease[both], (numbers[low][both], numbers[high][both])), links.shape
        )
    chance = np.zeros(free.shape)
    chance[free] = cg(
        sparse.diags_array(leaving[free]).tocsr() - links - links.T,
        arriving[free],
        rtol=1e-3,
        maxiter=200,
        M=sparse.diags_array(1 / leaving[free]),
    )[0]
    return chance
