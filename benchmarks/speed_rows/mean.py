"""The mean of the first 10 training scans of `hippocampus`.

Accuracy is the Dice of every pair of the scans' labels, carried onto the mean. ANTs keeps no
warps from `build_template`, so each scan is registered to its template once more, untimed. It
gets intensities scaled to 0 to 1 and the centres joined, and no affine stage: with its default one
the labels of these small scans agree far less. It may live in another environment, whose Python is
named in ANTS_PYTHON: this file runs there as a script.
"""

import itertools
import json
import sys
import time
from pathlib import Path

import numpy as np

SCANS = 10
SYN_ONLY = {"type_of_transform": "SyNOnly", "initial_transform": "Identity"}


def comparisons(setup):
    import shapeprior as sp
    from speed_rows import Comparison, Timing, best_time, run_script

    if not setup.has("hippocampus"):
        return
    paths = setup.files("hippocampus", "train")[:SCANS]

    def ours():
        images, masks = list(map(sp.read_image, paths)), map(sp.read_mask, map(mask_of, paths))
        seconds, mean = best_time(lambda: sp.mean_image(images, jobs=1), 2)
        carried = [mean.deformation(i).warp_labels(mask).array for i, mask in enumerate(masks)]
        return Timing(seconds, agreement(carried))

    peers = {"ANTs": lambda: Timing(*run_script(__file__, "ants", *paths))}
    yield Comparison("The mean of 10 hippocampus scans", ours, peers)


def mask_of(image):
    return image.parents[1] / "masks" / image.name


def build_template(paths):
    import ants

    def read(path):
        return ants.image_read(str(path)).numpy()

    def centred(values):
        origin = [-(n - 1) / 2 for n in values.shape]
        return ants.from_numpy(values.astype(np.float32), origin=origin)

    ants.config.set_ants_deterministic(True, 1)
    scans = [centred(np.clip(scan / np.percentile(scan, 99), 0, 1)) for scan in map(read, paths)]
    begun = time.process_time()
    template = ants.build_template(image_list=scans, **SYN_ONLY)
    seconds, carried = time.process_time() - begun, []
    for scan, mask in zip(scans, map(read, map(mask_of, paths)), strict=True):
        warps = ants.registration(template, scan, **SYN_ONLY)["fwdtransforms"]
        labels = ants.apply_transforms(template, centred(mask), warps, "genericLabel")
        carried.append(labels.numpy())
    return seconds, agreement(carried)


def agreement(masks):
    scores = [
        2 * ((a == label) & (b == label)).sum() / ((a == label).sum() + (b == label).sum())
        for a, b in itertools.combinations(masks, 2)
        for label in (1, 2)
    ]
    return f"Dice {np.mean(scores):.3f}"


if __name__ == "__main__":
    print(json.dumps(build_template([Path(path) for path in sys.argv[1:]])))
