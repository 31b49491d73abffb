"""Training the networks, each of which is kept from some examples until it has been tested."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shapeprior.appearance.network import Level, Network, plan_levels
from shapeprior.appearance.probe import Probe
from shapeprior.appearance.wiring import total_stride
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.parallel import Progress, ordered_map
from shapeprior.model.advised import AdvisedDrills
from shapeprior.model.drills import Drills, batches
from shapeprior.model.hinted import HintedDrills
from shapeprior.model.lessons import Lesson
from shapeprior.model.looks import Looks
from shapeprior.model.symmetry import mirror_axes

_STEPS = {2: 1800, 3: 800}
_BATCH = {2: 4, 3: 2}
_PATCH_SAMPLES = {2: 17_000, 3: 80_000}
_TESTED_AFTER = 0.75  # share of the steps
_STEPS_A_BACKBONE_PASS = 5


def train_networks(
    looks: Looks,
    lessons: Sequence[Lesson],
    folds: Sequence[Array],
    steps: int | None,
    backbone: str | None,
    jobs: int | None,
    progress: Progress,
) -> tuple[Looks, list[Looks]]:
    """Train one network for each fold of held-out lessons, each on a thread of its own.

    Return `looks` with the finished networks, and for each fold with a network and a probe
    that have not seen that fold.
    """
    from shapeprior.appearance.training import Trainer

    frame = looks.frame.grid
    steps = steps or _STEPS[frame.ndim]
    levels, mirrors = plan_levels(frame), mirror_axes(lessons, looks.frame)
    patch, everyone = _patch_shape(frame, levels), np.arange(len(lessons))
    probes: Sequence[Probe | None] = [None] * len(folds)
    drills: Drills | HintedDrills | AdvisedDrills
    if looks.fusion is not None:
        drills = AdvisedDrills(looks.fusion, lessons, patch, mirrors, jobs, progress)
    elif backbone is None:
        drills = Drills(lessons, patch, mirrors)
    else:
        stock = min(steps // _STEPS_A_BACKBONE_PASS, 1000)
        drills = HintedDrills(backbone, lessons, folds, patch, mirrors, stock, jobs, progress)
        looks, probes = replace(looks, probe=Probe.mean(drills.probes)), drills.probes[: len(folds)]
    done, tested = itertools.count(1), int(_TESTED_AFTER * steps)
    # The mean of the latest weights is nearly as calm as they will be once the rate has died down.
    snapshots = range(tested, tested - steps // 12 - 1, -max(steps // 100, 1))

    def train(number: int) -> tuple[Network, Network]:
        rng = np.random.default_rng(number)
        trainer = Trainer(levels, lessons[0].detail.labels.shape[-1], rng)

        def stream(among: Array) -> Iterator[tuple[Array, Array]]:
            return batches(lambda: drills.draw(among, rng), _BATCH[frame.ndim], rng)

        supply, taken = stream(np.setdiff1d(everyone, folds[number])), []
        for step in range(steps):
            trainer.step(*next(supply), rate=min((step + 1) / 20, 1 - step / steps))
            if step in snapshots:
                taken.append(trainer.network())
            if step == tested:
                supply = stream(everyone)
            progress("Training the networks", next(done), steps * len(folds))
        return trainer.network(), Network.mean(taken)

    finished, earlier = zip(*ordered_map(train, range(len(folds)), jobs), strict=True)
    return replace(looks, networks=finished), [
        replace(looks, networks=(network,), probe=probe)
        for network, probe in zip(earlier, probes, strict=True)
    ]


def _patch_shape(frame: Grid, levels: tuple[Level, ...]) -> tuple[int, ...]:
    """Round the frame to whole strides, and shorten its longest sides to fit the budget."""
    multiple = total_stride(levels)
    counts = np.maximum(np.round(frame.shape / multiple), 2)
    while np.prod(counts * multiple) > _PATCH_SAMPLES[frame.ndim] and counts.max() > 2:
        counts[((counts > 2) * counts * multiple * frame.spacing).argmax()] -= 1
    return tuple(int(n) for n in counts * multiple)
