"""The term by which a person's strokes hold the contour."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.levelset.term import Force


@dataclass(frozen=True, eq=False)
class Strokes:
    """Drive the contour around the samples `inside`, and off those `outside`, at speed `weight`.

    Both are boolean (*grid.shape). A stroke away from the contour starts an island or a hole.
    """

    inside: Array
    outside: Array
    weight: float = 4.0
    interval: ClassVar[int] = 0
    everywhere: ClassVar[bool] = True

    def force(self, phi: Array, grid: Grid) -> Force:
        sides = np.subtract(self.inside, self.outside, dtype=np.float32)
        return Force(speed=sides * np.float32(self.weight))
