"""The term by which a shape prior pulls on the contour."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.levelset.term import Force
from shapeprior.shape.tracker import Tracker


@dataclass(frozen=True, eq=False)
class PriorPull:
    """Move the contour towards the shape that `tracker` proposes, refitted as the contour moves.

    The speed grows with the distance from that shape and levels off at `weight`, a number or a
    field (*grid.shape), at the physical distance `reach`, likewise a number or a field. The shape
    is first grown by the physical `margin`.
    """

    tracker: Tracker
    weight: float | Array
    reach: float | Array
    interval: int = 16
    margin: float | Array = 0.0
    everywhere: ClassVar[bool] = False

    def force(self, phi: Array, grid: Grid) -> Force:
        target = self.tracker.target(phi)
        return Force(speed=self.weight * np.clip((self.margin - target) / self.reach, -1, 1))
