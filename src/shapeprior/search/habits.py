"""Where in the image the object tends to be, and how large: a weak prior on poses."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.pose import Pose

_STRONGEST = 5.0  # nats; an object in an odd place must still be found
_LEAST_SPREAD = 0.06  # of the image's side, and of the log scale

Surprise = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Habits:
    """The `usual` value and the `spread` (d + 1,) of the position and of the log scale.

    Positions are from the image's centre, in shares of its sides.
    """

    usual: Array
    spread: Array

    @classmethod
    def learn(cls, poses: Sequence[Pose], grids: Sequence[Grid]) -> Habits:
        """Summarise the examples' `poses` in their axis-aligned `grids`."""
        rows = [
            [*(pose.position - grid.centre) / (grid.spacing * grid.shape), math.log(pose.scale)]
            for pose, grid in zip(poses, grids, strict=True)
        ]
        return cls(np.median(rows, axis=0), np.hypot(np.std(rows, axis=0), _LEAST_SPREAD))

    def of_place(self, grid: Grid) -> Surprise:
        """Return how surprising positions (n, d) in `grid` are."""
        sides = grid.spacing * grid.shape
        usual, spread = grid.centre + self.usual[:-1] * sides, self.spread[:-1] * sides
        return lambda positions: _nats(np.square((positions - usual) / spread).sum(axis=1))

    def of_size(self, zoom: float) -> Surprise:
        """Return how surprising log scales (n,) are, if the image is enlarged by `zoom`."""
        usual = self.usual[-1] + math.log(zoom)
        return lambda scales: _nats(np.square((scales - usual) / self.spread[-1]))


def _nats(squares: Array) -> Array:
    """Return the negative log density of a heavy-tailed distribution, levelling off."""
    return _STRONGEST * np.tanh(3 / _STRONGEST * np.log1p(squares / 4))
