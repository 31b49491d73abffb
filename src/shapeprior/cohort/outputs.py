"""What every command that outlines a case saves."""

from collections.abc import Sequence

from shapeprior.cohort.case import Case
from shapeprior.cohort.measurements import measure
from shapeprior.files.writing import Row, write_image
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.overlay import overlay


def save_mask(case: Case, image: Image, mask: Array, labels: Sequence[int]) -> list[Row]:
    """Write `mask` with the geometry of `image`, its overlay and the exports asked for.

    Return the measurements of each of `labels`.
    """
    write_image(case.mask_path, image.with_array(mask))
    return describe_mask(case, image, mask, labels)


def describe_mask(case: Case, image: Image, mask: Array, labels: Sequence[int]) -> list[Row]:
    """Do all that `save_mask` does except write the mask."""
    write_image(case.overlay_path, Image(overlay(image, mask, labels)))
    return [measure(image, mask, label) for label in labels]
