"""Whole processes, in CPU seconds on one thread: the least of three runs, with bytecode cached."""

from functools import partial

from speed_rows import Setup, Table, Usage, best_usage, duration, run_command

SCANS, PHOTOS, PHOTO_COUNT = "hippocampus", "arms", 15


def table(setup: Setup) -> Table:
    def segment(task: str, count: int, *flags: str, **variables: str) -> Usage:
        line = setup.model(task, *flags), *setup.files(task, "test")[:count], "-o", setup.folder()
        return run_command("segment", *line, "--jobs=1", **variables)

    yield "Process", "CPU time"
    importing = best_usage(partial(run_command, code="import shapeprior"))
    yield "`import shapeprior`", duration(importing.cpu)
    for flag in "--version", "--help":
        yield f"`shapeprior {flag}`", duration(best_usage(partial(run_command, flag)).cpu)
    if setup.has(SCANS):
        plain = best_usage(partial(segment, SCANS, 1, "--no-network"))
        yield f"`segment`, one `{SCANS}` scan, no network", duration(plain.cpu)
        warm = best_usage(partial(segment, SCANS, 1))
        yield "The same with a network", duration(warm.cpu)
        cold = segment(SCANS, 1, NUMBA_CACHE_DIR=str(setup.folder()))
        yield "What its first run adds, by compiling", duration(cold.cpu - warm.cpu)
    if setup.has(PHOTOS):
        photos = best_usage(partial(segment, PHOTOS, PHOTO_COUNT))
        yield f"`segment`, each of {PHOTO_COUNT} 640×480 photos", duration(photos.cpu / PHOTO_COUNT)
