"""The choices that the long commands share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from shapeprior.files.listing import Entry, Paths, list_cases
from shapeprior.files.options import DEFAULTS, ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.parallel import worker_count

if TYPE_CHECKING:
    from shapeprior.model.model import Model

EXPORTS = {"stl": (3,), "ply": (3,), "geojson": (2,), "coco": (2,), "probability": (2, 3)}
"""What can be saved besides masks, and for images of which dimensions."""

_MANY_CASES = 24  # fewer would not repay the second that a process takes to start
_MOST_PROCESSES = 60  # Windows allows no more


@dataclass(frozen=True)
class RunOptions:
    """Where a command's work runs, how it reads, and what it may write.

    Attributes
    ----------
    jobs
        Cores to use on this machine; all cores by default. Results do not depend on it.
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
    processes
        Run 24 cases or more in processes, as the commands do, which uses the cores better than
        threads. A script that sets it must start under `if __name__ == "__main__"`.
    """

    jobs: int | None = None
    scheduler: str | None = None
    recursive: bool = False
    overwrite: bool = False
    exports: tuple[str, ...] = ()
    reading: ReadOptions = DEFAULTS
    processes: bool = False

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
    def executor(
        self, cases: int = 0, resident: Callable[..., Any] | None = None
    ) -> Iterator[Executor]:
        """Yield threads, processes or the cluster, on which `ordered_map` works through `cases`.

        A cluster gets each function object once a worker. Processes get `resident` so, and run no
        other. Bind large values to it, and leave them unchanged. It cannot use the executor itself.
        """
        jobs = worker_count(self.jobs)
        repays_processes = self.processes and jobs > 1 and cases >= _MANY_CASES
        if self.scheduler is None and resident is not None and repays_processes:
            from shapeprior.cohort.processes import Processes

            executor: Executor = Processes(min(jobs, cases // 2, _MOST_PROCESSES), resident)
        elif self.scheduler is None:
            executor = ThreadPoolExecutor(jobs)
        else:
            try:
                from shapeprior.cohort.cluster import Cluster
            except ModuleNotFoundError as error:
                raise InputError(
                    "--scheduler needs Dask. Install it with: pip install 'shapeprior[cluster]'"
                ) from error
            executor = Cluster(self.scheduler)
        try:
            with executor:
                yield executor
        except BrokenExecutor as error:
            raise InputError(
                "A worker process died, perhaps for lack of memory. Run again with fewer --jobs."
            ) from error

    def suited_to(self, model: Model | None) -> RunOptions:
        """Keep a model with a backbone to threads, as each process would load its own."""
        has_backbone = model and model.looks and model.looks.probe
        return replace(self, processes=False) if has_backbone else self

    def split(self, settings: Mapping[str, Any]) -> tuple[RunOptions, dict[str, Any]]:
        """Return these options with those of `settings` that they have, and the other settings."""
        ours = {
            field.name: settings[field.name] for field in fields(self) if field.name in settings
        }
        return replace(self, **ours), {k: v for k, v in settings.items() if k not in ours}


DEFAULT_RUN = RunOptions()
