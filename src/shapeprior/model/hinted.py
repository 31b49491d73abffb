"""Drills that carry a backbone's hints. The backbone is slow, so a fixed stock is reused."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from shapeprior.appearance.backbone import backbone_features
from shapeprior.appearance.probe import Probe, probe_moments
from shapeprior.appearance.views import jittered
from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import Progress, ordered_map
from shapeprior.grid.sampling import resample
from shapeprior.model.drills import Drill, Drills, cut
from shapeprior.model.lessons import Lesson

_GROUPS = 6


class HintedDrills:
    """Each drill's hints come from a probe that never saw its example, so they err as in use."""

    def __init__(
        self,
        backbone: str,
        lessons: Sequence[Lesson],
        patch: tuple[int, ...],
        mirrors: Sequence[int],
        count: int,
        jobs: int | None,
        progress: Progress,
    ) -> None:
        self._backbone, self._patch = backbone, patch
        self._channels = lessons[0].detail.values.shape[-1]
        drills, everyone = Drills(lessons, None, mirrors), np.arange(len(lessons))
        count = max(count, len(lessons))

        def describe(seed: int) -> tuple[Drill, Array]:
            drill = drills.draw(everyone, np.random.default_rng([1, seed]), seed % len(lessons))
            return drill, backbone_features(backbone, drill.view.values)

        self._described = []
        for pair in ordered_map(describe, range(count), jobs):
            self._described.append(pair)
            progress("Running the backbone", len(self._described), count)
        groups = [everyone[start::_GROUPS] for start in range(min(_GROUPS, len(lessons)))]
        moments = list(ordered_map(self._moments, groups, jobs))
        self._total = np.sum(moments, axis=0, dtype=float)
        probes = [Probe.solve(backbone, self._total - own * (len(groups) > 1)) for own in moments]
        self._stock: list[list[Drill]] = [[] for _ in lessons]
        for drill, features in self._described:
            values = probes[drill.number % _GROUPS].with_hints(drill.view.values, features)
            self._stock[drill.number].append(
                replace(drill, view=replace(drill.view, values=values))
            )

    def probe(self, without: Array | None = None) -> Probe:
        """Return the probe of all lessons, or of all but those numbered in `without`."""
        unwanted = 0 if without is None else self._moments(without)
        return Probe.solve(self._backbone, self._total - unwanted)

    def draw(self, among: Array, rng: Generator) -> Drill:
        """Move and relight a drill from the stock of the lessons `among`."""
        stock = self._stock[rng.choice(among)]
        drill = stock[rng.integers(len(stock))]
        patch, start = cut(jittered(drill.view.grid, 0.06, rng), self._patch, None, rng)
        view = drill.view.on(patch)
        hints = view.values[..., self._channels :]
        view = replace(view, values=view.values[..., : self._channels]).relit(0.15, rng)
        view = replace(
            view,
            values=np.concatenate([view.values, hints], axis=-1),
            covered=resample(drill.view.covered, drill.view.grid, patch),
        )
        return replace(drill, view=view, start=start)

    def _moments(self, among: Array) -> Array:
        own = (pair for pair in self._described if pair[0].number in among)
        return np.asarray(sum(probe_moments(drill.view, features) for drill, features in own))
