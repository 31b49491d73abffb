"""Evolving a contour under a list of terms until it comes to rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.levelset.band import Band
from shapeprior.levelset.field import Field
from shapeprior.levelset.rest import Rest
from shapeprior.levelset.term import Force, Term

_SHORTEST_WINDOW = 4  # steps over which movement is measured
_FAINT = 0.03  # of the highest speed: too little to start a hole or an island
_SEED_RADIUS = 2  # samples: a new hole or island must be able to hold this size


class StopReason(StrEnum):
    CONVERGED = "converged"
    STEP_LIMIT = "step limit"
    VANISHED = "vanished"
    FILLED = "filled the frame"


@dataclass(frozen=True, eq=False)
class Evolution:
    """Where a contour stopped, and why.

    `phi` is float32 and negative inside: the physical distance to the contour, clamped at three
    of the finest spacings or two of the coarsest, whichever is more. `time` is the sum of the
    time steps, in which a speed of 1 covers one physical unit.
    """

    phi: Array
    steps: int
    time: float
    reason: StopReason

    @property
    def mask(self) -> Array:
        return self.phi < 0


def evolve_contour(
    start: Array,
    grid: Grid,
    terms: Sequence[Term],
    *,
    max_steps: int = 500,
    tolerance: float = 0.005,
    callback: Callable[[int, Array], object] | None = None,
) -> Evolution:
    """Move a contour under the sum of the terms' forces.

    Each step is as long as is stable, and moves the contour half a sample at most. What lies
    beyond the frame is unknown, so the contour may rest on the border.

    Parameters
    ----------
    start
        A boolean mask, or a float level set of any scale that is negative inside.
    tolerance
        The contour has converged when no part of it advances this many samples a step, over a
        run of steps in which every refreshing term was refreshed. With 0 it never converges.
    callback
        Called after each step with its number and a read-only view of the level set; copy the
        view to keep it.
    """
    band: Band | Field = Band(_level_set(start, grid), grid)
    forces = _Forces(terms, grid)
    forces.refresh(band.phi, 0)
    if forces.total.regularity > 0:
        band = Field(band.finish(), grid, forces.total.regularity)
    window = max([_SHORTEST_WINDOW, *(term.interval for term in terms)])
    rest = Rest(band, tolerance * window)
    steps, time, reason = 0, 0.0, StopReason.STEP_LIMIT
    while steps < max_steps:
        if len(band.contour) and steps > 0:
            forces.refresh(band.phi, steps)
        if steps % window == 0:
            rest.mark()
            forces.seed(band)
        if not len(band.contour):
            break
        time += band.step(*forces.fields)
        steps += 1
        if callback is not None:
            callback(steps, band.phi)
        if steps % window == 0 and tolerance > 0 and rest.reached():
            reason = StopReason.CONVERGED
            break
    if not len(band.contour):
        reason = StopReason.FILLED if band.phi.flat[0] < 0 else StopReason.VANISHED
    return Evolution(band.finish(), steps, time, reason)


def _level_set(start: Array, grid: Grid) -> Array:
    start = np.asarray(start)
    if start.shape != grid.shape:
        raise InputError(
            f"The first contour has shape {start.shape} and its grid {grid.shape}. "
            "Give a start of the image's size."
        )
    if start.dtype == bool:
        return np.float32(0.5) - start
    if start.dtype.kind != "f" or not np.isfinite(start).all():
        raise InputError(
            f"The first contour ({start.dtype}) is neither a boolean mask nor a finite float "
            "level set. For labels, pass `labels > 0`."
        )
    return np.add(start, 0, dtype=np.float32, order="C")  # adding turns -0 into 0


class _Forces:
    """The terms' latest forces, and their sum as the flat fields that a step takes."""

    def __init__(self, terms: Sequence[Term], grid: Grid) -> None:
        self._terms, self._grid = terms, grid
        self._latest = [Force()] * len(terms)

    def refresh(self, phi: Array, step: int) -> None:
        """Ask the terms that are due at `step` for their forces."""
        stale = step == 0
        for index, term in enumerate(self._terms):
            if step == 0 or (term.interval and step % term.interval == 0):
                self._latest[index] = _checked(term.force(phi, self._grid), term, self._grid)
                stale = True
        if stale:
            self.total = total = sum(self._latest, Force())
            advection = np.empty(0) if total.advection is None else total.advection
            if advection.size and self._grid.ndim < 3:
                advection = np.insert(advection, [0] * (3 - self._grid.ndim), 0, axis=-1)
            self.fields = (
                _flat(total.speed),
                _flat(total.curvature),
                _flat(advection),
            )

    def seed(self, band: Band | Field) -> None:
        """Open holes and start islands where a term that acts everywhere asks for them.

        The other terms can refuse: the summed speed must agree, and outweigh the curvature of
        a small ball even after smoothing, so that noise starts nothing.
        """
        pairs = zip(self._terms, self._latest, strict=True)
        speeds = [force.speed for term, force in pairs if term.everywhere]
        if not speeds:
            return
        grid, phi = self._grid, band.phi
        side = np.sign(phi)
        seeds = (np.abs(phi) >= band.far) & (sum(speeds) * side > 0)
        if not seeds.any():
            return
        speed = np.broadcast_to(self.total.speed, grid.shape)
        smooth = gaussian(speed, grid.spacing.min() / grid.spacing)
        resistance = self.total.curvature * (grid.ndim - 1) / (_SEED_RADIUS * grid.spacing.min())
        resistance = np.maximum(resistance, _FAINT * np.abs(speed).max())
        seeds &= np.minimum(speed * side, smooth * side) > resistance
        if seeds.any():
            band.restart(np.where(seeds, -phi, phi))


def _flat(values: float | Array) -> Array:
    return np.require(values, np.float32, ["C", "W"]).reshape(-1)


def _checked(force: Force, term: Term, grid: Grid) -> Force:
    """Return `force` if the kernels, which check no bounds, can take it."""
    name = type(term).__name__
    parts = [(force.speed, [grid.shape, ()]), (force.curvature, [grid.shape, ()])]
    if force.advection is not None:
        parts.append((force.advection, [(*grid.shape, grid.ndim)]))
    for values, shapes in parts:
        if np.shape(values) not in shapes:
            raise InputError(
                f"{name} gave a field of shape {np.shape(values)} where {shapes[0]} is needed. "
                "Build the term on the contour's grid."
            )
        if not np.isfinite(values).all():
            raise InputError(f"{name} gave a force that is not finite. Remove NaN from its input.")
    if min(np.min(force.curvature), force.regularity) < 0:
        raise InputError(f"{name} gave a negative smoothing weight. Use 0 or more.")
    return force
