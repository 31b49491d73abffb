"""Random draws of a deformation, for the stochastic EM fit."""

import math
from dataclasses import dataclass

import numpy as np

from shapeprior.deform.optimisers import Problem
from shapeprior.grid.geometry import Array


@dataclass(frozen=True)
class Langevin:
    """Takes an optimiser's place, and draws from the density exp(-cost / temperature).

    The chain is Metropolis-adjusted Langevin, with proposals shaped by the problem's
    preconditioner. Its step adapts during the first half, and then stays fixed.
    """

    temperature: float
    seed: tuple[int, ...] = (0,)

    def minimise(self, problem: Problem, start: Array, iterations: int) -> tuple[Array, float]:
        rng = np.random.default_rng(self.seed)

        def state(parameters: Array) -> tuple[float, Array]:
            cost, slope = problem.objective(parameters)
            return cost, problem.precondition(slope()) / np.float32(self.temperature)

        here = problem.clipped(start)
        cost, pull = state(here)
        probe = 0.02 * rng.standard_normal(len(here), np.float32)
        bent = state(here + problem.precondition(probe))[1] - pull
        curvature = float(np.linalg.norm(bent) / np.linalg.norm(probe))
        step = len(here) ** (-1 / 6) / math.sqrt(max(curvature, 1.0))
        for number in range(iterations):
            momentum = rng.standard_normal(len(here), np.float32)
            halfway = momentum - step / 2 * pull
            there = here + step * problem.precondition(halfway)
            other, other_pull = state(there)
            final = halfway - step / 2 * other_pull
            rise = (other - cost) / self.temperature + (final @ final - momentum @ momentum) / 2
            accepted = rise < rng.exponential() and (problem.clipped(there) == there).all()
            if accepted:
                here, cost, pull = there, other, other_pull
            if 2 * number < iterations:
                step *= 1.1 if accepted else 0.8
        return here, cost
