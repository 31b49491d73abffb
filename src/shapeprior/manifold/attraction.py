"""Moving a point towards its neighbours without changing its embedding."""

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.manifold.diffusion import Embedding
from shapeprior.manifold.space import Space

_CORRECTIONS = 4
_DRIFT = 1e-3  # allowed change of the coordinates, as a share of the samples' spread


def attract(
    space: Space, embedding: Embedding, point: Array, weights: Array, steps: int = 6
) -> Array:
    """Lower Σ_j weights[j] d²(point, sample j) while the point's coordinates stay put.

    Each step follows the part of the gradient that leaves the coordinates alone, then corrects
    the drift. A step that fails to lower the energy or to hold the coordinates is halved.
    """
    space, point, restore = space.reduced(point)
    squared = space.squared_distances(point)
    anchor = embedding.extend(squared)
    tolerance = _DRIFT * np.sqrt(embedding.coordinates.var(axis=0).sum())
    rate = 0.5  # under an inner product, this lands on the neighbours' weighted mean
    for _ in range(steps):
        descent = -rate * space.gradients(point, weights[None])
        normals = space.gradients(point, embedding.derivative(squared))
        change = space.inner(normals, descent)[:, 0]
        trial = point + descent[0] - _shortest_move(space, normals, change)
        for correction in range(_CORRECTIONS + 1):
            reached = space.squared_distances(trial)
            drift = embedding.extend(reached) - anchor
            held = np.linalg.norm(drift) <= tolerance
            if held or correction == _CORRECTIONS:
                break
            normals = space.gradients(trial, embedding.derivative(reached))
            trial = trial - _shortest_move(space, normals, drift)
        gain = weights @ (squared - reached)
        if held and gain > 0:
            point, squared = trial, reached
        else:
            rate /= 2
        if held and abs(gain) < 1e-3 * (weights @ squared):
            break
    return restore(point)


def _shortest_move(space: Space, normals: Array, change: Array) -> Array:
    """Return the least move that changes the coordinates by `change`, to first order.

    `normals` are the coordinates' gradients; directions in which they vanish are dropped.
    """
    gram = space.inner(normals, normals)
    shares = np.linalg.lstsq(gram + 1e-30 * np.eye(len(gram)), change, rcond=1e-8)[0]
    return np.tensordot(shares, normals, 1)
