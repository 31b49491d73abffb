"""What the engine asks of a term."""

from dataclasses import dataclass
from typing import Protocol

from shapeprior.grid.geometry import Array, Grid


@dataclass(frozen=True, eq=False)
class Force:
    """The contour moves along its outward normal n at speed - curvature * κ + advection · n.

    κ is the sum of the principal curvatures, positive on a ball, in inverse physical units.

    Attributes
    ----------
    speed
        A number or a field (*grid.shape). Positive grows the object.
    curvature
        A number or a field (*grid.shape), never negative: the weight of the mean-curvature flow.
    advection
        A field (*grid.shape, d) of physical velocities along the array's axes.
    regularity
        The weight μ of ∇²φ - κ, which keeps φ near a distance map. Above 0, the whole level set
        evolves under it, in place of a narrow band whose distances are rebuilt at every step.
    """

    speed: float | Array = 0.0
    curvature: float | Array = 0.0
    advection: Array | None = None
    regularity: float = 0.0

    def __add__(self, other: Force) -> Force:
        if self.advection is None or other.advection is None:
            advection = other.advection if self.advection is None else self.advection
        else:
            advection = self.advection + other.advection
        speed, curvature = self.speed + other.speed, self.curvature + other.curvature
        return Force(speed, curvature, advection, self.regularity + other.regularity)


class Term(Protocol):
    """One contribution to the contour's motion."""

    @property
    def interval(self) -> int:
        """Steps between calls of `force`; 0 for a single call before the first step."""

    @property
    def everywhere(self) -> bool:
        """Whether the speed also acts away from the contour, to open holes and start islands."""

    def force(self, phi: Array, grid: Grid) -> Force:
        """Return the force on the contour of `phi`.

        `phi` is a read-only float32 view that changes as the contour moves: negative inside,
        a distance within two samples of the contour, and constant beyond.
        """
