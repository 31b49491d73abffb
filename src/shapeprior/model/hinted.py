"""Drills that carry a backbone's hints. The backbone is slow, so a fixed stock is reused."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from shapeprior.appearance.augmentation import random_bend
from shapeprior.appearance.backbone import backbone_features
from shapeprior.appearance.probe import Probe
from shapeprior.appearance.views import jittered
from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import Progress, ordered_map
from shapeprior.model.drills import Drill, Drills, cut, mirrored
from shapeprior.model.lessons import Lesson

_GROUPS = 4
_PROBE_STEPS = 3  # for each drill in stock
_JITTER, _BEND, _RELIGHT = 0.08, 0.08, 0.15
# A backbone knows photos best. For grey images, this share of the drills is fresh and has no hints.
_UNHINTED = 0.5


class HintedDrills:
    """Each drill's hints come from a probe that never saw its example, so they err as in use.

    `probes` are all of those; the first never saw the lessons `held_out`.
    """

    def __init__(
        self,
        backbone: str,
        lessons: Sequence[Lesson],
        held_out: Array,
        patch: tuple[int, ...],
        mirrors: Sequence[int],
        count: int,
        jobs: int | None,
        progress: Progress,
    ) -> None:
        self._patch, self._mirrors = patch, mirrors
        self._channels = lessons[0].detail.values.shape[-1]
        self._fresh = Drills(lessons, patch, mirrors) if self._channels == 1 else None
        drills, everyone = Drills(lessons, None, mirrors), np.arange(len(lessons))
        count = max(count, len(lessons))

        def describe(seed: int) -> tuple[Drill, Array]:
            drill = drills.draw(everyone, np.random.default_rng([1, seed]), seed % len(lessons))
            return drill, backbone_features(backbone, drill.view.values).astype(np.float16)

        described = []
        for pair in ordered_map(describe, range(count), jobs):
            described.append(pair)
            progress("Running the backbone", len(described), count)
        groups = _groups(len(lessons), held_out)

        def fit(group: int) -> Probe:
            others = [pair for pair in described if groups[pair[0].number] != group] or described
            views = [(drill.view, features) for drill, features in others]
            steps = max(_PROBE_STEPS * count, 200)
            return Probe.fit(backbone, views, steps, np.random.default_rng([2, group]))

        self.probes: list[Probe] = []
        progress("Learning to read the backbone", 0, _GROUPS)
        for probe in ordered_map(fit, range(_GROUPS), jobs):
            self.probes.append(probe)
            progress("Learning to read the backbone", len(self.probes), _GROUPS)
        self._stock: list[list[Drill]] = [[] for _ in lessons]
        for drill, features in described:
            values = self.probes[groups[drill.number]].with_hints(drill.view.values, features)
            self._stock[drill.number].append(
                replace(drill, view=replace(drill.view, values=values))
            )

    def draw(self, among: Array, rng: Generator) -> Drill:
        """Move, bend and relight a drill from the stock of the lessons `among`."""
        if self._fresh is not None and rng.random() < _UNHINTED:
            drill = self._fresh.draw(among, rng)
            blank = np.dstack([0 * drill.view.labels, 0 * drill.view.covered])
            view = replace(drill.view, values=np.dstack([drill.view.values, blank]))
            return replace(drill, view=view)
        stock = self._stock[rng.choice(among)]
        drill = stock[rng.integers(len(stock))]
        grid = mirrored(jittered(drill.view.grid, _JITTER, rng), self._mirrors, rng)
        patch, start = cut(grid, self._patch, None, rng)
        bend = random_bend(patch, _BEND * rng.random(), rng)
        stacked = np.dstack([drill.view.values, drill.view.covered])
        view = replace(drill.view, values=stacked).on(patch, bend)
        values, hints, covered = np.split(view.values, [self._channels, -1], axis=-1)
        values = replace(view, values=values).relit(_RELIGHT, rng).values
        view = replace(view, values=np.dstack([values, hints]), covered=covered[..., 0])
        return replace(drill, view=view, start=start, bend=bend)


def _groups(count: int, held_out: Array) -> Array:
    """Number each lesson's group: 0 for those `held_out`, and the others in turn."""
    groups, rest = np.zeros(count, int), np.setdiff1d(range(count), held_out)
    groups[rest] = 1 + np.arange(len(rest)) % (_GROUPS - 1)
    return groups
