"""The pictures that reports show, drawn without Matplotlib."""

import base64
import io
from collections.abc import Sequence

import numpy as np
import PIL.Image

from shapeprior.files.headers import header_of
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.overlay import overlay

OVERLAYS, THUMBNAILS = "overlays", "thumbnails"

_THUMBNAIL = 224  # pixels


def picture_file(folder: str, case: str) -> str:
    """Return the path of a case's picture within an output folder."""
    return f"{folder}/{case}.jpg"


def outlined(
    image: Image, mask: Array, labels: Sequence[int], reference: Array | None = None
) -> Image:
    """Return an `overlay`, with a volume's sides marked if its file says which they are."""
    return Image(overlay(image, mask, labels, reference=reference, sides=_is_oriented(image)))


def thumbnail(image: Image) -> Image:
    """Return a small picture, or a volume's three middle planes."""
    nothing = np.broadcast_to(False, image.shape)
    return Image(overlay(image, nothing, (), _THUMBNAIL, sides=_is_oriented(image)))


def filled(mask: Image) -> Image:
    """Return a mask's labels as one, to draw outlines over where there is no image."""
    return mask.with_array(mask.array > 0)


def png_address(content: bytes) -> str:
    """Return a URL that holds a PNG file's `content`."""
    return "data:image/png;base64," + base64.b64encode(content).decode()


def icon_address(rgba: Array, side: int) -> str:
    """Return a URL that holds values (rows, columns, 4) from 0 to 1, within `side` pixels."""
    picture, file = PIL.Image.fromarray(np.rint(255 * rgba).astype(np.uint8)), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(file, "PNG")
    return png_address(file.getvalue())


def _is_oriented(image: Image) -> bool:
    header = header_of(image)
    return header.placed and header.world is not None
