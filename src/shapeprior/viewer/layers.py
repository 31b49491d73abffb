"""Between napari's layers and `Image`s."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Layer

from shapeprior.files.headers import header_of
from shapeprior.files.listing import Entry, PathLike, entry_of
from shapeprior.files.options import millimetres
from shapeprior.files.reading import read_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, homogeneous
from shapeprior.grid.image import Image

LayerData = tuple[Array, dict[str, Any], str]

_SOURCE = "shapeprior"  # the key in a layer's metadata


@dataclass(frozen=True, eq=False)
class _Source:
    """The file behind a layer, which knows the orientation that the layer does not show."""

    entry: Entry
    image: Image


def turned(array: Array, image: Image) -> Array:
    """Take an array on the grid of `image` to napari's axis order, slices first, or back."""
    if not header_of(image).x_first:
        return array
    return array.transpose(*reversed(range(image.ndim)), *range(image.ndim, array.ndim))


def layer_data(entry: Entry, image: Image) -> LayerData:
    """Return the layer for a file's image. Of channels that are no colours, it shows the first."""
    is_colour = image.ndim == 2 and image.channels == 3
    shown = image.array if is_colour or image.array.ndim == image.ndim else image.array[..., 0]
    settings = {
        "name": entry.name,
        "rgb": is_colour,
        "scale": image.spacing[:: -1 if header_of(image).x_first else 1],
        "units": "pixel" if image.unit == "px" else image.unit,
        "metadata": {_SOURCE: _Source(entry, image)},
    }
    low, high = np.percentile(shown.flat[:: shown.size // 100_000 + 1].astype(float), [0.2, 99.8])
    if shown.dtype != np.uint8 and low < high:
        settings["contrast_limits"] = low, high  # a few hot pixels would darken the rest
    return turned(shown, image), settings, "image"


def open_file(path: PathLike) -> LayerData:
    entry = entry_of(path)
    return layer_data(entry, read_image(entry))


def reader_for(path: str | Sequence[str]) -> Callable[[str], list[LayerData]] | None:
    """Offer napari to read one file, and not a stack of them."""
    return (lambda file: [open_file(file)]) if isinstance(path, str) else None


def pixels_of(layer: Layer) -> Array:
    """Return a layer's values in memory, at the full resolution."""
    return np.asarray(layer.data[0] if layer.multiscale else layer.data)


def image_of(layer: Layer) -> Image:
    """Return a layer's values with the pixel size that it is shown at, lengths in millimetres."""
    if layer.ndim > 3:
        raise InputError(
            f"The layer '{layer.name}' has {layer.ndim} axes. Split off its times or channels, so "
            "that 2 or 3 remain."
        )
    values = pixels_of(layer)
    origin, *ends = np.array([layer.data_to_world(p) for p in np.eye(layer.ndim + 1)[:, 1:]])
    lengths = [millimetres(str(unit)) for unit in layer.units]
    affine = homogeneous(np.transpose(ends - origin), origin)
    affine[:-1] *= np.array([length or 1 for length in lengths])[:, None]
    sized = any(lengths) or not np.allclose(np.linalg.norm(ends - origin, axis=1), 1)
    shown = Image(values, affine=affine, unit="mm" if sized else "px")
    source = layer.metadata.get(_SOURCE)
    if source is None or turned(values, source.image).shape[: layer.ndim] != source.image.shape:
        return shown
    read = source.image
    affine = read.affine.copy()
    affine[:-1, :-1] *= shown.spacing[:: -1 if header_of(read).x_first else 1] / read.spacing
    values = read.array if np.may_share_memory(values, read.array) else turned(values, read)
    return Image(values, affine=affine, unit=shown.unit, header=read.header)


def files_of(layer: Layer) -> list[PathLike]:
    """Return the files that a layer was read from."""
    if source := layer.metadata.get(_SOURCE):
        return list(source.entry.files)
    return [layer.source.path] if layer.source.path else []


def placement_of(layer: Layer) -> dict[str, Any]:
    """Return the settings that lay another layer of its shape exactly over `layer`."""
    names = ("scale", "translate", "rotate", "shear", "units")
    return {name: getattr(layer, name) for name in names} | {"affine": layer.affine.affine_matrix}
