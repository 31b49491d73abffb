"""Bringing images of any size, geometry and intensity scale onto one grid."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapeprior.atlas.samples import Loaded, at_most
from shapeprior.deform.starts import starting_shifts
from shapeprior.files.options import ReadOptions
from shapeprior.files.reading import Source, as_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import downsample, in_view

_THUMBNAIL = {1: 256, 2: 2500, 3: 3000}  # samples
_CLEAR_GAIN = 0.1  # in correlation, before another place is preferred to the plain one
_SAME_SCALE = 2.0


@dataclass(frozen=True, eq=False)
class Member:
    """One input, without its pixels. The bulk of its values spans `low` to `low + spread`."""

    name: str
    source: Source
    reading: ReadOptions | None
    grid: Grid
    unit: str
    dtype: np.dtype[Any]
    low: Array
    spread: Array
    extremes: Array

    @classmethod
    def of(cls, reading: ReadOptions | None, item: tuple[str, Source]) -> Member:
        name, source = item
        image = as_image(source, reading)
        rows = image.array.reshape(-1, image.channels)
        extremes = np.array([[column.min(), column.max()] for column in rows.T], float).T
        if (extremes[0] == extremes[1]).all():
            raise InputError(f"{name} is constant, so nothing in it can be matched. Leave it out.")
        low, spread = bulk(rows)
        return cls(
            name, source, reading, image.grid, image.unit, image.array.dtype, low, spread, extremes
        )

    @property
    def channels(self) -> int:
        return len(self.low)

    def read(self) -> Image:
        return as_image(self.source, self.reading)


def bulk(rows: Array) -> tuple[Array, Array]:
    """Return where the bulk of each column of `rows` starts, and its spread, which is never 0."""
    some = rows[:: len(rows) // 10_000 | 1].astype(float)
    low, high = np.percentile(some, [1, 99], axis=0)
    spread = high - low
    # A small object on a plain ground lies wholly beyond the percentiles.
    if (spread <= 0.1 * np.ptp(some, axis=0)).all():
        apart = np.abs(rows.astype(np.float32) - low.astype(np.float32)).max(axis=1)
        far = rows[apart > 2 * spread.max()].astype(float)
        if len(far) > len(rows) / 1000 or (len(far) and not spread.any()):
            middle = np.median(far, axis=0)
            low, spread = (
                np.minimum(low, middle),
                np.maximum(high, middle) - np.minimum(low, middle),
            )
    return low, np.where(spread > 0, spread, spread.max() or 1.0)


def name_of(source: Source, index: int) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else f"Image {index}"


def typical(members: Sequence[Member]) -> Member:
    """Return the first input of median field of view, after checking that all can be averaged."""
    first = members[0]
    for member in members:
        if member.grid.ndim != first.grid.ndim:
            raise InputError(
                f"{first.name} is {first.grid.ndim}D and {member.name} is {member.grid.ndim}D. "
                "Give images with the same number of axes."
            )
        if member.channels != first.channels and {member.channels, first.channels} != {1, 3}:
            raise InputError(
                f"{first.name} has {first.channels} channel(s) and {member.name} has "
                f"{member.channels}. Give images with the same channels."
            )
    sizes = [(round(math.log(m.grid.volume), 2), m.grid.size) for m in members]
    return members[sizes.index(sorted(sizes)[len(sizes) // 2])]


@dataclass(frozen=True, eq=False)
class Placed:
    """A sample that is read from its source whenever it is used.

    `matrix` takes physical points of `canvas` to the image's, and `gain` and `offset`, one for
    each channel of the mean, change its intensities.
    """

    member: Member
    canvas: Grid
    matrix: Array
    gain: Array
    offset: Array

    @property
    def values(self) -> Array:
        return self.values_of(self.member.read().as_float())

    @property
    def seen(self) -> Array:
        return in_view(self.member.grid, self.canvas.moved(self.matrix))

    def values_of(self, pixels: Array) -> Array:
        target = self.canvas.moved(self.matrix)
        if not target.matches(self.member.grid):
            pixels = downsample(pixels, self.member.grid, target)
        return pixels * self.gain.astype(np.float32) + self.offset.astype(np.float32)

    def for_fitting(self, pixels: Array) -> Loaded:
        return Loaded(np.clip(self.values_of(pixels), -0.5, 1.5), self.seen)


def normalised(member: Member, canvas: Grid, channels: int) -> Placed:
    """Lay `member` on the centre of `canvas`, with intensities from about 0 to 1."""
    gain = np.broadcast_to(1 / member.spread, channels)
    matrix = homogeneous(np.eye(canvas.ndim), member.grid.centre - canvas.centre)
    return Placed(member, canvas, matrix, gain, -member.low * gain)


def in_common_units(placed: Sequence[Placed], canvas: Grid) -> list[Placed]:
    """Return the samples on `canvas`, in their own units, or in the median one's if they differ."""
    channels = len(placed[0].gain)
    lows = np.array([np.broadcast_to(p.member.low, channels) for p in placed])
    spreads = np.array([np.broadcast_to(p.member.spread, channels) for p in placed])
    low, spread = (np.quantile(each, 0.5, axis=0, method="lower") for each in (lows, spreads))
    alike = np.abs(np.log(spreads / spread)).max() < math.log(_SAME_SCALE)
    if alike and (np.abs(lows - low) < spread).all():
        gain, offset = np.ones(channels), np.zeros(channels)
        return [replace(p, canvas=canvas, gain=gain, offset=offset) for p in placed]
    return [
        replace(p, canvas=canvas, gain=p.gain * spread, offset=p.offset * spread + low)
        for p in placed
    ]


def value_range(placed: Sequence[Placed]) -> tuple[Array, Array]:
    """Return each channel's extremes, among the inputs that are about in the common units."""
    extremes = np.array([np.broadcast_to(p.member.extremes, (2, len(p.gain))) for p in placed])
    alike = np.array([np.abs(np.log(p.gain)) < math.log(_SAME_SCALE) for p in placed])
    low = extremes[:, 0].min(axis=0, where=alike, initial=math.inf)
    return low, extremes[:, 1].max(axis=0, where=alike, initial=-math.inf)


@dataclass(frozen=True, eq=False)
class Placer:
    """Finds where each image lies on the reference's field of view, to within a few samples."""

    reference: Member
    working: Grid
    channels: int
    small: Grid
    thumbnail: Array

    @classmethod
    def on(cls, reference: Member, working: Grid, channels: int) -> Placer:
        small = at_most(reference.grid, _THUMBNAIL[working.ndim])
        values = normalised(reference, small, reference.channels).values
        return cls(reference, working, channels, small, _soft_grey(values))

    def place(self, member: Member) -> tuple[Placed, Array, Loaded]:
        """Return the image's place, a physical shift to try from there, and its working copy.

        An image framed like the reference stays as it lies, so that the mean keeps the images'
        average position. Any other is cut to the reference's view.
        """
        pixels, canvas = member.read().as_float(), self.reference.grid
        placed = normalised(member, self.working, self.channels)
        own = at_most(member.grid, 4 * self.small.size)
        values = _soft_grey(normalised(member, own, self.channels).values_of(pixels))
        plain, *others = self._candidates(member, values, own)
        scores = [self._score(values, own, matrix) for matrix in (plain, *others)]
        scores[0] += _CLEAR_GAIN
        best, shift = (plain, *others)[int(np.argmax(scores))], np.zeros(canvas.ndim)
        if canvas.moved(plain).matches(member.grid):
            best, shift = plain, (plain - best)[:-1, -1]
        placed = replace(placed, matrix=_snapped(best, canvas, member.grid))
        return placed, shift, placed.for_fitting(pixels)

    def _candidates(self, member: Member, values: Array, own: Grid) -> list[Array]:
        """Return matrices from the canvas to the image; the first joins their centres."""
        small, scales = self.small, [1.0]
        ratio = (own.volume / small.volume) ** (1 / own.ndim)
        # Without a physical size, a larger picture may show more, or the same in more pixels.
        if "px" in (member.unit, self.reference.unit) and abs(math.log(ratio)) > 0.02:
            scales = [ratio, 1.0] if abs(math.log(ratio)) > 0.15 else [1.0, ratio]
        matrices = []
        for scale in scales:
            if max(ratio / scale, scale / ratio) > 4 and len(scales) > 1:
                continue
            zoom = homogeneous(scale * np.eye(own.ndim), 0)
            grids = small, own.moved(np.linalg.inv(zoom))
            spacing = float(small.spacing.min())
            shifts = starting_shifts(
                self.thumbnail[..., None], grids[0], values[..., None], grids[1], spacing, False
            )
            matrices += [zoom @ shift for shift in shifts]
        return matrices

    def _score(self, values: Array, own: Grid, matrix: Array) -> float:
        """Return the correlation with the reference, less for a small overlap."""
        target = self.small.moved(matrix)
        shared = in_view(own, target)
        count = np.count_nonzero(shared)
        if count < 2:
            return -1.0
        a, b = (
            v[shared] - v[shared].mean() for v in (self.thumbnail, downsample(values, own, target))
        )
        overlap = count * target.cell_volume / min(own.volume, target.volume)
        return (
            float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12)) * min(overlap, 1) ** 0.5
        )


def _soft_grey(values: Array) -> Array:
    return gaussian(np.clip(values.mean(axis=-1), -0.5, 1.5), [0.7] * (values.ndim - 1))


def _snapped(matrix: Array, canvas: Grid, grid: Grid) -> Array:
    """Shift by under a sample so that lattices of one spacing coincide, and nothing blurs."""
    target = canvas.moved(matrix)
    if not math.isclose(target.cell_volume, grid.cell_volume, rel_tol=1e-3):
        return matrix
    origin = target.affine[:-1, -1]
    nearest = grid.to_physical(np.rint(grid.to_index(origin)))
    return homogeneous(np.eye(grid.ndim), nearest - origin) @ matrix
