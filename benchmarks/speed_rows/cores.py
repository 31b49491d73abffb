"""Wall time with one job and with two. It means something only on an idle machine.

The Python call follows one that has loaded everything, so it lacks the command's start-up,
though not that of any worker processes.
"""

import shutil
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import shapeprior as sp
from speed_rows import Setup, Table, duration, run_command

SMALL, LARGE = "hippocampus", "ventricles"


def table(setup: Setup) -> Table:
    def rows(work: str, call: Callable, command: str, *given: Path, inputs: list[Path]) -> Table:
        def in_python(jobs: int) -> float:
            begun = time.perf_counter()
            call(*given, inputs, setup.folder(), sp.RunOptions(jobs=jobs, processes=True))
            return time.perf_counter() - begun

        def as_command(jobs: int) -> float:
            line = command, *given, *inputs, "-o", setup.folder(), f"--jobs={jobs}"
            return run_command(*line, serial=jobs == 1).wall

        call(*given, inputs[:2], setup.folder())
        run_command(command, *given, *inputs[:2], "-o", setup.folder())
        for name, run in ("Command", as_command), ("Python call", in_python):
            one, two = run(1), run(2)
            yield work, name, duration(one), duration(two), f"{one / two:.2f}"

    yield "Work", "As", "One job", "Two jobs", "Times faster"
    for task, counts, averaged in (SMALL, (120, 30), 20), (LARGE, (1,), 8):
        if not setup.has(task):
            continue
        for count in counts:
            cases, work = copies(setup, task, count), f"`segment`, {count} of `{task}`"
            yield from rows(work, sp.segment_files, "segment", setup.model(task), inputs=cases)
        scans = setup.files(task, "train")[:averaged]
        yield from rows(f"`mean`, {averaged} of `{task}`", sp.mean_files, "mean", inputs=scans)


def copies(setup: Setup, task: str, count: int) -> list[Path]:
    """Return `count` test images, repeated under new names if there are fewer."""
    folder, paths = setup.folder(), islice(cycle(setup.files(task, "test")), count)
    return [shutil.copy(path, folder / f"{n}-{path.name}") for n, path in enumerate(paths)]
