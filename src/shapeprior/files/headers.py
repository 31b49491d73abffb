"""What a reader remembers of a file, and the step between a file's axes and an image's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, homogeneous
from shapeprior.grid.image import Image

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse


@dataclass(frozen=True, eq=False)
class Header:
    """The `header` of an `Image` that was read from a file.

    Attributes
    ----------
    x_first
        The array's axes are (x, y[, z]), as in NIfTI, and not ([slice,] row, column).
    placed, sized
        The file states a position and orientation; a pixel size.
    world, sides
        The (4, 4) matrix from the file's (x, y, z) index to RAS millimetres, and its three sides.
        Pictures and TIFF stacks have no `world`.
    native
        What the format's writer needs to save a result with the same geometry.
    turn, upright
        The EXIF orientation that was applied; whether a mask is known to be drawn upright.
    photo_turn
        The EXIF orientation of the photo that a result of this library was made from.
    descending
        The DICOM slices are numbered against the array's order.
    drawn, lossy, alpha, palette
        The format is one that paint programs save; its compression changes values; the last
        channel is opacity; the values index this (n, 4) table of RGBA colours.
    names, colours
        The class name, and the RGB colour, of each label that has one.
    light_border
        The share of a mask's border that is white in the file, if that decided its polarity.
    """

    x_first: bool = False
    placed: bool = False
    sized: bool = False
    world: Array | None = None
    sides: tuple[int, ...] = ()
    native: Any = None
    turn: int = 1
    upright: bool = False
    photo_turn: int = 1
    descending: bool = False
    drawn: bool = False
    lossy: bool = False
    alpha: bool = False
    palette: Array | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    light_border: float = 0.0


def header_of(image: Image) -> Header:
    """Return the image's header. An image made in Python is placed if it has a physical unit."""
    if isinstance(image.header, Header):
        return image.header
    return Header(placed=image.unit != "px", sized=image.unit != "px")


def with_header(image: Image, values: Array, **changes: Any) -> Image:
    """Return `values` on the grid of `image`, with some fields of its header changed."""
    header = replace(header_of(image), **changes)
    return Image(values, affine=image.affine, unit=image.unit, header=header)


def check_size(shape: Sequence[int], options: ReadOptions) -> None:
    """Refuse a file from its header, before any memory is spent on it."""
    if math.prod(map(int, shape)) > options.max_values:
        raise InputError(
            f"It holds {' x '.join(map(str, shape))} values, and the limit is "
            f"{options.max_values:,}. Crop or shrink it, or raise --max-values."
        )


def chosen(count: int, index: int | None, things: str, flag: str, hint: str = "") -> int:
    """Return which of `count` things to read, where `flag` gave `index`."""
    if count == 1:
        return 0
    if index is None or index >= count:
        raise InputError(f"It has {count} {things}. Choose one with {flag} 0 to {count - 1}{hint}.")
    return index


def native_order(values: Array) -> Array:
    """Return contiguous values in this machine's byte order, less a last axis of one channel."""
    values = values[..., 0] if values.shape[-1] == 1 else values
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))


def from_world(values: Array, world: Array, header: Header, unit: str = "mm") -> Image:
    """Return the image of `values` (x, y, z, channels). One slice becomes a 2D image."""
    if not np.isfinite(world).all():
        raise InputError("The affine is not finite. Correct the geometry.")
    sides, affine = values.shape[:3], world
    if 1 in sides:
        flat = 2 - sides[::-1].index(1)
        values, affine = values.squeeze(flat), _in_plane(world, flat)
    if not header.x_first:
        order = [*range(values.ndim - 2, -1, -1), values.ndim - 1]
        values, affine = values.transpose(order), affine[:, order]
    header = replace(header, world=world, sides=sides)
    return Image(native_order(values), affine=affine, unit=unit, header=header)


def to_world(image: Image) -> tuple[Array, Array]:
    """Undo `from_world`. An image without a `world` keeps its axis order and its affine."""
    header = header_of(image)
    values = image.array.reshape(*image.shape, image.channels)
    values = values.astype(np.uint8) if values.dtype == bool else values
    if header.world is None:
        world = np.eye(4)
        world[: image.ndim, [*range(image.ndim), 3]] = image.affine[:-1]
        return values.reshape(*three_sides(image.shape), -1), world
    if not header.x_first:
        values = values.transpose(*range(image.ndim - 1, -1, -1), image.ndim)
    return values.reshape(*header.sides, -1), header.world


def three_sides(shape: Sequence[int]) -> tuple[int, ...]:
    return (*map(int, shape), 1, 1)[:3]


def turned(values: Array, orientation: int, first: int = 0) -> Array:
    """Apply an EXIF orientation (1 to 8) to the rows and columns, at axes `first` and after."""
    if orientation >= 5:
        values = values.swapaxes(first, first + 1)
    flips = {2: [1], 3: [0, 1], 4: [0], 6: [1], 7: [0, 1], 8: [0]}.get(orientation, [])
    return np.flip(values, tuple(first + axis for axis in flips))


def _in_plane(affine: Array, flat: int) -> Array:
    """Return a slice's 2D affine, true to length, along the two world axes nearest its plane."""
    steps = np.delete(affine[:3, :3], flat, axis=1)
    normal = np.cross(*steps.T)
    plane = np.linalg.qr(steps)[0]
    left, _, right = np.linalg.svd(np.delete(plane, np.abs(normal).argmax(), axis=0))
    axes = left @ right @ plane.T
    return homogeneous(axes @ steps, axes @ affine[:3, 3])
