"""Votes of aligned examples, each weighted by how well its patches match the image's.

A sample hears from the same place in each example and from that place's neighbours, which makes
up for a registration that is off by a sample. A vote weighs the inverse fourth power of its
patch's mean squared difference, so where every example is far off, all weigh about the same.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import inline, kernel
from shapeprior.grid.parallel import in_parts

_RUN = 190
_PART = 32 * _RUN
_REACH = 2  # a patch's radius, and one step to a neighbour
_THICK = 0.45  # ratio of the finest spacing to that of an axis which patches do not cross
_NOISE = np.float32(0.04)  # a mean squared difference that a perfect match may still have


@dataclass(frozen=True, eq=False)
class Ballot:
    """The examples, kept only around the `disputed` samples, on which their labels differ.

    `slots` gives each sample of the padded grid its column in `details` (examples, channels, n)
    and `shares` (examples, labels, n). `places` are flat indices in it: the disputed samples, at
    the positions `counted`, and their neighbours along one axis, in lines along that axis.
    Neighbours in a line share most of their patches' sums. `patch` has the steps across lines.
    """

    disputed: Array
    steps: Array
    slots: Array
    places: Array
    counted: Array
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
        fine = np.flatnonzero(steps > _THICK)
        kept = _widened(disputed, fine)
        padding = [(_REACH, _REACH)] * disputed.ndim
        slots = np.pad(np.cumsum(kept, dtype=np.uint32).reshape(kept.shape) - kept, padding, "edge")
        places, counted = _lines(np.pad(disputed, padding), int(fine[-1]))
        strides = (np.array(slots.strides) // slots.itemsize)[fine[:-1]]
        patch = np.array(list(itertools.product((-1, 0, 1), repeat=len(strides))), int) @ strides
        details = np.array(in_parts(lambda one: _detail(one, steps)[:, kept], values), order="C")
        labels = np.array([example[:, kept] for example in shares], np.float32, order="C")
        return cls(disputed, steps, slots.ravel(), places, counted, patch, details, labels)

    def count(self, values: Array, voters: Array) -> tuple[Array, Array]:
        """Let the examples numbered `voters` vote on `values` (channels, *shape).

        Return the shares (labels, disputed samples), and each voter's part of all the votes.
        """
        padding = [(0, 0), *[(_REACH, _REACH)] * self.disputed.ndim]
        target = np.pad(_detail(values, self.steps), padding, "edge").reshape(len(values), -1)
        window, pairs = np.unique(self.patch[:, None] + self.patch, return_inverse=True)
        pairs = pairs.reshape(len(self.patch), -1)

        def votes(first: int) -> Array:
            length = min(_PART, len(self.places) - first)
            length += -length % _RUN
            places = np.resize(self.places[first:][: length + 2 * _REACH], length + 2 * _REACH)
            sums = np.zeros((len(voters) + self.shares.shape[1], length), np.float32)
            examples = self.details, self.shares, voters, self.slots
            _vote(target, *examples, places, window, pairs, *np.split(sums, [len(voters)]))
            return sums

        parts = in_parts(votes, range(0, max(len(self.places), 1), _PART))
        weights, totals = np.split(np.hstack(parts), [len(voters)])
        columns, per_weight = self.counted - _REACH, np.zeros_like(weights[0])
        per_weight[columns] = 1 / weights.sum(axis=0)[columns]
        return (totals * per_weight)[:, columns], weights @ per_weight / max(len(columns), 1)


def _lines(disputed: Array, axis: int) -> tuple[Array, Array]:
    """Return the flat indices of `disputed` widened along `axis`, in lines along that axis, and
    the position of each disputed sample among them."""
    indices = np.arange(disputed.size).reshape(disputed.shape)
    places = np.moveaxis(indices, axis, -1)[np.moveaxis(_widened(disputed, [axis]), axis, -1)]
    positions = np.flatnonzero(disputed.ravel()[places])
    return places, positions[places[positions].argsort(kind="stable")]


def _widened(disputed: Array, axes: Iterable[int]) -> Array:
    """Return the samples that a disputed sample's patches reach along `axes`."""
    kept = disputed
    for axis in axes:
        places = np.arange(kept.shape[axis])
        near = [kept.take(places + move, axis, mode="clip") for move in range(-_REACH, _REACH + 1)]
        kept = np.logical_or.reduce(near)
    return kept


def _detail(values: Array, steps: Array) -> Array:
    """Weaken slow changes of brightness, which say more about the scanner than the object."""
    return values - 0.5 * gaussian(values, [0, *(3 * steps)])


@inline
def _gather(source: Array, columns: Array, out: Array) -> None:
    for t in range(len(columns)):
        out[t] = source[columns[t]]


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
    """Fill `weights` (voters, n), and add the weighted shares to `totals` (labels, n).

    Column t of both belongs to `places[t + 2]`, and `places` has four more than whole runs.
    `window[pairs[a, b]]` is the sum of the steps a and b across the lines.
    """
    channels, size, middle = len(target), len(pairs), len(pairs) // 2
    columns = np.empty((len(window), _RUN + 4), np.uint32)
    here = np.empty((channels, size, _RUN + 2), np.float32)
    there = np.empty((channels, len(window), _RUN + 4), np.float32)
    labels, votes = np.empty(_RUN + 4, np.float32), np.empty(3 * _RUN, np.float32)
    # For the moves back, nowhere and forth along the line, one row each.
    squares, back, stay, forth = np.empty(3 * (_RUN + 2), np.float32), 0, _RUN + 2, 2 * _RUN + 4
    scale = np.float32(1 / (3 * size * channels))
    for start in range(0, totals.shape[1], _RUN):
        run = places[start:]
        for w in range(len(window)):
            for t in range(_RUN + 4):
                columns[w, t] = slots[np.uint64(run[t] + window[w])]
        for c in range(channels):
            for p in range(size):
                step = window[pairs[middle, p]]
                for t in range(_RUN + 2):
                    here[c, p, t] = target[c, np.uint64(run[t + 1] + step)]
        for number, voter in enumerate(voters):
            for c in range(channels):
                for w in range(len(window)):
                    _gather(details[voter, c], columns[w], there[c, w])
            weight = weights[number, start:]
            for move in range(size):
                squares[:] = 0
                for c in range(channels):
                    for p in range(size):
                        at = np.uint64(pairs[move, p])
                        for t in range(_RUN + 2):
                            value = here[c, p, t]
                            x, y = value - there[c, at, t], value - there[c, at, t + 1]
                            z = value - there[c, at, t + 2]
                            squares[back + t] += x * x
                            squares[stay + t] += y * y
                            squares[forth + t] += z * z
                for along in range(3):
                    for t in range(_RUN):
                        first = along * stay + t
                        patch = squares[first] + squares[first + 1] + squares[first + 2]
                        squared = (patch * scale + _NOISE) ** 2
                        votes[along * _RUN + t] = np.float32(1) / (squared * squared)
                for t in range(_RUN):
                    weight[t] += votes[t] + votes[_RUN + t] + votes[2 * _RUN + t]
                for k in range(len(totals)):
                    _gather(shares[voter, k], columns[pairs[middle, move]], labels)
                    total = totals[k, start:]
                    for t in range(_RUN):
                        total[t] += votes[t] * labels[t + 1] + votes[_RUN + t] * labels[t + 2]
                        total[t] += votes[2 * _RUN + t] * labels[t + 3]
