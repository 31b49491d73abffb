"""Chan-Vese on a noisy 512 x 512 picture of five discs, from one box, until it has their mask.

Ours runs until it stops by itself, reading the image and choosing its smoothing included. The peer
is stopped at the first number of steps, of a series that grows by a half, that reaches a Dice of
0.99. Its level set starts at ±0.1, and its time step is ten times its default.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shapeprior.levelset.contours import evolve
from shapeprior.shape.metrics import dice
from speed_rows import Comparison, Setup, Timing, best_time

SIDE, NOISE, GOOD = 512, 0.25, 0.99
DISCS = [(250, 240, 90), (100, 110, 45), (400, 120, 60), (130, 400, 55), (390, 400, 35)]
BOX = (slice(128, 384), slice(128, 384))


def comparisons(setup: Setup) -> Iterator[Comparison]:
    rows, columns = np.indices((SIDE, SIDE))
    truth = np.any([np.hypot(rows - y, columns - x) < r for y, x, r in DISCS], axis=0)
    image = (truth + np.random.default_rng(0).normal(0, NOISE, truth.shape)).astype(np.float32)

    def ours() -> Timing:
        seconds, result = best_time(lambda: evolve(image, term="chan-vese", box=BOX))
        return Timing(seconds, f"Dice {dice(result.mask, truth):.3f} in {result.steps} steps")

    def scikit_image() -> Timing:
        from skimage.segmentation import chan_vese

        start = np.full(truth.shape, -0.1, np.float32)
        start[BOX] = 0.1
        for steps in np.geomspace(8, 692, 12).astype(int):
            run = partial(
                chan_vese, image, 0.05, tol=0, dt=5, max_num_iter=steps, init_level_set=start
            )
            seconds, mask = best_time(run, 1)
            if dice(mask, truth) >= GOOD:
                break
        return Timing(seconds, f"Dice {dice(mask, truth):.3f} in {steps} steps")

    yield Comparison("Chan–Vese to the same mask, 512×512", ours, {"scikit-image": scikit_image})
