"""Outlined examples: masks, each with its image if there is one."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shapeprior.files.conventions import labels_in, reconcile
from shapeprior.files.listing import PathLike, entry_of, find_cases
from shapeprior.files.matching import match_cases, pair_by_name
from shapeprior.files.options import DEFAULTS, ReadOptions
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
    """Read and check the examples, and give their labels one convention.

    Parameters
    ----------
    masks, images
        A folder, a list of folders, or a list of paths, arrays or `Image`s. Folders are paired
        by case name, and images without a mask are left out. Other lists are paired in order.
    labels
        The label values to keep; the others become background. All are kept by default.
    recursive
        Whether to look in subfolders too.
    options
        The choices that settle ambiguous files.
    """
    if labels is not None and (len(labels) == 0 or min(labels) < 1):
        raise InputError(f"The labels {list(labels)} are not usable. Give values above 0.")
    options = options or DEFAULTS
    pairs = pair_sources(masks, images, recursive=recursive, options=options)
    origins = [str(m) if _is_path(m) else f"Example {n}" for n, (m, _) in enumerate(pairs, 1)]
    examples: list[Example] = []
    for number, (origin, (mask, image)) in enumerate(zip(origins, pairs, strict=True), 1):
        named = [source for source in (mask, image) if isinstance(source, str | os.PathLike)]
        name = entry_of(named[0]).name if _is_path(mask) else str(number)
        try:
            examples.append(_load(name, mask, image, options))
            _check_alike(examples[-1], examples[0])
        except InputError as error:
            if any(str(error).startswith(str(Path(source))) for source in named):
                raise
            raise InputError(f"{origin}: {error}") from error
    agreed = reconcile([example.mask for example in examples], origins, labels)
    examples = [
        replace(example, mask=_kept(mask, labels, origin))
        for example, mask, origin in zip(examples, agreed, origins, strict=True)
    ]
    for label in labels or ():
        if not any((example.mask.array == label).any() for example in examples):
            raise InputError(f"No mask has the label {label}. Drop it from the labels.")
    return examples


def pair_sources(
    masks: Sources,
    images: Sources | None,
    *,
    recursive: bool = False,
    options: ReadOptions | None = None,
) -> list[tuple[Source, Source | None]]:
    """Return each mask with its image as `load_examples` pairs them, without reading either."""
    options, mask_list = options or DEFAULTS, _as_list(masks)
    if not mask_list:
        raise InputError("No masks were given. Give a folder of outlined examples.")

    def cases(source: Source, as_masks: bool) -> Sequence[Source]:
        if isinstance(source, str | os.PathLike):
            return find_cases(source, recursive, options, as_masks)
        return [source]

    if images is None:
        return [(mask, None) for source in mask_list for mask in cases(source, True)]
    image_list = _as_list(images)
    mask_paths, image_paths = _paths(mask_list), _paths(image_list)
    if len(mask_paths) == len(mask_list) and len(image_paths) == len(image_list):
        collections = any(
            _holds_cases(path, recursive, options, paths is mask_paths)
            for paths in (mask_paths, image_paths)
            for path in paths
        )
        if len(mask_paths) != len(image_paths) and collections:
            return [*pair_by_name(mask_paths, image_paths, recursive, options)]
        if collections:
            folders = zip(mask_paths, image_paths, strict=True)
            return [pair for both in folders for pair in pair_by_name(*both, recursive, options)]
        _check_order(mask_paths, image_paths)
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


def _paths(sources: Sequence[Source]) -> list[PathLike]:
    return [source for source in sources if isinstance(source, str | os.PathLike)]


def _holds_cases(path: PathLike, recursive: bool, options: ReadOptions, masks: bool) -> bool:
    """Say whether `path` is a folder of cases or a COCO file, rather than one case."""
    found = find_cases(path, recursive, options, masks)
    return len(found) > 1 or found[0].path != Path(path)


def _check_order(masks: Sequence[PathLike], images: Sequence[PathLike]) -> None:
    """Refuse two lists whose names pair up in another order, as two sorted globs may."""
    ours, theirs = list(map(entry_of, masks)), list(map(entry_of, images))
    found = match_cases(ours, theirs)
    if not (found.only_first or found.only_second):
        for (mask, named), image in zip(found.pairs, theirs, strict=True):
            if named != image:
                raise InputError(
                    f"{mask} is listed with {image}, and named as {named}. Give both lists in "
                    "the same order."
                )


def _load(
    name: str, mask_source: Source, image_source: Source | None, options: ReadOptions
) -> Example:
    image = None
    if image_source is None:
        mask = as_mask(mask_source, options)
    else:
        if is_bare(image_source):
            mask = as_mask(mask_source, options)
            image = as_image(placed_like(image_source, mask), options)
        else:
            image = as_image(image_source, options)
            mask = as_mask(placed_like(mask_source, image), replace(options, spacing=None))
        if image.header is None and image.unit == "px" != mask.unit and image.shape == mask.shape:
            image = mask.with_array(image.array)
        if not (is_bare(mask_source) and mask.shape == image.shape):
            mask = on_grid_of(mask, image, options)
    if not mask.array.any():
        raise InputError("The mask is empty. Outline the object, or leave this example out.")
    return Example(name, mask, image)


def _kept(mask: Image, labels: Sequence[int] | None, origin: str) -> Image:
    if labels is None:
        if mask.header is not None and mask.array.all():
            raise InputError(
                f"{origin}: The mask has no background of 0, only {sorted(labels_in(mask))[:10]}. "
                "Choose the object's values with --labels or --mask-threshold."
            )
        return mask
    kept = np.isin(mask.array, labels)
    if not kept.any():
        raise InputError(
            f"{origin}: The mask has none of the labels {list(labels)}, only "
            f"{sorted(labels_in(mask))[:10]}. Change the labels, or leave this example out."
        )
    return mask.with_array(mask.array * kept)


def _check_alike(example: Example, first: Example) -> None:
    if example.mask.ndim != first.mask.ndim:
        raise InputError(
            f"The mask is {example.mask.ndim}D, and that of example '{first.name}' is "
            f"{first.mask.ndim}D. Learn one model for each."
        )
    if example.mask.unit != first.mask.unit:
        raise InputError(
            f"Its sizes are in {example.mask.unit}, and those of example '{first.name}' in "
            f"{first.mask.unit}. Give the missing pixel sizes with --spacing."
        )
