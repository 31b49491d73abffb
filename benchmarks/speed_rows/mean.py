"""The mean of the first 10 training scans of `hippocampus`.

Accuracy is the Dice of every pair of the scans' labels, carried onto the mean. ANTs keeps no
warps from `build_template`, so each scan is registered to its template once more, untimed. It
gets intensities scaled to 0 to 1 and the centres joined, and no affine stage: with its default one
the labels of these small scans agree far less.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from shapeprior.atlas.means import mean_image
from shapeprior.files.reading import read_image, read_mask
from shapeprior.grid.geometry import Array
from speed_rows import Comparison, Setup, Timing, best_time

SCANS = 10
SYN_ONLY = {"type_of_transform": "SyNOnly", "initial_transform": "Identity"}


def comparisons(setup: Setup) -> Iterator[Comparison]:
    if not setup.has("hippocampus"):
        return
    paths = setup.files("hippocampus", "train")[:SCANS]
    images = [read_image(path) for path in paths]
    masks = [read_mask(path.parents[1] / "masks" / path.name) for path in paths]

    def ours() -> Timing:
        seconds, mean = best_time(lambda: mean_image(images, jobs=1), 2)
        carried = [mean.deformation(i).warp_labels(mask).array for i, mask in enumerate(masks)]
        return Timing(seconds, agreement(carried))

    def build_template() -> Timing:
        import ants

        def centred(values: Array) -> ants.ANTsImage:
            origin = [-(n - 1) / 2 for n in values.shape]
            return ants.from_numpy(values.astype(np.float32), origin=origin)

        ants.config.set_ants_deterministic(True, 1)
        scans = [centred(np.clip(i.array / np.percentile(i.array, 99), 0, 1)) for i in images]
        seconds, template = best_time(lambda: ants.build_template(image_list=scans, **SYN_ONLY), 1)
        carried = []
        for scan, mask in zip(scans, masks, strict=True):
            warps = ants.registration(template, scan, **SYN_ONLY)["fwdtransforms"]
            labels = ants.apply_transforms(template, centred(mask.array), warps, "genericLabel")
            carried.append(labels.numpy())
        return Timing(seconds, agreement(carried))

    yield Comparison("The mean of 10 hippocampus scans", ours, {"ANTs": build_template})


def agreement(masks: list[Array]) -> str:
    scores = [
        2 * ((a == label) & (b == label)).sum() / ((a == label).sum() + (b == label).sum())
        for a, b in itertools.combinations(masks, 2)
        for label in (1, 2)
    ]
    return f"Dice {np.mean(scores):.3f}"
