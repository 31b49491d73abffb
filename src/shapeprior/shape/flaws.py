"""Finding the parts of a mask that the examples cannot explain.

The examples are bent loosely onto the outline, and what sticks out or is missing is suspect.
The suspects are then hidden, so that they no longer drag the examples along, and judged by how
far they lie from what the rest of the outline implies.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import resample
from shapeprior.shape.alignment import centre_and_covariance
from shapeprior.shape.bending import bent
from shapeprior.shape.distance import signed_distance
from shapeprior.shape.placing import Fit, Placer

if TYPE_CHECKING:
    from shapeprior.shape.prior import ShapePrior

# Lengths in radii of the object.
_LEAST_GAP = 0.06
_MARGIN = 0.1
_LEAST_SPREAD = 0.03

_BULKY = 0.5  # depth over length from which a flaw counts in full
_SUSPECTS = 6
_ROUNDS = 2
_OUTLINE_POINTS = {2: 200, 3: 400}
_LEAST_TOLERANCE = 0.02
_TRIALS = 12


@dataclass(frozen=True, eq=False)
class Flaw:
    """The boolean `cells` of one leak (if `surplus`) or bite.

    `severity` is their share of the object, each weighed by its depth in the examples' spreads,
    and less for a sliver.
    """

    cells: Array
    surplus: bool
    severity: float


def find_flaws(
    prior: ShapePrior, inside: Array, grid: Grid, tolerance: float, without: int = -1
) -> tuple[list[Flaw], float]:
    """Return the suspect parts of the boolean mask `inside`, the worst first, and its radius.

    Those far below the severity `tolerance` are left out, as is the example numbered `without`.
    """
    phi, placer = signed_distance(inside, grid.spacing), Placer(prior, without)
    trust = np.ones(grid.shape, np.float32)
    flaws: list[Flaw] = []
    radius = 0.0
    for stage in range(_ROUNDS + 1):
        fit = placer.fit(phi, grid, trust)
        if fit is None:
            break
        radius = radius or fit.radius
        found = _differences(phi, *_expected(prior, fit, grid, robust=stage == 0), grid, radius)
        least = tolerance * (0.02, 0.2, 0.3)[stage]
        flaws = [flaw for flaw in found if flaw.severity > least][:_SUSPECTS]
        if not flaws:
            break
        trust = (~surroundings(flaws, grid, radius)).astype(np.float32)
    return flaws, radius


def surroundings(flaws: list[Flaw], grid: Grid, radius: float) -> Array:
    """Return the cells in and near the `flaws`, where the outline is not to be trusted."""
    reach = max(_MARGIN * radius, 1.2 * grid.spacing.min())
    return signed_distance(np.any([flaw.cells for flaw in flaws], axis=0), grid.spacing) < reach


def usual_severity(prior: ShapePrior) -> float:
    """Return the severity that few sound shapes reach, from examples judged by the others."""
    count = len(prior.maps)
    worst = []
    for example in np.unique(np.linspace(0, count - 1, _TRIALS).round().astype(int))[count < 2 :]:
        flaws, _ = find_flaws(
            prior, prior.maps[example] < 0, prior.frame, _LEAST_TOLERANCE, example
        )
        worst.append(flaws[0].severity if flaws else 0.0)
    return max(_LEAST_TOLERANCE, 2 * float(np.quantile(worst or [0], 0.7)))


def _expected(prior: ShapePrior, fit: Fit, grid: Grid, robust: bool) -> tuple[Array, Array]:
    """Return the mean and the spread on `grid` of the bent examples' signed distances."""
    pose = fit.placed.mean_pose(fit.shares)
    frame, radius = prior.frame.moved(pose.matrix), prior.radius * pose.scale
    maps = prior.maps[fit.placed.chosen] * np.float32(pose.scale)
    near = maps.min(axis=0) < 0.3 * radius
    outline = fit.outline[: _OUTLINE_POINTS[grid.ndim]]
    places = frame.to_physical(np.argwhere(near))
    maps[:, near], shares = bent(fit.placed, outline, radius, places, robust)
    votes = np.maximum(shares, 0).astype(np.float32)
    fields = np.stack([np.tensordot(votes / votes.sum(), maps, 1), maps.std(axis=0)], axis=-1)
    fields = resample(fields, frame, grid)
    return fields[..., 0], fields[..., 1]


def _differences(
    phi: Array, expected: Array, spread: Array, grid: Grid, radius: float
) -> list[Flaw]:
    """Return the thick, connected parts of the difference between two shapes, the worst first."""
    gaps, flaws = np.abs(expected - phi), []
    depths = np.sqrt(np.abs(expected * phi)) / (spread + _LEAST_SPREAD * radius)
    window = 2 * np.ceil(0.5 * radius / grid.spacing).astype(int) + 1
    for side in (1, -1):
        own = gaps * ((side * phi < 0) & (side * expected > 0))
        # A flaw ends where it has thinned out, or it would run on along the whole outline.
        least = np.maximum(0.4 * ndimage.maximum_filter(own, window), _LEAST_GAP * radius)
        numbers, _ = ndimage.label(own > np.maximum(least, 1.1 * grid.spacing.min()))
        severities = np.bincount(numbers.ravel(), depths.ravel())[1:] / np.count_nonzero(phi < 0)
        for number in np.argsort(-severities)[:_SUSPECTS]:
            cells = numbers == number + 1
            # A long, shallow difference is how sound shapes vary, so it counts for less.
            length = np.sqrt(12 * np.linalg.eigvalsh(centre_and_covariance(cells, grid)[1])[-1])
            bulk = min(gaps[cells].max() / (length + grid.spacing.min()) / _BULKY, 1)
            flaws.append(Flaw(cells, side == 1, float(severities[number] * bulk**2)))
    return sorted(flaws, key=lambda flaw: -flaw.severity)
