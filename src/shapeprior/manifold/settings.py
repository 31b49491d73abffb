"""The choices that define an embedding."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Literal, get_args, get_origin

from shapeprior.grid.errors import InputError, check_choice

GraphKind = Literal["auto", "full", "knn", "ball"]
EmbeddingKind = Literal["diffusion", "unnormalised", "normalised", "random-walk"]
ExtensionKind = Literal["nystrom", "regression"]


@dataclass(frozen=True, kw_only=True)
class MapSettings:
    """How samples are embedded. None takes a value from the data.

    Attributes
    ----------
    dimension
        Number of coordinates.
    bandwidth
        h in the weights exp(-d² / 2h²), in the distance's units.
    time
        Number of diffusion steps: 1, unless groups are given to separate.
    graph
        Link all samples ("full"), each with its `neighbours` nearest ("knn"), or those within
        `radius` ("ball"). "auto" is "full" for up to 500 samples and "knn" for more.
    embedding
        A diffusion map, or the eigenmap of one of the three graph Laplacians.
    extension
        How a new point gets its coordinates.
    """

    dimension: int | None = None
    bandwidth: float | None = None
    time: float | None = None
    graph: GraphKind = "auto"
    neighbours: int | None = None
    radius: float | None = None
    embedding: EmbeddingKind = "diffusion"
    extension: ExtensionKind = "nystrom"

    def __post_init__(self) -> None:
        for field in fields(self):
            value, choices = getattr(self, field.name), get_args(field.type)
            if get_origin(field.type) is Literal:
                check_choice(field.name, value, choices)
            if type(None) in choices and value is not None:
                whole = int in choices
                is_number = isinstance(value, Integral if whole else Real)
                if not (is_number and 0 < value < math.inf):
                    wanted = "a whole number of 1 or more" if whole else "a number above zero"
                    raise InputError(f"{field.name}={value!r} is not usable. Give {wanted}.")
