"""Running one piece of work on every case of a cohort.

A command with one result for all its inputs uses `RunOptions.list_cases`, `RunOptions.executor`
and `ledger.output_folder` instead.
"""

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shapeprior import __version__
from shapeprior.cohort.case import Case
from shapeprior.cohort.fingerprints import fingerprint
from shapeprior.cohort.guards import check_outputs
from shapeprior.cohort.ledger import HIDDEN, WHOLE_RUN, Record, open_ledger
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.resuming import Work, give_up, update_case
from shapeprior.files.listing import Entry, PathLike, Paths, as_paths
from shapeprior.files.tables import read_table
from shapeprior.files.writing import Row, write_csv
from shapeprior.grid.errors import InputError
from shapeprior.grid.parallel import (
    Progress,
    no_progress,
    ordered_map,
    with_threads,
    worker_count,
)
from shapeprior.report.page import REPORT, RESULTS, Reporter, write_page
from shapeprior.report.tables import FAILED, split_failures


@dataclass(frozen=True)
class Run:
    """The rows of a command's table, its file, how many cases an earlier run had done, and the
    report if the command has one."""

    rows: tuple[Row, ...]
    table: Path
    reused: int = 0
    report: Path | None = None

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(str(row["case"]) for row in self.rows))

    @property
    def failures(self) -> dict[str, str]:
        """The cause of each failed case, by name."""
        return split_failures(self.rows)[1]


def run_cases(
    work: Work,
    inputs: Paths,
    output: PathLike,
    columns: Sequence[str],
    options: RunOptions = DEFAULT_RUN,
    *,
    stage: str,
    masks: bool = False,
    also_read: Iterable[PathLike] = (),
    companions: Callable[[Entry], Iterable[Entry]] = lambda entry: (),
    reporter: Reporter | None = None,
    progress: Progress = no_progress,
) -> Run:
    """Call `work` on each case of `inputs`, and save the rows it returns in `output`/results.csv.

    The table's columns are "case", `columns`, "status" and "cause". A case whose work raises gets
    one row with its cause, and the others finish. A case that an earlier run finished is redone
    only if its input, the options or `work` have changed.

    Parameters
    ----------
    work
        A `functools.partial` that binds every model, array and setting that the result depends on.
    stage
        The progress bar's title, which also tells this command's outputs from another's.
    masks
        Whether the inputs are masks, which matters where annotations lie beside their images.
    also_read
        Other files that no output may replace.
    companions
        Gives a case's other inputs, which the work finds in `Case.companions`.
    reporter
        Makes `output`/report.html from the rows alone, so that a resumed run has the same one.
    """
    folder = Path(output).absolute()
    options = _absolute_options(options)
    cases = [
        Case(_absolute(entry), folder, options, tuple(map(_absolute, companions(entry))))
        for entry in cases_outside(folder, inputs, options, masks)
    ]
    read = [*also_read, *(f for c in cases for e in (c.entry, *c.companions) for f in e.files)]
    if isinstance(options.reading.spacing, Path):
        read.append(options.reading.spacing)
    written = (path for case in cases for path in (case.mask_path, case.overlay_path))
    summaries = [RESULTS, REPORT] if reporter else [RESULTS]
    check_outputs([*(folder / file for file in summaries), *written], read)
    settings = fingerprint(__version__, work, options.exports)
    rows: list[Row] = []
    reused = 0
    with (
        _naming_a_full_disk(output),
        open_ledger(output, stage, read, options.overwrite) as ledger,
        ExitStack() as stack,
    ):
        ledger.check_replaceable(WHOLE_RUN, summaries)
        ledger.withdraw(WHOLE_RUN)  # a run that is cut short leaves no table of other results
        progress(stage, 0, len(cases))
        # With fewer cases than threads, the spare threads help within each case.
        threads = 1 if options.scheduler else worker_count(options.jobs) // max(len(cases), 1)
        update = partial(_update, threads or 1, partial(update_case, work, ledger, settings))
        executor = stack.enter_context(options.executor(len(cases), update))

        def failed(case: Case, error: Exception) -> tuple[list[Row], bool]:
            if (standing := give_up(ledger, settings, case)) is not None:
                return standing, True
            if _is_full_disk(error):
                raise error
            return [{"status": FAILED, "cause": cause_of(error, case.entry.path)}], False

        with closing(ordered_map(update, cases, options.jobs, executor, failed)) as outcomes:
            for done, (case, (more, earlier)) in enumerate(zip(cases, outcomes, strict=True), 1):
                rows += ({"case": case.name, "status": "ok", **row} for row in more)
                reused += earlier
                progress(stage, done, len(cases))
        with ledger.staging() as staged:
            write_csv(staged / RESULTS, ["case", *columns, "status", "cause"], rows)
            if reporter:
                write_page(staged, reporter(rows))
            ledger.publish(WHOLE_RUN, staged, Record())
    return Run(tuple(rows), Path(output) / RESULTS, reused, reporter and Path(output) / REPORT)


def _update[Outcome](threads: int, update: Callable[[Case], Outcome], case: Case) -> Outcome:
    try:
        return with_threads(threads, update, case)
    except InputError as error:
        if _is_full_disk(error):  # an error's cause does not reach another process
            raise OSError(errno.ENOSPC, str(error)) from error
        raise


def cause_of(error: Exception, origin: object) -> str:
    """Return `error` as one line that names `origin`, the file or case at fault."""
    text = " ".join(str(error).split("\n"))
    text = text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"
    return text if text.startswith(str(origin)) else f"{origin}: {text}"


def cases_outside(output: Path, inputs: Paths, options: RunOptions, masks: bool) -> list[Entry]:
    """List the cases, less the results that a recursive listing finds in the output folder."""
    given = as_paths(inputs)
    entries, real = options.list_cases(given, masks), output.resolve()
    roots = [Path(path).resolve() for path in given]
    if (output / HIDDEN).is_dir() and not any(root.is_relative_to(real) for root in roots):
        entries = [e for e in entries if not e.path.parent.resolve().is_relative_to(real)]
    if not entries:
        raise InputError(f"The only images are the results in {output}. Give other inputs.")
    return entries


def _absolute(entry: Entry) -> Entry:
    """A cluster's workers have working folders of their own."""
    files, channels = (tuple(map(Path.absolute, paths)) for paths in (entry.files, entry.channels))
    return replace(entry, path=entry.path.absolute(), files=files, channels=channels)


def _absolute_options(options: RunOptions) -> RunOptions:
    spacing = options.reading.spacing
    if not isinstance(spacing, str | os.PathLike):
        return options
    if not Path(spacing).is_file():
        raise InputError(f"--spacing {spacing} is not usable. Give sizes like 0.5,0.5, or a CSV.")
    read_table(Path(spacing))  # a table that no case could use is refused once, here
    return replace(options, reading=replace(options.reading, spacing=Path(spacing).absolute()))


def _is_full_disk(error: BaseException | None) -> bool:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return error is not None and _is_full_disk(error.__cause__)


@contextmanager
def _naming_a_full_disk(output: PathLike) -> Iterator[None]:
    try:
        yield
    except (OSError, InputError) as error:
        if not _is_full_disk(error):
            raise
        raise InputError(
            f"The disk of {output} is full. Free some space, and run again to resume."
        ) from error
