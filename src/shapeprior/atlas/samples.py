"""Images on a common grid, and a place to keep any number of them."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from shapeprior.grid.geometry import Array, Grid

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`, whether it runs in this thread, in a pool or on a cluster."""


class Sample(Protocol):
    @property
    def values(self) -> Array:
        """Float32 (*shape, channels). Beyond the image's field of view its edge repeats."""

    @property
    def seen(self) -> Array:
        """Which samples lie in the image's field of view: boolean (*shape)."""


class Samples(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Sample: ...


@dataclass(frozen=True, eq=False)
class Loaded:
    """A sample in memory."""

    values: Array
    seen: Array

    @classmethod
    def whole(cls, values: Array) -> Loaded:
        return cls(values, np.ones(values.shape[:-1], bool))


@dataclass(frozen=True, eq=False)
class Subset:
    """Some of `samples`, read only when asked for."""

    samples: Samples
    indices: Array

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Sample:
        return self.samples[int(self.indices[index])]


class Shelf:
    """Samples in a scratch file, so that memory does not grow with their number.

    Only the thread that hands out the work may use it.
    """

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._file, self._count = tempfile.TemporaryFile(), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for sample in samples:
            values = np.ascontiguousarray(sample.values, np.float32)
            self._shape, self._size = values.shape, values.size
            self._file.write(values.tobytes() + sample.seen.tobytes())
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Sample:
        length = 4 * self._size + self._size // self._shape[-1]
        self._file.seek(index * length)
        record = bytearray(self._file.read(length))
        values = np.frombuffer(record, np.float32, self._size).reshape(self._shape)
        return Loaded(
            values, np.frombuffer(record, bool, -1, values.nbytes).reshape(self._shape[:-1])
        )


def each(samples: Samples) -> Iterator[Sample]:
    return (samples[index] for index in range(len(samples)))


def at_most(grid: Grid, count: int) -> Grid:
    """Return the view of `grid` in at most `count` samples, thinning its finest axes first."""
    coarse, spacing = grid, float(grid.spacing.min())
    while coarse.size > count:
        spacing *= 1.03
        sides = np.maximum(np.rint(grid.shape * np.minimum(grid.spacing / spacing, 1)), 1)
        coarse = grid.resized(tuple(int(n) for n in sides))
    return coarse
