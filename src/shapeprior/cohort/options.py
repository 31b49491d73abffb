"""The choices that the long commands share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

from shapeprior.files.listing import Entry, Paths, list_cases
from shapeprior.files.options import DEFAULTS, ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.parallel import worker_count

EXPORTS = {"stl": (3,), "ply": (3,), "geojson": (2,), "coco": (2,), "probability": (2, 3)}
"""What can be saved besides masks, and for images of which dimensions."""


@dataclass(frozen=True)
class RunOptions:
    """Where a command's work runs, how it reads, and what it may write.

    Attributes
    ----------
    jobs
        Threads to use on this machine; all cores by default. Results do not depend on it.
    scheduler
        The address of a Dask scheduler, to run there instead.
    recursive
        Take the cases in subfolders too. The outputs mirror the tree.
    overwrite
        Redo every case, and replace outputs that someone else wrote or changed.
    exports
        What to save besides masks, from `EXPORTS`.
    reading
        The pixel size, and the other choices that settle what a file leaves open.
    """

    jobs: int | None = None
    scheduler: str | None = None
    recursive: bool = False
    overwrite: bool = False
    exports: tuple[str, ...] = ()
    reading: ReadOptions = DEFAULTS

    def __post_init__(self) -> None:
        worker_count(self.jobs)
        given = self.exports.split(",") if isinstance(self.exports, str) else self.exports
        names = {name.strip().lower() for name in given}
        if unknown := sorted(names - set(EXPORTS)):
            raise InputError(f"--export {unknown[0]} is not known. Give {', '.join(EXPORTS)}.")
        object.__setattr__(self, "exports", tuple(sorted(names)))

    def check_exports(self, ndim: int) -> None:
        """Refuse an export that images of `ndim` dimensions cannot have."""
        fitting = [kind for kind, dimensions in EXPORTS.items() if ndim in dimensions]
        if unfit := [kind for kind in self.exports if kind not in fitting]:
            raise InputError(f"--export {unfit[0]} is not for {ndim}D. Give {', '.join(fitting)}.")

    def list_cases(self, inputs: Paths, masks: bool = False) -> list[Entry]:
        """Return the images, or the `masks`, of `inputs`. Read each with `self.reading`."""
        return list_cases(inputs, recursive=self.recursive, options=self.reading, masks=masks)

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        """Yield the threads or the cluster, for `ordered_map(function, items, jobs, executor)`.

        A cluster gets each function object once a worker, so bind large values to it, and leave
        them unchanged afterwards. A function that runs there cannot use the executor itself.
        """
        if self.scheduler is None:
            executor: Executor = ThreadPoolExecutor(worker_count(self.jobs))
        else:
            try:
                from shapeprior.cohort.cluster import Cluster
            except ModuleNotFoundError as error:
                raise InputError(
                    "--scheduler needs Dask. Install it with: pip install 'shapeprior[cluster]'"
                ) from error
            executor = Cluster(self.scheduler)
        with executor:
            yield executor

    def split(self, settings: Mapping[str, Any]) -> tuple[RunOptions, dict[str, Any]]:
        """Return these options with those of `settings` that they have, and the other settings."""
        ours = {
            field.name: settings[field.name] for field in fields(self) if field.name in settings
        }
        return replace(self, **ours), {k: v for k, v in settings.items() if k not in ours}


DEFAULT_RUN = RunOptions()
