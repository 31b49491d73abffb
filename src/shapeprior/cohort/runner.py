"""Running one piece of work on every case of a cohort."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from shapeprior.cohort.guards import check_outputs
from shapeprior.files.formats import format_of
from shapeprior.files.listing import PathLike, Paths, by_case, list_files
from shapeprior.files.writing import Row, write_csv
from shapeprior.grid.errors import InputError
from shapeprior.grid.parallel import Progress, no_progress, ordered_map, worker_count

FAILED = "failed"


@dataclass(frozen=True)
class Case:
    """One input file, and the folder that its outputs go in."""

    name: str
    path: Path
    folder: Path

    @property
    def mask_path(self) -> Path:
        return self.folder / (self.name + format_of(self.path).result_extension)

    @property
    def overlay_path(self) -> Path:
        return self.folder / "overlays" / f"{self.name}.jpg"


@dataclass(frozen=True)
class Run:
    """What a command did: the rows of its table, and the file that holds them."""

    rows: tuple[Row, ...]
    table: Path

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(str(row["case"]) for row in self.rows))

    @property
    def failures(self) -> dict[str, str]:
        """The cause of each failed case, by name."""
        failed = (row for row in self.rows if row.get("status") == FAILED)
        return {str(row["case"]): str(row["cause"]) for row in failed}


def run_cases(
    work: Callable[[Case], Iterable[Row]],
    inputs: Paths,
    output: PathLike,
    columns: Sequence[str],
    *,
    stage: str,
    also_read: Iterable[PathLike] = (),
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> Run:
    """Call `work` on each file of `inputs`, and save the rows it returns in `output`/results.csv.

    The table's columns are "case", `columns`, "status" and "cause". A case whose work raises gets
    one row with its cause, and the others finish. Nothing starts if an output would replace an
    input or a file of `also_read`, or if two inputs share a case name.
    """
    folder, workers = Path(output), worker_count(jobs)
    cases = [Case(name, path, folder) for name, path in by_case(list_files(inputs)).items()]
    table = folder / "results.csv"
    check_outputs(
        [table, *(path for case in cases for path in (case.mask_path, case.overlay_path))],
        [*(case.path for case in cases), *also_read],
    )
    rows: list[Row] = []
    progress(stage, 0, len(cases))
    for done, more in enumerate(ordered_map(partial(_attempt, work), cases, workers, executor), 1):
        rows += more
        progress(stage, done, len(cases))
    write_csv(table, ["case", *columns, "status", "cause"], rows)
    return Run(tuple(rows), table)


def cause_of(error: Exception, origin: object) -> str:
    """Return `error` as one line that names `origin`, the file or case at fault."""
    text = " ".join(str(error).split("\n"))
    text = text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"
    return text if text.startswith(str(origin)) else f"{origin}: {text}"


def _attempt(work: Callable[[Case], Iterable[Row]], case: Case) -> list[Row]:
    try:
        return [{"case": case.name, "status": "ok", **row} for row in work(case)]
    except Exception as error:
        return [{"case": case.name, "status": FAILED, "cause": cause_of(error, case.path)}]
