"""Training the networks, each of which is kept from some examples until it has been tested."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shapeprior.appearance.network import Level, Network, plan_levels
from shapeprior.appearance.wiring import total_stride
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.parallel import Progress, ordered_map
from shapeprior.model.advised import AdvisedDrills
from shapeprior.model.drills import Drills, batches
from shapeprior.model.hinted import HintedDrills
from shapeprior.model.lessons import Lesson
from shapeprior.model.looks import Looks
from shapeprior.model.symmetry import mirror_axes

_STEPS = {2: 1600, 3: 800}
_BATCH = {2: 4, 3: 2}
_PATCH_SAMPLES = {2: 17_000, 3: 80_000}
_TESTED_AFTER = 0.75  # share of the steps
_STEPS_A_BACKBONE_PASS = 4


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

    Return `looks` with the finished networks, and for each fold with its own network as it was
    before it saw that fold.
    """
    from shapeprior.appearance.training import Trainer

    frame = looks.frame.grid
    steps = steps or _STEPS[frame.ndim]
    levels, mirrors = plan_levels(frame), mirror_axes(lessons, looks.frame)
    patch, everyone = _patch_shape(frame, levels), np.arange(len(lessons))
    untested = [looks.without(fold) for fold in folds]
    drills: Drills | HintedDrills | AdvisedDrills
    if looks.reader is not None and looks.reader.fusion is not None:
        drills = AdvisedDrills(looks.reader.fusion, lessons, patch, mirrors, jobs, progress)
    elif backbone is None:
        drills = Drills(lessons, patch, mirrors)
    else:
        stock = min(steps // _STEPS_A_BACKBONE_PASS, 1000)
        drills = HintedDrills(backbone, lessons, patch, mirrors, stock, jobs, progress)
        untested = [replace(looks, probe=drills.probe(without=fold)) for fold in folds]
        looks = replace(looks, probe=drills.probe())
    done = itertools.count(1)

    def train(number: int) -> tuple[Network, Network]:
        rng = np.random.default_rng(number)
        trainer = Trainer(levels, lessons[0].detail.labels.shape[-1], rng)

        def stream(among: Array) -> Iterator[tuple[Array, Array]]:
            return batches(lambda: drills.draw(among, rng), _BATCH[frame.ndim], rng)

        supply = stream(np.setdiff1d(everyone, folds[number]))
        for step in range(steps):
            trainer.step(*next(supply), rate=min((step + 1) / 20, 1 - step / steps))
            if step == int(_TESTED_AFTER * steps):
                earlier, supply = trainer.network(), stream(everyone)
            progress("Training the networks", next(done), steps * len(folds))
        return trainer.network(), earlier

    finished, earlier = zip(*ordered_map(train, range(len(folds)), jobs), strict=True)
    return replace(looks, networks=finished), [
        replace(own, networks=(network,)) for own, network in zip(untested, earlier, strict=True)
    ]


def _patch_shape(frame: Grid, levels: tuple[Level, ...]) -> tuple[int, ...]:
    """Round the frame to whole strides, and shorten its longest sides to fit the budget."""
    multiple = total_stride(levels)
    counts = np.maximum(np.round(frame.shape / multiple), 2)
    while np.prod(counts * multiple) > _PATCH_SAMPLES[frame.ndim] and counts.max() > 2:
        counts[((counts > 2) * counts * multiple * frame.spacing).argmax()] -= 1
    return tuple(int(n) for n in counts * multiple)
