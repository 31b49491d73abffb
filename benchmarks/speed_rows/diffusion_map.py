"""Diffusion maps with 10 coordinates: of 204 distance maps at 160 x 120, and of a swiss roll.

Each peer runs with the fastest settings that unroll the roll. A peer that needs an environment
of its own is run there: name that Python in PYDIFFMAP_PYTHON or DATAFOLD_PYTHON. This file then
runs as a script, and needs only the peer.
"""

import json
import sys
import time
from functools import cache, partial

import numpy as np
from scipy import ndimage, spatial, stats
from sklearn.datasets import make_swiss_roll

WORKS = (
    "Diffusion map of 204 distance maps, 160×120: fit",
    "Diffusion map of 204 distance maps, 160×120: embed one more",
    "Diffusion map of a 5,000-point swiss roll",
)


def comparisons(setup):
    from speed_rows import Comparison, Timing, run_script

    timings = cache(lambda library: run_script(__file__, library, library))

    def timing(library, number):
        return Timing(*timings(library)[number])

    for number, work in enumerate(WORKS):
        peers = {peer: partial(timing, peer, number) for peer in ("pydiffmap", "datafold")}
        yield Comparison(work, partial(timing, "shapeprior", number), peers)


def estimators(library, width):
    """Return the estimators for the maps and for the roll, and the first useful column."""
    if library == "pydiffmap":
        from pydiffmap.diffusion_map import DiffusionMap

        make = partial(DiffusionMap.from_sklearn, n_evecs=10, alpha=1.0)
        return make(k=64, epsilon=width**2 / 2), make(k=32, epsilon=0.7**2 / 2), 0
    if library == "datafold":
        from datafold.dynfold import DiffusionMaps
        from datafold.pcfold import GaussianKernel

        kernels = GaussianKernel(width**2), GaussianKernel(0.7**2, distance={"cut_off": 2.1})
        return *(DiffusionMaps(kernel, n_eigenpairs=11) for kernel in kernels), 1
    from shapeprior.manifold.estimator import DiffusionMap

    return DiffusionMap(10), DiffusionMap(10), 0


def measure(library):
    def best(run, repeats):
        times = []
        for _ in range(repeats):
            begun = time.process_time()
            outcome = run()
            times.append(time.process_time() - begun)
        return min(times), outcome

    rows, columns = np.ogrid[-60:60, -80:80]
    sizes = np.random.default_rng(0).uniform([20, 25], [40, 75], (205, 2))
    masks = [(rows / height) ** 4 + (columns / length) ** 4 < 1 for height, length in sizes]
    edt = ndimage.distance_transform_edt
    maps = np.array([(edt(~mask) - edt(mask)).ravel() for mask in masks])
    roll, along = make_swiss_roll(5000, random_state=0)
    width = np.median(spatial.distance.pdist(maps[::4]))
    for_maps, for_roll, first = estimators(library, width)

    fitting, embedded = best(lambda: for_maps.fit_transform(maps[:-1]), 5)
    embedding, _ = best(lambda: for_maps.transform(maps[-1:]), 30)
    again = np.ravel(for_maps.transform(maps[:1]))
    error = np.linalg.norm(again - embedded[0]) / np.linalg.norm(embedded[0])
    rolling, unrolled = best(lambda: for_roll.fit_transform(roll), 3)
    order = abs(stats.spearmanr(unrolled[:, first], along)[0])
    check = f"a sample re-embeds within {error:.0e}"
    return [(fitting, check), (embedding, check), (rolling, f"rank correlation {order:.3f}")]


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
