"""Training the network, which is kept from some examples until it has been tested."""

import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from shapeprior.appearance.network import Level, Network, plan_levels
from shapeprior.appearance.probe import Probe
from shapeprior.appearance.wiring import total_stride
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.parallel import Progress, ordered_map, worker_count
from shapeprior.model.advised import AdvisedDrills
from shapeprior.model.drills import Drills, batches
from shapeprior.model.hinted import HintedDrills
from shapeprior.model.lessons import Lesson
from shapeprior.model.looks import Looks
from shapeprior.model.symmetry import mirror_axes

_STEPS = {2: 1800, 3: 800}
_BATCH = {2: 4, 3: 2}
_PATCH_SAMPLES = {2: 17_000, 3: 80_000}
_TESTED_AFTER = 0.7  # share of the steps
_STEPS_A_BACKBONE_PASS = 5
_COPIES = 2  # fixed, so that the model does not depend on the machine's cores
_ROUND = 10  # steps between mergers of the copies


def train_network(
    looks: Looks,
    lessons: Sequence[Lesson],
    held_out: Array,
    steps: int | None,
    backbone: str | None,
    jobs: int | None,
    progress: Progress,
) -> tuple[Looks, Looks]:
    """Return `looks` with the finished network, and with a network and a probe that have not seen
    the lessons `held_out`."""
    frame = looks.frame.grid
    levels, mirrors = plan_levels(frame), mirror_axes(lessons, looks.frame)
    patch, steps = _patch_shape(frame, levels), steps or _STEPS[frame.ndim]
    probe = None
    drills: Drills | HintedDrills | AdvisedDrills
    if looks.fusion is not None:
        drills = AdvisedDrills(looks.fusion, lessons, patch, mirrors, jobs, progress)
    elif backbone is None:
        drills = Drills(lessons, patch, mirrors)
    else:
        stock = min(steps // _STEPS_A_BACKBONE_PASS, 1000)
        drills = HintedDrills(backbone, lessons, held_out, patch, mirrors, stock, jobs, progress)
        looks, probe = replace(looks, probe=Probe.mean(drills.probes)), drills.probes[0]
    finished, earlier = _train(drills, levels, lessons, held_out, steps, jobs, progress)
    return replace(looks, networks=(finished,)), replace(looks, networks=(earlier,), probe=probe)


def _train(
    drills: Drills | HintedDrills | AdvisedDrills,
    levels: tuple[Level, ...],
    lessons: Sequence[Lesson],
    held_out: Array,
    steps: int,
    jobs: int | None,
    progress: Progress,
) -> tuple[Network, Network]:
    """Return the network at the end, and just before it first sees the lessons `held_out`.

    Copies learn side by side from drills of their own, and merge after every round. So few steps
    leave a network far from its best, and a merged one gains much more than an ensemble would.
    """
    from shapeprior.appearance.training import Trainer

    label_count, size = lessons[0].detail.labels.shape[-1], _BATCH[lessons[0].frame.ndim]
    copies = [Trainer(levels, label_count, np.random.default_rng(0)) for _ in range(_COPIES)]
    rngs = np.random.default_rng(0).spawn(_COPIES)
    everyone, tested = np.arange(len(lessons)), math.ceil(_TESTED_AFTER * steps)
    stages = (0, tested, np.setdiff1d(everyone, held_out)), (tested, steps, everyone)

    def practise(numbers: range, pair: tuple[Trainer, Iterator[tuple[Array, Array]]]) -> None:
        trainer, supply = pair
        for step in numbers:
            trainer.step(*next(supply), rate=min((step + 1) / 20, 1 - step / steps))

    snapshots = []
    with ThreadPoolExecutor(min(worker_count(jobs), _COPIES)) as threads:
        for first, stop, among in stages:
            supplies = [batches(partial(drills.draw, among, rng), size, rng) for rng in rngs]
            for start, end in itertools.pairwise([*range(first, stop, _ROUND), stop]):
                pairs = zip(copies, supplies, strict=True)
                list(ordered_map(partial(practise, range(start, end)), pairs, jobs, threads))
                Trainer.merge(copies)
                progress("Training the network", end, steps)
                if tested - steps // 12 <= end <= tested:
                    snapshots.append(copies[0].network())
    # The mean of the latest weights is nearly as calm as they will be once the rate has died down.
    return copies[0].network(), Network.mean(snapshots)


def _patch_shape(frame: Grid, levels: tuple[Level, ...]) -> tuple[int, ...]:
    """Round the frame to whole strides, and shorten its longest sides to fit the budget."""
    multiple = total_stride(levels)
    counts = np.maximum(np.round(frame.shape / multiple), 2)
    while np.prod(counts * multiple) > _PATCH_SAMPLES[frame.ndim] and counts.max() > 2:
        counts[((counts > 2) * counts * multiple * frame.spacing).argmax()] -= 1
    return tuple(int(n) for n in counts * multiple)
