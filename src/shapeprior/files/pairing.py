"""Bringing a mask and its counterpart onto one grid."""

import os

import numpy as np

from shapeprior.files.reading import Source
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image


def is_bare(source: Source) -> bool:
    """Say whether `source` is a plain array, which has no geometry of its own."""
    return not isinstance(source, str | os.PathLike | Image)


def placed_like(source: Source, other: Image) -> Source:
    """Give a bare array the geometry of `other` if it has that shape, with or without channels."""
    if is_bare(source):
        array = np.asarray(source)
        if array.shape[: other.ndim] == other.shape and array.ndim <= other.ndim + 1:
            return other.with_array(array)
    return source


def on_grid_of(mask: Image, reference: Image) -> Image:
    """Return `mask` on the grid of `reference`.

    Two images with physical geometry are matched by position; others must have one shape.
    """
    physical = mask.unit == reference.unit != "px" and mask.ndim == reference.ndim
    if physical and not mask.grid.matches(reference.grid):
        from shapeprior.grid.sampling import resample_labels  # most runs need no Numba here

        labels = resample_labels(mask.array, mask.grid, reference.grid)
        if mask.array.any() and not labels.any():
            raise InputError(
                "The mask lies outside its counterpart in physical space. Save both with the "
                "same origin and orientation."
            )
        return reference.with_array(labels)
    if mask.shape != reference.shape:
        raise InputError(
            f"The mask has shape {mask.shape} and its counterpart {reference.shape}. Save both "
            "at the same size."
        )
    return reference.with_array(mask.array)
