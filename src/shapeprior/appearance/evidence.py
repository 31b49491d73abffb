"""What the pixels say about the object."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid


@dataclass(frozen=True, eq=False)
class Evidence:
    """Probabilities on some grid.

    `labels` (*shape, k) is the chance of each label, with a best guess under any cover; the rest
    is background. `covered` (*shape) is the chance that something hides the pixel.
    """

    labels: Array
    covered: Array

    @cached_property
    def anything(self) -> Array:
        """The chance of any label, shape (*shape)."""
        return self.labels @ np.ones(self.labels.shape[-1], np.float32)

    def log_odds(self, index: int) -> Array:
        """Return the log odds (*shape) of one label: the lesser of those against any other label,
        and of all labels together against the background. Labels that share a pixel leave no gap.
        """
        odds = (self.anything + 1e-4) / (np.maximum(1 - self.anything, 0) + 1e-4)
        for other in range(self.labels.shape[-1]):
            if other != index:
                ratio = (self.labels[..., index] + 1e-4) / (self.labels[..., other] + 1e-4)
                np.minimum(odds, ratio, out=odds)
        return np.log(odds)

    def distrust(self, grid: Grid) -> Array:
        """Return where not to trust the image: under a likely cover, and just around it."""
        return np.clip(3 * gaussian(self.covered, grid.spacing.min() / grid.spacing) - 0.6, 0, 1)

    def cropped(self, box: tuple[slice, ...]) -> Evidence:
        return Evidence(self.labels[box], self.covered[box])

    def within(self, visible: Array) -> Evidence:
        """Return the evidence with no label beyond the boolean map `visible`."""
        return Evidence(self.labels * visible[..., None], self.covered)

    @classmethod
    def mean(cls, opinions: Sequence[Evidence]) -> Evidence:
        if len(opinions) == 1:
            return opinions[0]
        labels, covered = [o.labels for o in opinions], [o.covered for o in opinions]
        return cls(np.mean(labels, axis=0), np.mean(covered, axis=0))


def soft_dice(chance: Array, inside: Array) -> float:
    """Return the Dice to expect of the boolean map `inside` if `chance` is true; 0 if empty."""
    return float(2 * chance[inside].sum() / (chance.sum() + np.count_nonzero(inside) + 1e-9))
