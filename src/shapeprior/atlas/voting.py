"""Classes voted for by every example and by random deformations of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from shapeprior.atlas.descriptors import edges, shades, unit_rows, upright
from shapeprior.deform.fields import warp
from shapeprior.deform.simulation import random_field
from shapeprior.grid.geometry import Array, Grid

# Sets of descriptors, each with the factor by which it must beat the others on held-out examples.
_VIEWS = {
    ("edges", "upright edges"): 1.0,
    ("edges",): 1.01,
    ("upright edges",): 1.01,
    ("edges", "shades"): 1.02,
    ("upright edges", "shades"): 1.02,
    ("shades",): 1.05,
}
# These depend on the intensity scale, so they are used only where they halve the mistakes.
_RAW_VIEWS = (("edges", "levels"), ("levels",))
_RIDGE = 0.01
_TEMPLATES, _MOST_COPIES, _MOST_TEMPLATES, _MOST_TESTED = 2000, 7, 5000, 1000
_AMPLITUDE, _SPLINES, _SHORTEST_SIDE = 0.09, 4, 8
_BATCH = 128


@dataclass(frozen=True, eq=False)
class Votes:
    """Each template votes by a Gaussian of its distance, with weights from ridge regression.

    `templates` (m, features) joins the descriptors `names`, each times its factor in `scales`,
    and `weights` is (m, classes).
    """

    names: tuple[str, ...]
    scales: tuple[float, ...]
    templates: Array
    weights: Array

    @classmethod
    def fit(cls, images: Array, labels: Array, rng: np.random.Generator) -> Votes:
        """Learn from `images` (n, *shape, channels), whose `labels` count from 0."""
        targets = np.eye(labels.max() + 1)[labels] - 1 / (labels.max() + 1)
        tested = rng.permutation(len(images))[:_MOST_TESTED]
        names, scales = _best_view(images[tested], targets[tested])
        rows = [_joined(batch, names, scales) for batch in _with_copies(images, rng)]
        features = np.concatenate(rows)
        targets = np.tile(targets, (len(features) // len(images), 1))
        if len(features) <= _MOST_TEMPLATES:
            return cls(names, scales, features, _solved(_kernel(features, features), targets))
        templates = features[rng.permutation(len(features))[: _MOST_TEMPLATES // 2]]
        normal, right = _RIDGE * _kernel(templates, templates), 0.0
        for start in range(0, len(features), _TEMPLATES):
            votes = _kernel(features[start : start + _TEMPLATES], templates)
            normal += votes.T @ votes
            right += votes.T @ targets[start : start + _TEMPLATES]
        return cls(names, scales, templates, _solved(normal, np.asarray(right), 1e-6))

    def scores(self, images: Array) -> Array:
        """Return each class's votes (n, classes). A sure class has about 1 more than the others."""
        rows = (_joined(batch, self.names, self.scales) for batch in _batches(images))
        return np.concatenate([_kernel(row, self.templates) @ self.weights for row in rows])


def _best_view(images: Array, targets: Array) -> tuple[tuple[str, ...], tuple[float, ...]]:
    """Return the descriptors of least leave-one-out error, and factors that even their spread."""
    distances, spreads = {}, {}
    for name in {name for names in (*_VIEWS, *_RAW_VIEWS) for name in names}:
        rows = np.concatenate([_described(batch, name) for batch in _batches(images)])
        spreads[name] = 2 * float(rows.var(axis=0).sum()) or 1.0
        distances[name] = _squared_distances(rows, rows) / spreads[name]

    def held_out(names: tuple[str, ...]) -> tuple[int, float]:
        kernel = np.exp(-sum(distances[name] for name in names) / len(names))
        inverse = _solved(kernel, np.eye(len(kernel)))
        misses = inverse @ targets / np.diag(inverse)[:, None]
        mistakes = np.count_nonzero((targets - misses).argmax(axis=1) != targets.argmax(axis=1))
        return int(mistakes), float(np.mean(misses**2))

    names = next(iter(_VIEWS))
    if (np.count_nonzero(targets > 0, axis=0) > 1).any():  # or nothing can be held out
        errors = {view: held_out(view) for view in (*_VIEWS, *_RAW_VIEWS)}
        names = min(_VIEWS, key=lambda view: _VIEWS[view] * errors[view][1])
        raw = min(_RAW_VIEWS, key=errors.__getitem__)
        names = raw if 2 * errors[raw][0] + 1 < errors[names][0] else names
    return names, tuple((spreads[name] * len(names)) ** -0.5 for name in names)


def _described(images: Array, name: str) -> Array:
    if name == "upright edges":
        grid = Grid.regular(images.shape[1:-1])
        return edges(np.stack([upright(image, grid) for image in images])).astype(float)
    if name == "edges":
        return edges(images).astype(float)
    rows = shades(images).astype(float)
    return rows if name == "levels" else unit_rows(rows - rows.mean(axis=1, keepdims=True))


def _joined(images: Array, names: tuple[str, ...], scales: tuple[float, ...]) -> Array:
    return np.hstack([_described(images, n) * s for n, s in zip(names, scales, strict=True)])


def _with_copies(images: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Yield the images in batches, and then as many deformed copies as there is room for."""
    yield from _batches(images)
    shape = images.shape[1:-1]
    copies = min(_TEMPLATES // len(images) - 1, _MOST_COPIES)
    for _ in range(copies if max(shape) >= _SHORTEST_SIDE else 0):
        for batch in _batches(images):
            moves = (random_field(shape, rng, _AMPLITUDE, _SPLINES, pinned=False) for _ in batch)
            yield np.stack([warp(image, move) for image, move in zip(batch, moves, strict=True)])


def _batches(images: Array) -> Iterator[Array]:
    return (images[start : start + _BATCH] for start in range(0, len(images), _BATCH))


def _squared_distances(a: Array, b: Array) -> Array:
    result = -2 * (a @ b.T)
    result += np.einsum("ij,ij->i", a, a)[:, None]
    result += np.einsum("ij,ij->i", b, b)
    return result


def _kernel(a: Array, b: Array) -> Array:
    distances = _squared_distances(a, b)
    return np.exp(np.negative(distances, out=distances), out=distances)


def _solved(matrix: Array, right: Array, ridge: float = _RIDGE) -> Array:
    matrix[np.diag_indices(len(matrix))] += ridge
    return linalg.cho_solve(linalg.cho_factor(matrix, overwrite_a=True), right)
