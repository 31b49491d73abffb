"""The choices that define a shape prior."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from shapeprior.grid.errors import InputError
from shapeprior.manifold.settings import MapSettings

DistanceKind = Literal["sobolev", "l2", "overlap", "hausdorff"]
PriorKind = Literal["manifold", "pca", "mean"]


@dataclass(frozen=True, kw_only=True)
class PriorSettings(MapSettings):
    """How a shape prior is learned: all of `MapSettings`, and the following.

    The "auto" graph of shapes is "full" for up to 128 examples.

    Attributes
    ----------
    distance
        Between two shapes.
    denoise
        Steps that move each example towards its neighbours before it is used; 1 or 2 will do.
    prior
        What a contour is pulled to: itself attracted to its neighbours at constant embedding
        ("manifold"), its projection on the examples' principal components ("pca"), or the
        weighted mean of its neighbours ("mean").
    bending
        Whether a hidden part is completed by bending that shape and the best-fitting examples
        onto the visible outline. Without it the shape is used as it is.
    """

    distance: DistanceKind = "sobolev"
    denoise: int = 0
    prior: PriorKind = "manifold"
    bending: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.denoise, Integral) and self.denoise >= 0):
            raise InputError(f"denoise={self.denoise!r} is not usable. Give 0 or more steps.")


DEFAULT_PRIOR = PriorSettings()
