"""What every command that outlines a case saves."""

from collections.abc import Callable, Sequence

import numpy as np

from shapeprior.cohort.case import Case
from shapeprior.cohort.measurements import measure
from shapeprior.files import exports
from shapeprior.files.writing import Row, write_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.report.pictures import OVERLAYS, outlined

DRAWN_FROM_MASK = (f"{OVERLAYS}/", "meshes/", "outlines/")


def save_mask(
    case: Case,
    image: Image,
    mask: Array,
    labels: Sequence[int],
    probability: Callable[[int], Array] | None = None,
    reference: Array | None = None,
) -> list[Row]:
    """Write `mask` with the geometry of `image`, its overlay and the exports asked for.

    `probability` gives a label's map, if the command has any. The overlay shows a `reference`
    mask dashed. Return each label's measurements.
    """
    write_image(case.mask_path, image.with_array(mask))
    if "probability" in case.options.exports:
        if probability is None:
            raise InputError("This command has no probability maps. Drop them from --export.")
        extension = exports.probability_extension(case.entry.result_extension)
        for label in labels:
            path = case.folder / "probabilities" / f"{case.name}-{label}{extension}"
            exports.write_probability(path, image, np.clip(probability(label), 0, 1))
    return describe_mask(case, image, mask, labels, reference)


def describe_mask(
    case: Case, image: Image, mask: Array, labels: Sequence[int], reference: Array | None = None
) -> list[Row]:
    """Write the files `DRAWN_FROM_MASK`, and return each label's measurements."""
    write_image(case.overlay_path, outlined(image, mask, labels, reference))
    case.options.check_exports(image.ndim)
    placed, outlines = image.with_array(mask), case.folder / "outlines"
    for kind in case.options.exports:
        if kind == "geojson":
            exports.write_geojson(outlines / f"{case.name}.geojson", placed, labels)
        elif kind == "coco":
            exports.write_coco(outlines / f"{case.name}.json", placed, case.entry.path.name, labels)
        elif kind in ("stl", "ply"):
            for label in labels:
                path = case.folder / "meshes" / f"{case.name}-{label}.{kind}"
                exports.write_mesh(path, placed, label)
    return [measure(image, mask, label) for label in labels]
