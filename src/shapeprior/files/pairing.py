"""Bringing a mask and its counterpart onto one grid."""

import os
from dataclasses import replace

import numpy as np

from shapeprior.files.conventions import reconcile_pair
from shapeprior.files.headers import header_of, turned, with_header
from shapeprior.files.options import DEFAULTS, ReadOptions
from shapeprior.files.reading import Source, as_mask
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image

_BY_INDEX = ("index", "array")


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


def on_grid_of(mask: Image, reference: Image, options: ReadOptions | None = None) -> Image:
    """Return `mask` on the grid of `reference`, or refuse a pair that fits in several ways.

    Two images that have a place in physical space are matched by position, and others by index.
    A mask file may also be a larger or smaller copy of the reference's frame.
    """
    how = (options or DEFAULTS).mask_grid
    ours, theirs = header_of(mask), header_of(reference)
    if mask.ndim != reference.ndim:
        raise _other_shape(mask, reference)
    if ours.placed and theirs.placed and mask.unit == reference.unit and how not in _BY_INDEX:
        values = _by_position(mask, reference, how)
    else:
        values = _by_index(mask, reference, how)
    header = replace(theirs, names=ours.names, colours=ours.colours, light_border=ours.light_border)
    plain = mask.header is None and reference.header is None
    return Image(
        values, affine=reference.affine, unit=reference.unit, header=None if plain else header
    )


def read_prediction(source: Source, truth: Image, options: ReadOptions | None = None) -> Image:
    """Read a predicted mask, which the choices made for the true masks need not fit."""
    options = options or DEFAULTS
    dark_on_light = options.invert or header_of(truth).light_border > 0.5
    options = replace(options, spacing=None, invert=None if dark_on_light else False)
    return as_mask(placed_like(source, truth), options)


def comparable(
    predicted: Image, truth: Image, options: ReadOptions | None = None
) -> tuple[Image, Image]:
    """Return both masks on one grid, with the truth's label values.

    The grid is the truth's, unless that is cropped from the prediction's, as 3D Slicer saves it:
    what is predicted beyond the crop is wrong, and must count.
    """
    predicted = reconcile_pair(predicted, truth)
    ours, theirs = header_of(predicted), header_of(truth)
    placed = ours.placed and theirs.placed and predicted.ndim == truth.ndim
    if placed and _covers(predicted.grid, truth.grid) and not _covers(truth.grid, predicted.grid):
        return predicted, on_grid_of(truth, predicted, options)
    if ours.photo_turn != 1:
        photo = with_header(predicted, predicted.array, turn=ours.photo_turn)
        return predicted, on_grid_of(truth, photo, options)
    return on_grid_of(predicted, truth, options), truth


def _covers(grid: Grid, other: Grid) -> bool:
    """Say whether the field of view of `grid` holds that of `other`, to within a sample."""
    slack = 0.99 * max(1.0, float(other.spacing.max() / grid.spacing.max()))
    corners = grid.to_index(other.corners) + 0.5
    return bool((corners > -slack).all() and (corners < np.add(grid.shape, slack)).all())


def _by_position(mask: Image, reference: Image, how: str | None) -> Array:
    if mask.grid.matches(reference.grid):
        return mask.array
    from shapeprior.grid.sampling import in_view, resample_labels  # most runs need no Numba here

    total = int(np.count_nonzero(mask.array))
    seen = np.count_nonzero(mask.array[in_view(reference.grid, mask.grid)])
    if seen < (0.9 * total if how is None else min(total, 1)):
        raise InputError(
            f"{1 - seen / total:.0%} of the mask lies outside its counterpart in physical space. "
            "Give --mask-grid index if they match pixel for pixel, or --mask-grid position."
        )
    same_view = _covers(mask.grid, reference.grid) and _covers(reference.grid, mask.grid)
    if how is None and sorted(mask.shape) == sorted(reference.shape) and not same_view:
        raise InputError(
            "The mask has its counterpart's size, but another origin, spacing or orientation. Give "
            "--mask-grid index if they match pixel for pixel, or --mask-grid position."
        )
    return resample_labels(mask.array, mask.grid, reference.grid)


def _by_index(mask: Image, reference: Image, how: str | None) -> Array:
    ours, theirs, values = header_of(mask), header_of(reference), mask.array
    files = mask.header is not None and reference.header is not None
    if files and how != "array":
        values = _in_axis_order(mask, reference, how)
        if theirs.turn != 1 and ours.turn == 1 and not ours.upright:
            values = _turned_like(values, reference, how)
        if theirs.descending != ours.descending and not (ours.placed and theirs.placed):
            if how not in ("index", "stored"):
                raise InputError(
                    "The DICOM slices are numbered against their positions, and the mask has none. "
                    "Give --mask-grid stored if it follows the numbers, or --mask-grid index."
                )
            values = np.flip(values, -theirs.x_first) if how == "stored" else values
    if values.shape == reference.shape:
        return np.ascontiguousarray(values)
    if not (files and _proportional(values.shape, reference.shape)):
        raise _other_shape(mask, reference)
    from shapeprior.grid.sampling import resample_labels

    grid = Grid.regular(reference.shape)
    return resample_labels(values, grid.resized(values.shape), grid)


def _in_axis_order(mask: Image, reference: Image, how: str | None) -> Array:
    """Settle whether a NIfTI file's (x, y, z) are a picture's (column, row, slice).

    Viewers and ITK store them so, and a NumPy array saved through nibabel has them reversed.
    """
    values, ours, theirs = mask.array, header_of(mask), header_of(reference)
    if ours.x_first == theirs.x_first:
        return values
    as_is, reverse = (_proportional(v.shape, reference.shape) for v in (values, values.T))
    if as_is != reverse:
        return values.T if reverse else values
    world = np.asarray(ours.world if ours.x_first else theirs.world)
    signs = np.sign(world[:3]).tolist()
    if how == "index" or not as_is or signs == [[-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 1, 0]]:
        return values.T
    if signs == np.eye(3, 4).tolist():
        return values
    raise InputError(
        "The mask fits its counterpart with its axes in either order. Give --mask-grid index if a "
        "viewer saved it, or --mask-grid array if it was saved from a NumPy array."
    )


def _turned_like(values: Array, photo: Image, how: str | None) -> Array:
    """Apply a photo's EXIF orientation to a mask that was drawn on its stored pixels."""
    other = turned(values, header_of(photo).turn, values.ndim - 2)
    upright, stored = (_proportional(v.shape, photo.shape) for v in (values, other))
    if upright and stored and how not in ("upright", "stored", "index"):
        raise InputError(
            "The photo has an EXIF rotation, and the mask fits it both before and after. Give "
            "--mask-grid upright if it was drawn as viewers show the photo, or --mask-grid stored."
        )
    return other if stored and not (upright and how == "upright") else values


def _proportional(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Say whether two shapes differ only by one factor, and by rounding to whole pixels."""
    small, large = sorted((np.array(one), np.array(other)), key=np.prod)
    if np.array_equal(small, large):
        return True
    factors = ((small - 1) / large).max(), ((small + 1) / large).min()
    return bool(factors[0] < factors[1] and (small < large).all())


def _other_shape(mask: Image, reference: Image) -> InputError:
    return InputError(
        f"The mask has shape {mask.shape} and its counterpart {reference.shape}. Save both at the "
        "same size, or at least with the same proportions."
    )
