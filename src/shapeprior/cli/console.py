"""Progress, errors and summaries. Results go to standard output, the rest to standard error."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from shapeprior.cohort.runner import Run
    from shapeprior.grid.parallel import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a progress callback that draws a bar for each stage, on a terminal only."""
    if not sys.stderr.isatty():
        from shapeprior.grid.parallel import no_progress

        yield no_progress
        return
    import rich.console
    import rich.progress

    bars = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=rich.console.Console(stderr=True),
        transient=True,
    )
    tasks: dict[str, rich.progress.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=total)
        bars.update(tasks[stage], completed=done, total=total)

    with bars:
        yield report


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Progress bars replace `sys.stderr` while they run, to keep lines above themselves.
        print(record.getMessage(), file=sys.stderr)


def show_notices() -> None:
    """Print what the library logs, such as that it is compiling, on a terminal only."""
    if sys.stderr.isatty():
        logger = logging.getLogger("shapeprior")
        logger.setLevel(logging.INFO)
        logger.addHandler(_Notices())


def complain(message: str) -> None:
    typer.echo(f"{typer.style('Error:', fg='red')} {message}", err=True)


def exit_on_failures(failures: Mapping[str, str]) -> None:
    """Print each failed case's cause, and exit with status 1 if there is any."""
    for cause in failures.values():
        complain(cause)
    if failures:
        raise typer.Exit(1)


def finish(run: Run) -> None:
    """Sum up a run over many cases, and exit with its status."""
    failures, total = run.failures, len(run.cases)
    others = Counter(row["status"] for row in run.rows if row["case"] not in failures)
    notes = "".join(f", {n} label(s) {status}" for status, n in others.items() if status != "ok")
    earlier = f" ({run.reused} by an earlier run)" if run.reused else ""
    files = f"{run.report} and {run.table}" if run.report else run.table
    typer.echo(f"{total - len(failures)} of {total} case(s) done{earlier}{notes}. See {files}")
    exit_on_failures(failures)
