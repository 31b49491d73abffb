"""Registering images in the object's frame to a mean image in the same frame."""

from dataclasses import dataclass, replace

import numpy as np

from shapeprior.deform.aligner import Aligner, judge
from shapeprior.deform.fields import warp_planes
from shapeprior.deform.similarities import LocalCorrelation
from shapeprior.deform.transforms import Flow, Linear
from shapeprior.grid.geometry import Array, Grid

_MOST_SAMPLES = {2: 12_000, 3: 140_000}  # at the finest level
_STEPS = (10, 10, 8)
_PENALTY = 0.04


@dataclass(frozen=True, eq=False)
class Placement:
    """A sample of the image moves by a flow's `velocity`, and then by `matrix` into the mean."""

    matrix: Array
    velocity: Array
    mismatch: float


class Placer:
    """An affine and then a diffeomorphic registration, on a schedule that suits `grid`."""

    def __init__(self, grid: Grid) -> None:
        steps = grid.spacing.min() / grid.spacing
        finest = 1.0
        while np.prod(grid.shape * np.minimum(1 / (finest * steps), 1)) > _MOST_SAMPLES[grid.ndim]:
            finest += 0.5
        counts = np.rint(grid.shape / np.maximum((1 + 2 * finest) * steps, 2))
        self._linear, self._flow = Linear(grid), Flow(grid, np.maximum(counts, 1), pinned=False)
        similarity = LocalCorrelation(floor=0.1)
        levels = (4 * finest, 2 * finest, finest)
        self._affine = Aligner(self._linear, similarity, schedule=tuple((f, 8) for f in levels[:2]))
        self._bending = Aligner(
            self._flow, similarity, _PENALTY, schedule=tuple(zip(levels, _STEPS, strict=True))
        )

    def start(self, values: Array, mean: Array, trust: Array | None) -> Placement:
        """Fit the affine map between two images (*shape, channels); `trust` weighs the first."""
        fit = self._affine.fit(values, mean, weights=trust)
        still = np.zeros(self._flow.size, np.float32)
        return Placement(self._linear.matrix(fit.parameters), still, fit.mismatch)

    def bend(
        self, values: Array, mean: Array, trust: Array | None, start: Placement, levels: slice
    ) -> Placement:
        """Go on from `start` through some of the three `levels`, of which 0 is the coarsest."""
        aligner = replace(self._bending, schedule=self._bending.schedule[levels])
        fit = aligner.fit(values, mean, start.velocity, trust, start.matrix)
        return Placement(start.matrix, fit.parameters, fit.mismatch)

    def holds(self, placement: Placement) -> bool:
        """Say whether the registration neither folded nor diverged."""
        shape = self._flow.grid.shape
        half = tuple((n + 1) // 2 for n in shape)
        scaling = np.diag([*np.divide(shape, half), 1])
        field = self._flow.displacement(placement.velocity, half)
        return judge(field, shape, placement.matrix @ scaling) == "ok"

    def to_image(self, planes: Array, placement: Placement) -> Array:
        """Carry `planes` (channels, *shape) from the mean's space to the image's."""
        return warp_planes(planes, self._flow.displacement(placement.velocity), placement.matrix)

    def to_mean(self, planes: Array, placement: Placement) -> Array:
        """Carry `planes` (channels, *shape) from the image's space to the mean's."""
        inverse, back = self._flow.inverse(placement.velocity), np.linalg.inv(placement.matrix)
        moves = warp_planes(inverse, np.zeros_like(inverse), back)
        # back(x) + moves is back(x + linear @ moves), the form that a warp takes.
        linear = placement.matrix[:-1, :-1].astype(np.float32)
        return warp_planes(planes, np.tensordot(linear, moves, 1), back)
