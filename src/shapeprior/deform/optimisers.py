"""Minimisers of a cost over bounded parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import kernel

Objective = Callable[[Array], tuple[float, Callable[[], Array]]]
"""Takes parameters, and returns the cost and a function that computes its gradient."""

_MEMORY = 8


@dataclass(frozen=True)
class Problem:
    """A cost, the largest size of each parameter, and a step that is safe to try."""

    objective: Objective
    precondition: Callable[[Array], Array]
    bound: float | Array | None
    step: float

    def clipped(self, parameters: Array) -> Array:
        if self.bound is None:
            return parameters
        return np.minimum(np.maximum(parameters, -self.bound), self.bound, dtype=np.float32)


class Optimiser(Protocol):
    def minimise(self, problem: Problem, start: Array, iterations: int) -> tuple[Array, float]:
        """Return the best parameters found and their cost, which is at most the start's."""


@dataclass(frozen=True)
class Descent:
    """Projected gradient descent with limited-memory BFGS directions and backtracking.

    It stops once two steps running each gain less than `tolerance` of the gain so far.
    """

    tolerance: float = 2e-3

    def minimise(self, problem: Problem, start: Array, iterations: int) -> tuple[Array, float]:
        here = problem.clipped(start)
        cost, slope = problem.objective(here)
        if iterations == 0:
            return here, cost
        first_cost, gradient = cost, slope()
        steps, changes = np.empty((2, iterations, len(here)), np.float32)
        known, slow, scale = 0, 0, 0.0
        for remaining in range(iterations - 1, -1, -1):
            free = _free(problem, here, gradient)
            recent = slice(max(known - _MEMORY, 0), known)
            direction = _direction(problem, gradient * free, steps[recent], changes[recent], scale)
            found = _backtrack(problem, here, cost, gradient, direction * free)
            if found is None:
                if not known:
                    break
                known = 0  # the remembered curvature misled: try the plain gradient
                continue
            there, lower, slope = found
            slow = slow + 1 if cost - lower < self.tolerance * (first_cost - lower) else 0
            step, here, cost = there - here, there, lower
            if slow == 2 or not remaining:
                break
            before, gradient = gradient, slope()
            change = (gradient - before) * free
            curvature = float(step @ change)
            if curvature > 1e-20:
                steps[known], changes[known] = step, change
                scale = curvature / max(float(change @ problem.precondition(change)), 1e-30)
                known += 1
        return here, cost


@dataclass(frozen=True)
class Annealing:
    """Simulated annealing over local minima: jump at random, descend, and accept by Metropolis.

    Jumps start at `reach` samples. They and the temperature fall to zero over `rounds`.
    """

    rounds: int = 20
    reach: float = 4.0
    seed: int = 0

    def minimise(self, problem: Problem, start: Array, iterations: int) -> tuple[Array, float]:
        rng, descent = np.random.default_rng(self.seed), Descent()
        best = here, cost = descent.minimise(problem, start, iterations)
        rises = []
        for heat in np.linspace(1, 0, self.rounds, endpoint=False):
            jump = problem.precondition(rng.standard_normal(len(here), np.float32))
            jump *= heat * self.reach * problem.step * rng.uniform(0.5, 2) / np.abs(jump).max()
            there, other = descent.minimise(problem, here + jump, iterations)
            rises.append(abs(other - cost))
            if other - cost <= heat * np.median(rises) * rng.exponential():
                here, cost = there, other
            if cost < best[1]:
                best = here, cost
        return best


def _free(problem: Problem, here: Array, gradient: Array) -> Array | bool:
    """Return which parameters the gradient does not press against their bound."""
    return True if problem.bound is None else here * np.sign(gradient) > -problem.bound


def _direction(
    problem: Problem, gradient: Array, steps: Array, changes: Array, scale: float
) -> Array:
    amounts = np.empty(len(steps), np.float32)
    _remove_known(gradient, steps, changes, amounts)
    direction = problem.precondition(gradient)
    if len(steps):
        direction *= scale
        _add_known(direction, steps, changes, amounts)
    largest = max(float(np.abs(direction).max()), 1e-30)
    return direction * (
        min(1, 4 * problem.step / largest) if len(steps) else problem.step / largest
    )


def _backtrack(
    problem: Problem, here: Array, cost: float, gradient: Array, ascent: Array
) -> tuple[Array, float, Callable[[], Array]] | None:
    """Step against `ascent` until the cost falls, shortening by a fitted parabola."""
    rate, length = float(gradient @ ascent), 1.0
    for _ in range(5 if rate > 0 else 0):
        there = problem.clipped(here - length * ascent)
        other, slope = problem.objective(there)
        if other < cost - 1e-4 * length * rate:
            return there, other, slope
        length *= min(0.5, max(0.1, rate * length / (2 * (other - cost + rate * length))))
    return None


@kernel
def _remove_known(vector: Array, steps: Array, changes: Array, amounts: Array) -> None:
    for k in range(len(steps) - 1, -1, -1):
        along, curvature = np.float32(0), np.float32(0)
        for i in range(len(vector)):
            along += steps[k, i] * vector[i]
            curvature += steps[k, i] * changes[k, i]
        amounts[k] = amount = along / curvature
        for i in range(len(vector)):
            vector[i] -= amount * changes[k, i]


@kernel
def _add_known(vector: Array, steps: Array, changes: Array, amounts: Array) -> None:
    for k in range(len(steps)):
        along, curvature = np.float32(0), np.float32(0)
        for i in range(len(vector)):
            along += changes[k, i] * vector[i]
            curvature += steps[k, i] * changes[k, i]
        amount = amounts[k] - along / curvature
        for i in range(len(vector)):
            vector[i] += amount * steps[k, i]
