"""The `demo` command's call."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shapeprior.cohort.ledger import output_folder
from shapeprior.cohort.synthetic import draw_cases
from shapeprior.files.listing import PathLike
from shapeprior.files.writing import write_image
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.overlay import overlay, side_by_side
from shapeprior.grid.parallel import Progress, no_progress, ordered_map
from shapeprior.model.learning import learn
from shapeprior.shape.metrics import dice

_PICTURES = ("examples", "truth", "without-prior", "with-prior", "comparison")


@dataclass(frozen=True)
class Demo:
    """The mean Dice with and without the shape prior, and the pictures saved."""

    dice_with_prior: float
    dice_without_prior: float
    pictures: tuple[Path, ...]


def demo(
    output: PathLike = "demo-output",
    *,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Demo:
    """Learn a family of drawn shapes, then outline new ones that are noisy and half hidden.

    `comparison.png` in `output` has three rows: the truth, the outlines without the prior, and
    the outlines with it. Each row and some of the examples are also saved alone.
    """
    files = [f"{name}.png" for name in _PICTURES]
    with output_folder(output, "demo", files, overwrite=overwrite) as folder:
        with_prior, without, pictures = _compare(jobs, progress)
        for file, picture in zip(files, pictures, strict=True):
            write_image(folder / file, Image(picture))
    return Demo(with_prior, without, tuple(Path(output) / file for file in files))


def _compare(jobs: int | None, progress: Progress) -> tuple[float, float, list[Array]]:
    example_masks, example_images = draw_cases(np.linspace(0, 1, 12), seed=0)
    model = learn(example_masks, example_images, network=False, jobs=jobs, progress=progress)
    truths, images = draw_cases(np.linspace(0.1, 0.9, 4), seed=1, hide=True)

    def segment_all(stage: str, weight: float) -> list[Array]:
        masks = []
        for result in ordered_map(lambda i: model.segment(i, prior_weight=weight), images, jobs):
            masks.append(result.mask)
            progress(stage, len(masks), len(images))
        return masks

    def mean_dice(masks: list[Array]) -> float:
        return float(np.mean([dice(*pair) for pair in zip(masks, truths, strict=True)]))

    without = segment_all("Segmenting without the prior", 0.0)
    with_prior = segment_all("Segmenting with the prior", 1.0)
    rows = [_row(images, masks) for masks in (truths, without, with_prior)]
    stacked = side_by_side([row.swapaxes(0, 1) for row in rows]).swapaxes(0, 1)
    pictures = [_row(example_images[1::3], example_masks[1::3]), *rows, stacked]
    return mean_dice(with_prior), mean_dice(without), pictures


def _row(images: list[Array], masks: list[Array]) -> Array:
    pairs = zip(images, masks, strict=True)
    return side_by_side([overlay(Image(image), mask, size=256) for image, mask in pairs])
