"""The whole `segment` command with the default model, against multi-atlas fusion.

Ours is one process on up to 15 test cases, with start-up and report, divided by the cases. The peer
registers every example with greedy, affine and then deformable, and votes by local similarity. It
runs on the first --peer-cases only. For `ventricles` it is spared all but the part of the scan
where the examples have labels.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import ndimage

from shapeprior.files.reading import read_image, read_mask
from shapeprior.grid.geometry import Array
from speed_rows import Comparison, Setup, Timing, best_time, mean_dice, run_command
from speed_rows.registration import centred, greedy_transform

CASES, MARGIN = 15, 10
SCHEDULES = {
    "hippocampus": ("40x0", "40x20"),
    "ventricles": ("40x0x0", "50x30x5"),
    "abdomen": ("50x0x0", "80x40x0"),
}


def comparisons(setup: Setup) -> Iterator[Comparison]:
    for task in SCHEDULES:
        if setup.has(task) and task in (setup.tasks or SCHEDULES):
            peers = {"Fusion by greedy": partial(fusion, setup, task)}
            yield Comparison(f"`segment`, `{task}`, a case", partial(ours, setup, task), peers)


def ours(setup: Setup, task: str) -> Timing:
    model, out, few = setup.model(task), setup.folder(), setup.peer_cases
    images, truths = (setup.files(task, "test", kind)[:CASES] for kind in ("images", "masks"))
    run_command("segment", model, images[0], "-o", setup.folder(), "--jobs=1")  # fills the caches
    usage = run_command("segment", model, *images, "-o", out, "--jobs=1")
    found = [out / path.name for path in images]
    every, first = mean_dice(found, truths), mean_dice(found[:few], truths[:few])
    return Timing(
        usage.cpu / len(images), f"Dice {first:.3f} on {few}, {every:.3f} on {len(found)}"
    )


def fusion(setup: Setup, task: str) -> Timing:
    import SimpleITK as sitk

    images = [read_image(path) for path in setup.files(task, "train")]
    masks = [read_mask(path).array for path in setup.files(task, "train", "masks")]
    atlases = [(centred(i, i.array), centred(i, m)) for i, m in zip(images, masks, strict=True)]
    labels = np.unique(masks[0])
    places = np.concatenate([np.argwhere(mask) - np.array(mask.shape) // 2 for mask in masks])
    reach = np.array([places.min(axis=0) - MARGIN, places.max(axis=0) + MARGIN + 1])

    def segment(path: str) -> Array:
        image = read_image(path)
        box = tuple(map(slice, *(reach + np.array(image.shape) // 2).tolist(), strict=True))
        box = box if task == "ventricles" else (slice(None),) * 3
        fixed, target, votes = centred(image, image.array)[box], contrast(image.array[box]), 0
        for atlas, mask in atlases:
            warp = greedy_transform(fixed, atlas, *SCHEDULES[task])
            moved, voted = (
                sitk.GetArrayFromImage(sitk.Resample(source, fixed, warp, how)).T
                for source, how in ((atlas, sitk.sitkLinear), (mask, sitk.sitkNearestNeighbor))
            )
            weight = (ndimage.uniform_filter((contrast(moved) - target) ** 2, 5) + 0.02) ** -2
            votes += np.array([weight * (voted == label) for label in labels])
        found = np.zeros(image.shape, labels.dtype)
        found[box] = labels[np.argmax(votes, axis=0)]
        return found

    cases, truths = (setup.files(task, "test", k)[: setup.peer_cases] for k in ("images", "masks"))
    seconds, found = best_time(lambda: [segment(path) for path in cases], 1)
    return Timing(seconds / len(cases), f"Dice {mean_dice(found, truths):.3f} on {len(cases)}")


def contrast(values: Array) -> Array:
    """Return each sample's distance from its neighbours' mean, in their standard deviations."""
    values = values.astype(np.float32)
    detail = values - ndimage.uniform_filter(values, 7)
    variance = np.maximum(ndimage.uniform_filter(detail**2, 7), 0)
    return detail / np.sqrt(variance + 0.05 * detail.var())
