"""Sharpening evidence with the colours of the very image that it describes.

Examples teach what such objects look like in general. Once most of one object is found, its own
colours and those of its own background tell far more about the pixels still in doubt.
"""

import numpy as np

from shapeprior.appearance.evidence import Evidence
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array

_ROUNDS = 3
_FOR_COVERS = 4.0  # strength
_MOST_HIDING = 0.55  # share of the object under a cover
_LEAST_COVER = 0.003  # share of the frame
_BIN = 0.3  # in spreads of the normalised image
_STRONGEST = 6.0  # log odds
_BALANCE = 0.4  # 1 would ignore how much of the frame each label takes
_OPPONENTS = np.array([[1, 4.5, 2], [1, -4.5, 2], [1, 0, -4]], np.float32) / 3


def sharpened(evidence: Evidence, values: Array, visible: Array, strength: float) -> Evidence:
    """Weigh each label's odds by how much of each colour in `values` it takes, to `strength`.

    The odds count only as far as colour alone explains the evidence in this picture.
    `values` (rows, columns, channels) is normalised. What is covered, or beyond the boolean
    map `visible`, neither counts nor changes. Often only part of a cover is noticed, so covers
    first spread over the pixels of their own colours.
    """
    if strength == 0 or not visible.any():
        return evidence
    binned, covered = _binned(values), evidence.covered
    if np.mean(covered > 0.3) > _LEAST_COVER:
        cover = np.minimum(2 * covered, 0.95)[..., None]
        shown = np.concatenate([evidence.labels * (1 - cover), cover], axis=-1)
        spread = np.maximum(covered, _weighed(shown, *binned, visible, _FOR_COVERS)[..., -1])
        # What spreads over most of the object is its own unfamiliar colour, and no cover.
        if np.vdot(spread, evidence.anything) < _MOST_HIDING * evidence.anything.sum():
            covered = spread
    labels = _weighed(evidence.labels, *binned, visible * (1 - covered), strength)
    return Evidence(labels, covered).within(visible)


def _weighed(
    labels: Array, bins: Array, sides: tuple[int, ...], trust: Array, strength: float
) -> Array:
    """Return the chances `labels` (rows, columns, k) times their histograms' odds."""
    chances = np.array([1 - labels.sum(axis=-1), *np.moveaxis(labels, -1, 0)])
    logs = np.log(np.maximum(chances, 0) + 1e-3)
    for number in range(_ROUNDS):
        counts = [np.bincount(bins.ravel(), (c * trust).ravel(), np.prod(sides)) for c in chances]
        smooth = gaussian(np.reshape(counts, (-1, *sides)), [0] + [0.6] * len(sides))
        smooth = smooth.reshape(len(chances), -1)
        if number == 0:
            weight = trust * np.float32(strength * _explained(smooth))
        table = np.log(smooth + 0.3) - _BALANCE * np.log(smooth.sum(axis=1, keepdims=True) + 1)
        table = np.clip(table - table[0], -_STRONGEST, _STRONGEST)
        summed = logs + weight * table.take(bins, axis=1)
        chances = np.exp(gaussian(summed, [0, 0.6, 0.6]))
        chances /= chances.sum(axis=0)
    return np.ascontiguousarray(np.moveaxis(chances[1:], 0, -1))


def _explained(counts: Array) -> float:
    """Return the share of the Gini impurity that the bins explain in `counts` (labels, bins)."""

    def impurity(counts: Array) -> float:
        totals = counts.sum(axis=0)
        return float(np.sum(totals - np.square(counts).sum(axis=0) / (totals + 1e-6)))

    return float(np.clip(1 - impurity(counts) / (impurity(counts.sum(axis=1)) + 1e-6), 0, 1))


def _binned(values: Array) -> tuple[Array, tuple[int, ...]]:
    """Return each pixel's flat index in a histogram of up to three channels, and its shape."""
    is_colour = values.shape[-1] == 3
    tones = np.moveaxis(values @ _OPPONENTS if is_colour else values[..., :3], -1, 0)
    indices = [np.rint((tone - tone.min()) / _BIN).astype(np.intp) for tone in tones]
    sides = tuple(int(index.max()) + 1 for index in indices)
    return np.ravel_multi_index(indices, sides), sides
