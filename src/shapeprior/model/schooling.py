"""Training the networks, each of which is kept from some examples until it has been tested."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.appearance.network import Level, Network, plan_levels
from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import Progress, ordered_map
from shapeprior.model.drills import Drills
from shapeprior.model.framing import Frame
from shapeprior.model.lessons import Lesson
from shapeprior.model.symmetry import mirror_axes

DEFAULT_STEPS = 1200
_BATCH = {2: int(os.environ.get("B", 4)), 3: 2}
_PATCH_SAMPLES = {2: int(os.environ.get("PS", 17_000)), 3: 80_000}
_TESTED_AFTER = 0.75  # share of the steps


@dataclass(frozen=True, eq=False)
class Pupil:
    """A finished `network`, and an `earlier` state that never saw the lessons `held_out`."""

    network: Network
    earlier: Network
    held_out: Array


def train_networks(
    lessons: Sequence[Lesson],
    frame: Frame,
    folds: Sequence[Array],
    steps: int,
    jobs: int | None,
    progress: Progress,
) -> list[Pupil]:
    """Train one network for each fold of held-out lessons, each on a thread of its own."""
    from shapeprior.appearance.training import Trainer

    levels = plan_levels(frame.grid.spacing)
    drills = Drills(lessons, _patch_shape(frame.grid.shape, levels), mirror_axes(lessons, frame))
    done, everyone, size = itertools.count(1), np.arange(len(lessons)), _BATCH[frame.grid.ndim]

    def train(number: int) -> Pupil:
        rng = np.random.default_rng(number)
        trainer = Trainer(levels, lessons[0].detail.labels.shape[-1], rng)
        batches = drills.batches(np.setdiff1d(everyone, folds[number]), size, rng)
        for step in range(steps):
            rate = min((step + 1) / 20, 1 - step / steps)
            trainer.step(*next(batches), rate)
            if step == int(_TESTED_AFTER * steps):
                earlier, batches = trainer.network(), drills.batches(everyone, size, rng)
            progress("Training the networks", next(done), steps * len(folds))
        return Pupil(trainer.network(), earlier, folds[number])

    return list(ordered_map(train, range(len(folds)), jobs))


def _patch_shape(frame: tuple[int, ...], levels: tuple[Level, ...]) -> tuple[int, ...]:
    """Trim the frame to whole strides, shortening its physically longest sides to fit a budget."""
    multiple = np.prod([level.stride for level in levels], axis=0)
    counts = np.maximum(np.round(frame / multiple), 2)
    while np.prod(counts * multiple) > _PATCH_SAMPLES[len(frame)] and counts.max() > 2:
        counts[counts.argmax()] -= 1
    return tuple(int(n) for n in counts * multiple)
