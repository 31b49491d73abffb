"""Batches for the network: each example deformed, relit, pasted elsewhere and partly covered."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from shapeprior.appearance import augmentation
from shapeprior.appearance.covers import smooth_noise
from shapeprior.appearance.network import network_inputs
from shapeprior.appearance.views import jittered
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.sampling import resample
from shapeprior.model.lessons import Lesson

_WAITING = 24
P = dict(
    jit=0.1,
    paste=0.35,
    paint=0.4,
    cover=0.45,
    scene=0.25,
    neg=0.08,
    bend=0.025,
    mirror=-1,
    relit=0.15,
) | eval(os.environ.get("P", "{}"))


class Drills:
    """Draws patches of shape `patch`, mirrored at random along the frame's axes in `mirrors`."""

    def __init__(
        self, lessons: Sequence[Lesson], patch: tuple[int, ...], mirrors: Sequence[int]
    ) -> None:
        self._lessons, self._patch, self._mirrors = lessons, patch, mirrors
        self._is_flat = len(patch) == 2
        # Objects in photos turn up in front of anything; in a scan the surroundings are a clue.
        self._is_photo = self._is_flat and lessons[0].detail.values.shape[-1] == 3
        if self._is_photo:
            rng = np.random.default_rng(0)
            self._colours = [augmentation.object_colour(lesson.detail) for lesson in lessons]
            self._backdrops = [
                [augmentation.without_object(view, rng) for view in (lesson.detail, lesson.scene)]
                for lesson in lessons
            ]

    def batches(self, among: Array, size: int, rng: Generator) -> Iterator[tuple[Array, Array]]:
        """Yield inputs and targets, as `Trainer.step` takes them, from the lessons `among`.

        Drawing costs nearly half as much as learning, so each patch comes back once, later.
        """
        waiting = [self._draw(among, rng) for _ in range(_WAITING)]
        while True:
            patches = []
            for slot in rng.choice(_WAITING, size // 2, replace=False):
                fresh = self._draw(among, rng)
                patches += [waiting[slot], fresh]
                waiting[slot] = fresh
            inputs, targets = zip(*patches, strict=True)
            yield np.array(inputs), np.array(targets)

    def _draw(self, among: Array, rng: Generator) -> tuple[Array, Array]:
        number, other, third = rng.choice(among, 3)
        lesson, lender = self._lessons[number], self._lessons[other]
        whole = self._is_flat and rng.random() < P["scene"]
        source, grid = (lesson.scene, lesson.scene.grid) if whole else (lesson.detail, lesson.frame)
        grid = jittered(grid, P["jit"] * (1.6 if whole else 1 if self._is_flat else 0.7), rng)
        if self._is_flat and not whole and rng.random() < P["neg"]:
            grid = _elsewhere(grid, source.grid, rng)
        for axis in self._mirrors:
            if rng.random() < 0.5:
                grid = _mirrored(grid, axis)
        spare = np.array(grid.shape) - self._patch
        # Corners are drawn as often as the middle, by letting the draw overshoot.
        start = np.round(np.clip(rng.uniform(-0.15, 1.15, grid.ndim), 0, 1) * spare)
        patch = Grid(self._patch, grid.affine @ homogeneous(np.eye(grid.ndim), start))
        bend = (
            P["bend"]
            * rng.random()
            * np.array(self._patch)
            * (grid.spacing < 2 * grid.spacing.min())
        )
        view = source.on(patch, smooth_noise(self._patch, 4, grid.ndim, rng) * np.float32(bend))
        if self._is_photo:
            if rng.random() < P["paint"]:
                view = augmentation.repainted(view, self._colours[number], self._colours[third])
            if rng.random() < P["paste"]:
                view = augmentation.pasted(view, self._backdrop(self._backdrops[other][whole], rng))
            view = augmentation.retinted(view, rng)
        if rng.random() < P["cover"]:
            view = view.with_cover(lender.scene if whole else lender.detail, rng)
        view = augmentation.redeveloped(view.relit(P["relit"], rng), rng)
        targets = np.array([*np.moveaxis(view.labels, -1, 0), view.covered, view.seen])
        return network_inputs(view.values, None if whole else grid.shape, start), targets

    def _backdrop(self, values: Array, rng: Generator) -> Array:
        source = Grid.regular(values.shape[:-1])
        step = min(rng.uniform(0.7, 1.4), *(np.array(source.shape) / self._patch))
        grid = _elsewhere(Grid.regular(self._patch, step), source, rng)
        return resample(values, source, _mirrored(grid, 1) if rng.random() < 0.5 else grid)


def _mirrored(grid: Grid, axis: int) -> Grid:
    flipped = np.arange(grid.ndim) == axis
    flip = homogeneous(np.diag(1 - 2 * flipped), flipped * (grid.shape[axis] - 1))
    return Grid(grid.shape, grid.affine @ flip)


def _elsewhere(grid: Grid, within: Grid, rng: Generator) -> Grid:
    room = np.maximum(within.shape - grid.shape * grid.spacing / within.spacing, 0)
    centre = within.to_physical(
        (np.array(within.shape) - 1) / 2 + room * rng.uniform(-0.5, 0.5, grid.ndim)
    )
    return grid.moved(homogeneous(np.eye(grid.ndim), centre - grid.centre))
