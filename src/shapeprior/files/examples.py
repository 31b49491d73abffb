"""Outlined examples: masks, each with its image if there is one."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shapeprior.files.formats import case_name
from shapeprior.files.listing import PathLike, by_case, list_files
from shapeprior.files.options import ReadOptions
from shapeprior.files.pairing import is_bare, on_grid_of, placed_like
from shapeprior.files.reading import Source, as_image, as_mask
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image

Sources = PathLike | Image | Iterable[Source]


@dataclass(frozen=True, eq=False)
class Example:
    """Labels as unsigned integers, and the image that they outline, on one grid."""

    name: str
    mask: Image
    image: Image | None


def load_examples(
    masks: Sources,
    images: Sources | None = None,
    labels: Sequence[int] | None = None,
    *,
    recursive: bool = False,
    options: ReadOptions | None = None,
) -> list[Example]:
    """Read and check the examples.

    Parameters
    ----------
    masks, images
        A folder, a list of folders, or a list of paths, arrays or `Image`s. Folders are paired
        by case name, and images without a mask are left out. Other lists are paired in order.
    labels
        The label values to keep; the others become background. All are kept by default.
    """
    if labels is not None and (len(labels) == 0 or min(labels) < 1):
        raise InputError(f"The labels {list(labels)} are not usable. Give values above 0.")
    examples: list[Example] = []
    for number, (mask, image) in enumerate(pair_sources(masks, images), 1):
        origin = str(mask) if _is_path(mask) else f"Example {number}"
        name = case_name(Path(origin)) if _is_path(mask) else str(number)
        try:
            examples.append(_load(name, mask, image, labels))
            _check_alike(examples[-1], examples[0])
        except InputError as error:
            if any(_is_path(s) and str(error).startswith(str(Path(str(s)))) for s in (mask, image)):
                raise
            raise InputError(f"{origin}: {error}") from error
    for label in labels or ():
        if not any((example.mask.array == label).any() for example in examples):
            raise InputError(f"No mask has the label {label}. Drop it from the labels.")
    return examples


def pair_sources(masks: Sources, images: Sources | None) -> list[tuple[Source, Source | None]]:
    """Return each mask with its image as `load_examples` pairs them, without reading either."""
    mask_list = _as_list(masks)
    if not mask_list:
        raise InputError("No masks were given. Give a folder of outlined examples.")
    if images is None:
        return [(mask, None) for entry in mask_list for mask in _expanded(entry)]
    image_list = _as_list(images)
    everything = mask_list + image_list
    if all(map(_is_path, everything)) and not all(Path(str(s)).is_file() for s in everything):
        mask_paths, image_paths = list(map(str, mask_list)), list(map(str, image_list))
        if len(mask_paths) != len(image_paths):
            return _pair_by_name(mask_paths, image_paths)
        folders = zip(mask_paths, image_paths, strict=True)
        return [pair for one, other in folders for pair in _pair_by_name([one], [other])]
    if len(mask_list) != len(image_list):
        raise InputError(
            f"There are {len(mask_list)} masks and {len(image_list)} images. Give one image for "
            "each mask, in the same order."
        )
    return list(zip(mask_list, image_list, strict=True))


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _as_list(sources: Sources) -> list[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Image) else list(sources)


def _expanded(source: Source) -> Sequence[Source]:
    return list_files(source) if isinstance(source, str | os.PathLike) else [source]


def _pair_by_name(masks: list[str], images: list[str]) -> list[tuple[Source, Source | None]]:
    mask_files, image_files = by_case(list_files(masks)), by_case(list_files(images))
    unpaired = [path for name, path in mask_files.items() if name not in image_files]
    if unpaired:
        raise InputError(
            f"{unpaired[0]} has no image of the same name in {', '.join(images)} "
            f"({len(unpaired)} of {len(mask_files)} masks have none). Name each mask as its image."
        )
    return [(path, image_files[name]) for name, path in mask_files.items()]


def _load(
    name: str, mask_source: Source, image_source: Source | None, labels: Sequence[int] | None
) -> Example:
    image = None
    if image_source is None:
        mask = as_mask(mask_source)
    elif is_bare(image_source):
        mask = as_mask(mask_source)
        image = as_image(placed_like(image_source, mask))
    else:
        image = as_image(image_source)
        mask = as_mask(placed_like(mask_source, image))
    if image is not None:
        if image.unit == "px" != mask.unit and image.shape == mask.shape:
            image = mask.with_array(image.array)
        mask = on_grid_of(mask, image)
    if not mask.array.any():
        raise InputError("The mask is empty. Outline the object, or leave this example out.")
    if labels is not None:
        kept = np.isin(mask.array, labels)
        if not kept.any():
            raise InputError(
                f"The mask has none of the labels {list(labels)}, only "
                f"{np.unique(mask.array[mask.array > 0])[:10].tolist()}. Change the labels, or "
                "leave this example out."
            )
        mask = mask.with_array(mask.array * kept)
    return Example(name, mask, image)


def _check_alike(example: Example, first: Example) -> None:
    if example.mask.ndim != first.mask.ndim:
        raise InputError(
            f"The mask is {example.mask.ndim}D, and that of example '{first.name}' is "
            f"{first.mask.ndim}D. Learn one model for each."
        )
