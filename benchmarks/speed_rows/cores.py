"""Wall time with one job and with two. It means something only on an idle machine.

The Python call follows one that has loaded everything, so it lacks the command's start-up.
"""

import time
from collections.abc import Callable
from pathlib import Path

import shapeprior as sp
from speed_rows import Setup, Table, duration, run_command

SMALL, LARGE = "hippocampus", "ventricles"


def table(setup: Setup) -> Table:
    def rows(work: str, call: Callable, command: str, *given: Path, inputs: list[Path]) -> Table:
        def in_python(jobs: int) -> float:
            begun = time.perf_counter()
            call(*given, inputs, setup.folder(), sp.RunOptions(jobs=jobs))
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
    for task, count in (SMALL, 30), (LARGE, 1):
        if setup.has(task):
            work, cases = f"`segment`, {count} of `{task}`", setup.files(task, "test")[:count]
            yield from rows(work, sp.segment_files, "segment", setup.model(task), inputs=cases)
    if setup.has(SMALL):
        scans = setup.files(SMALL, "train")
        yield from rows(f"`mean`, {len(scans)} of `{SMALL}`", sp.mean_files, "mean", inputs=scans)
