"""Moving a point towards its neighbours while its coordinates are held."""

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.manifold.diffusion import Embedding
from shapeprior.manifold.space import Space

_CORRECTIONS = 4
_APPROACHES = 30
_WEAKEST = 1e-4  # a direction whose squared gradient is below this share of the largest is free


def attract(
    space: Space, embedding: Embedding, point: Array, weights: Array, tolerance: float, steps: int
) -> Array:
    """Lower Σ_j weights[j] d²(point, sample j) while the coordinates stay within `tolerance`.

    Each step follows the part of the gradient that leaves the coordinates alone, then corrects
    the drift. A step that fails to lower the energy or to hold the coordinates is halved.
    """
    squared = space.squared_distances(point)
    anchor, mean = embedding.extend(squared), space.combine(weights)
    share = 1.0
    for _ in range(steps):
        gradients = space.gradients(point, np.vstack([weights, embedding.derivative(squared)]))
        slope, normals = gradients[:1], gradients[1:]
        steepness, towards = space.inner(np.stack([slope[0], point - mean]), slope)[:, 0]
        if not steepness > 0:
            break
        # A full step goes as far as the neighbours' mean, and under an inner product lands on it.
        descent = -share * abs(towards) / steepness * slope
        change = space.inner(normals, descent)[:, 0]
        trial = point + descent[0] - _shortest_move(space, normals, change)
        trial, reached, miss = steer(space, embedding, trial, anchor, tolerance, _CORRECTIONS)
        gain = weights @ (squared - reached)
        if miss <= tolerance and gain > 0:
            point, squared = trial, reached
        else:
            share /= 2
        if miss <= tolerance and abs(gain) < 1e-3 * (weights @ squared):
            break
    return point


def steer(
    space: Space,
    embedding: Embedding,
    point: Array,
    goal: Array,
    tolerance: float,
    steps: int = _APPROACHES,
) -> tuple[Array, Array, float]:
    """Bring a point's coordinates to `goal` by damped Newton steps, each as short as can be.

    Returns the point, its squared distances, and how far its coordinates still are from `goal`.
    """
    squared = space.squared_distances(point)
    drift, move = embedding.extend(squared) - goal, None
    for _ in range(steps):
        if np.linalg.norm(drift) <= tolerance:
            break
        if move is None:
            normals = space.gradients(point, embedding.derivative(squared))
            move = _shortest_move(space, normals, drift)
            # The coordinates level off, so their slope says nothing beyond the nearest samples.
            length = np.sqrt(abs(space.inner(move[None], move[None])[0, 0]))
            move = move * (embedding.bandwidth / max(length, embedding.bandwidth))
        reached = space.squared_distances(point - move)
        left = embedding.extend(reached) - goal
        if np.linalg.norm(left) < np.linalg.norm(drift):
            point, squared, drift, move = point - move, reached, left, None
        else:
            move = move / 2
    return point, squared, float(np.linalg.norm(drift))


def _shortest_move(space: Space, normals: Array, change: Array) -> Array:
    """Return the least move that changes the coordinates by `change`, to first order.

    `normals` are the coordinates' gradients; directions in which they vanish are dropped.
    """
    strengths, axes = np.linalg.eigh(space.inner(normals, normals))
    kept = strengths > max(_WEAKEST * strengths.max(initial=0), 1e-200)
    shares = axes[:, kept] @ (change @ axes[:, kept] / strengths[kept])
    return np.tensordot(shares, normals, 1)
