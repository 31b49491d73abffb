"""What every command that outlines a case saves and measures."""

from collections.abc import Sequence

import numpy as np

from shapeprior.cohort.runner import Case
from shapeprior.files.writing import Row, write_image
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.overlay import overlay

MEASUREMENT_COLUMNS = ("label", "area", "volume", "unit")


def save_mask(case: Case, image: Image, mask: Array, labels: Sequence[int]) -> None:
    """Write `mask` with the geometry of `image`, and its outlines over `image`."""
    # The mask comes last, so that a case that fails leaves none.
    write_image(case.overlay_path, Image(overlay(image, mask, labels)))
    write_image(case.mask_path, image.with_array(mask))


def measure(image: Image, mask: Array, label: int) -> Row:
    """Return a label's area (2D) or volume (3D) and its unit, such as "px^2" or "mm^3"."""
    size = float(np.count_nonzero(mask == label) * image.grid.cell_volume)
    quantity = "volume" if image.ndim == 3 else "area"
    return {"label": label, quantity: size, "unit": f"{image.unit}^{image.ndim}"}
