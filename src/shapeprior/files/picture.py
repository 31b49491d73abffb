"""PNG and JPEG pictures, through Pillow. The axes are (row, column), in pixels."""

from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image

_GREY_MODES = ("1", "L", "LA")
_DEEP_MODES = ("I", "I;16", "F")


def read_image(path: Path) -> Image:
    """Read a picture upright, as grey or RGB values; alpha is dropped."""
    with PIL.Image.open(path) as picture:
        PIL.ImageOps.exif_transpose(picture, in_place=True)
        return Image(_values(picture))


def read_mask(path: Path) -> Image:
    """Read a picture upright: a palette gives its indices, and transparent pixels give 0."""
    with PIL.Image.open(path) as picture:
        PIL.ImageOps.exif_transpose(picture, in_place=True)
        if picture.format == "JPEG":  # compression keeps no exact label values
            return Image((np.array(picture.convert("L")) > 127) * np.uint8(255))
        values = np.array(picture) if picture.mode == "P" else _values(picture)
        if "A" in picture.getbands():
            values[np.array(picture.getchannel("A")) == 0] = 0
        return Image(values)


def write(path: Path, image: Image) -> None:
    """Save whole numbers with 8 bits where they fit, and one channel with 16 bits otherwise."""
    values = image.array.reshape(image.shape) if image.channels == 1 else image.array
    stored = values.astype(np.uint16 if image.channels == 1 and values.max() > 255 else np.uint8)
    if image.ndim != 2 or image.channels not in (1, 3) or not np.array_equal(stored, values):
        raise InputError(f"A picture cannot hold {image} exactly. Save it as .nii.gz.")
    PIL.Image.fromarray(stored).save(path, quality=90, subsampling=0)  # both for JPEG only


def _values(picture: PIL.Image.Image) -> np.ndarray:
    if picture.mode in _DEEP_MODES:
        return np.array(picture)
    if picture.mode in _GREY_MODES:
        return np.array(picture.convert("L"))
    if picture.mode == "P":  # Pillow converts a palette's transparency only to RGBA
        picture = picture.convert("RGBA")
    return np.array(picture.convert("RGB"))
