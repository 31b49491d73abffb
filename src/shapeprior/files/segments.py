"""The named segments of a 3D Slicer segmentation, which may lie in several layers."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shapeprior.files.headers import chosen
from shapeprior.files.names import class_labels, folded
from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array


class _Segment(NamedTuple):
    name: str
    layer: int
    value: int


def merge_segments(
    layers: Array, metadata: Mapping[str, str], options: ReadOptions
) -> tuple[Array, dict[int, str]]:
    """Return one layer (..., 1) of the chosen segments of `layers` (..., n), and their names.

    Segments keep their values, unless `--class` numbers them or two layers use one value.
    A file that names no segment is returned as it is.
    """
    segments: list[_Segment] = []
    while (key := f"Segment{len(segments)}_") + "Name" in metadata:
        # Files without these two fields have a layer of zeros and ones for each segment.
        layer, value = metadata.get(key + "Layer", len(segments)), metadata.get(key + "LabelValue")
        segments.append(_Segment(metadata[key + "Name"], int(layer), int(value or 1)))
    if not segments:
        return layers, {}
    labels = [segment.value for segment in segments]
    if options.classes:
        numbers = class_labels([segment.name for segment in segments], options.classes)
        labels = [numbers.get(folded(segment.name), 0) for segment in segments]
    elif options.layer is not None:
        layer = chosen(layers.shape[-1], options.layer, "layers", "--layer")
        labels = [segment.value * (segment.layer == layer) for segment in segments]
    elif len(set(labels)) < len(labels):
        labels = list(range(1, len(labels) + 1))
    merged = np.zeros(layers.shape[:-1], np.min_scalar_type(max(labels)))
    names: dict[int, str] = {}
    for segment, label in zip(segments, labels, strict=True):
        if label:
            inside = layers[..., segment.layer] == segment.value
            if others := set(np.unique(merged[inside]).tolist()) - {0, label}:
                raise InputError(
                    f"The segments '{names[min(others)]}' and '{segment.name}' overlap. Choose "
                    f"segments with --class, or a layer with --layer 0 to {layers.shape[-1] - 1}."
                )
            merged[inside], names[label] = label, segment.name
    given = {k: name for k, name in names.items() if not re.fullmatch(r"Segment_\d+", name)}
    return merged[..., None], given
