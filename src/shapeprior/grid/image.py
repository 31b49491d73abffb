"""An array with its physical geometry."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid


class Image:
    """A curve, picture, volume or mask on a grid.

    Parameters
    ----------
    array
        Shape (*spatial) or (*spatial, channels). `spacing` or `affine` settles the number of
        spatial axes. With neither, a last axis of 3 or 4 on a picture, and any fourth axis,
        holds channels.
    spacing
        Physical size of a sample along each spatial axis, in the array's axis order.
    affine
        (d + 1, d + 1) matrix from array index to physical position, instead of `spacing`.
    unit
        Name of the physical unit: "px" without geometry, and "mm" with it unless given.
    header
        What a reader kept of the source file, so that a writer can save results the same way.
    """

    def __init__(
        self,
        array: ArrayLike,
        spacing: ArrayLike | None = None,
        *,
        affine: ArrayLike | None = None,
        unit: str | None = None,
        header: Any = None,
    ) -> None:
        self.array: Array = np.asarray(array)
        if self.array.dtype.kind not in "buif" or self.array.size == 0:
            raise InputError(
                f"An image needs real numbers, not an array of {self.array.dtype} with shape "
                f"{self.array.shape}. Pass a NumPy array of pixel values."
            )
        self.grid = _grid_of(self.array.shape, spacing, affine)
        self.unit = unit or ("px" if spacing is None and affine is None else "mm")
        self.header = header

    @property
    def ndim(self) -> int:
        """Number of spatial axes."""
        return self.grid.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        """Spatial shape, without channels."""
        return self.grid.shape

    @property
    def spacing(self) -> Array:
        return self.grid.spacing

    @property
    def affine(self) -> Array:
        return self.grid.affine

    @property
    def channels(self) -> int:
        return self.array.shape[-1] if self.array.ndim > self.ndim else 1

    def with_array(self, array: ArrayLike) -> Image:
        """Return other values on the same grid, with the same unit and file header."""
        return Image(array, affine=self.affine, unit=self.unit, header=self.header)

    def as_float(self) -> Array:
        """Return contiguous float32 values of shape (*spatial, channels)."""
        return np.ascontiguousarray(self.array, np.float32).reshape(*self.shape, self.channels)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        spacing = " x ".join(f"{step:.3g}" for step in self.spacing)
        return (
            f"Image({self.shape}, {self.channels} channel(s) of {self.array.dtype}, "
            f"{spacing} {self.unit})"
        )


def _grid_of(shape: tuple[int, ...], spacing: ArrayLike | None, affine: ArrayLike | None) -> Grid:
    if spacing is not None and affine is not None:
        raise InputError("An image takes spacing or affine, not both. Drop one of them.")
    if affine is not None:
        affine = np.array(affine, float)
        ndim = len(affine) - 1
    elif np.ndim(spacing if spacing is not None else 1) == 1:
        ndim = np.size(np.asarray(spacing))
    else:
        has_channels = len(shape) == 4 or (len(shape) == 3 and shape[-1] in (3, 4))
        ndim = len(shape) - has_channels
    if not 1 <= ndim <= 3 or len(shape) not in (ndim, ndim + 1):
        raise InputError(
            f"An array of shape {shape} is no {ndim}D image. Give 1 to 3 spatial axes, then at "
            "most one axis of channels, and one spacing for each spatial axis."
        )
    if affine is None:
        steps = np.asarray(1.0 if spacing is None else spacing, float)
        if not (np.isfinite(steps).all() and (steps > 0).all()):
            raise InputError(f"Spacing {steps} is not usable. Give sizes above zero.")
        return Grid.regular(shape[:ndim], steps)
    square = affine.shape == (ndim + 1, ndim + 1)
    if not (square and np.isfinite(affine).all() and np.linalg.det(affine[:-1, :-1]) != 0):
        raise InputError("The affine is not an invertible square matrix. Correct the geometry.")
    return Grid(shape[:ndim], affine)
