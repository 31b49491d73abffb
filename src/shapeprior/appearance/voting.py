"""Votes of aligned examples, each weighted by how well its patches match the image's.

A sample hears from the same place in each example and from that place's neighbours, which makes
up for a registration that is off by a sample. A vote weighs the inverse fourth power of its
patch's mean squared difference, so where every example is far off, all weigh about the same.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import kernel

_RUN = 64
_REACH = 2  # a patch's radius, and one step to a neighbour
_NOISE = np.float32(0.04)  # a mean squared difference that a perfect match may still have


@dataclass(frozen=True, eq=False)
class Ballot:
    """The examples, kept only around the `disputed` samples, on which their labels differ.

    `slots` gives each sample of the padded grid its column in `details` (examples, channels, n)
    and `shares` (examples, labels, n). `places` and `patch` are flat indices and steps in it.
    """

    disputed: Array
    steps: Array
    slots: Array
    places: Array
    patch: Array
    details: Array
    shares: Array

    @classmethod
    def of(
        cls, values: Iterable[Array], shares: Iterable[Array], disputed: Array, steps: Array
    ) -> Ballot:
        """Prepare each example's `values` (channels, *shape) and `shares` (labels, *shape).

        `steps` is the finest spacing over each axis's. Patches do not cross thick slices.
        """
        kept = _kept(disputed, steps)
        padding = [(_REACH, _REACH)] * disputed.ndim
        slots = np.pad(np.cumsum(kept, dtype=np.uint32).reshape(kept.shape) - kept, padding, "edge")
        padded = np.pad(disputed, padding)
        strides = (np.array(slots.strides) // slots.itemsize)[_is_fine(steps)]
        patch = np.array(list(itertools.product((-1, 0, 1), repeat=len(strides)))) @ strides
        details = np.array([_detail(example, steps)[:, kept] for example in values], order="C")
        labels = np.array([example[:, kept] for example in shares], np.float32, order="C")
        return cls(disputed, steps, slots.ravel(), np.flatnonzero(padded), patch, details, labels)

    def count(self, values: Array, voters: Array) -> tuple[Array, Array]:
        """Let the examples numbered `voters` vote on `values` (channels, *shape).

        Return the shares (labels, disputed samples), and each voter's part of all the votes.
        """
        padding = [(0, 0), *[(_REACH, _REACH)] * self.disputed.ndim]
        target = np.pad(_detail(values, self.steps), padding, "edge").reshape(len(values), -1)
        window, pairs = np.unique(self.patch[:, None] + self.patch, return_inverse=True)
        pairs = pairs.reshape(len(self.patch), -1)
        weights = np.zeros((len(voters), len(self.places)), np.float32)
        totals = np.zeros((self.shares.shape[1], len(self.places)), np.float32)
        _vote(
            target,
            self.details,
            self.shares,
            voters,
            self.slots,
            self.places,
            window,
            pairs,
            weights,
            totals,
        )
        per_weight = 1 / weights.sum(axis=0)
        return totals * per_weight, weights @ per_weight / max(len(per_weight), 1)


def _is_fine(steps: Array) -> Array:
    return steps > 0.45


def _kept(disputed: Array, steps: Array) -> Array:
    """Return the samples that a disputed sample's patches reach."""
    kept = disputed
    for axis in np.flatnonzero(_is_fine(steps)):
        places = np.arange(kept.shape[axis])
        near = [kept.take(places + move, axis, mode="clip") for move in range(-_REACH, _REACH + 1)]
        kept = np.logical_or.reduce(near)
    return kept


def _detail(values: Array, steps: Array) -> Array:
    """Weaken slow changes of brightness, which say more about the scanner than the object."""
    return values - 0.5 * gaussian(values, [0, *(3 * steps)])


@kernel
def _vote(
    target: Array,
    details: Array,
    shares: Array,
    voters: Array,
    slots: Array,
    places: Array,
    window: Array,
    pairs: Array,
    weights: Array,
    totals: Array,
) -> None:
    """Add each voter's weight to `weights`, and its weighted shares to `totals`.

    `window[pairs[a, b]]` is the sum of a patch's steps a and b.
    """
    channels, size, middle = len(target), len(pairs), len(pairs) // 2
    columns = np.empty((len(window), _RUN), np.uint32)
    here = np.empty((channels * size, _RUN), np.float32)
    there = np.empty((len(window), _RUN), np.float32)
    votes = np.empty((size, _RUN), np.float32)
    one, two = np.uint64(1), np.uint64(2)
    scale = np.float32(1 / (size * channels))
    for start in range(0, len(places), _RUN):
        count = min(_RUN, len(places) - start)
        for t in range(_RUN):
            place = places[start + min(t, count - 1)]
            for w in range(len(window)):
                columns[w, t] = slots[place + window[w]]
            for c in range(channels):
                for p in range(size):
                    here[c * size + p, t] = target[c, place + window[pairs[middle, p]]]
        for number, voter in enumerate(voters):
            votes[:] = 0
            for c in range(channels):
                source = details[voter, c]
                for w in range(len(window)):
                    for t in range(_RUN):
                        there[w, t] = source[columns[w, t]]
                for move in range(size):
                    for p in range(0, size, 3):
                        row = np.uint64(c * size + p)
                        at = np.uint64(pairs[move, p])  # the next two steps follow in the window
                        for t in range(_RUN):
                            x = here[row, t] - there[at, t]
                            y = here[row + one, t] - there[at + one, t]
                            z = here[row + two, t] - there[at + two, t]
                            votes[move, t] += x * x + y * y + z * z
            weight = weights[number, start:]
            for move in range(size):
                for t in range(_RUN):
                    squared = (votes[move, t] * scale + _NOISE) ** 2
                    votes[move, t] = np.float32(1) / (squared * squared)
                for t in range(count):
                    weight[t] += votes[move, t]
            for k in range(len(totals)):
                source, total = shares[voter, k], totals[k, start:]
                for move in range(size):
                    at = np.uint64(pairs[middle, move])
                    for t in range(count):
                        total[t] += votes[move, t] * source[columns[at, t]]
