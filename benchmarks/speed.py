"""Time shapeprior, alone and against its peers, and print Markdown tables. It needs Linux.

Each module in speed_rows/ is a ROW. Most define `comparisons(setup)`, which yields a `Comparison`
for each piece of work: those run on one thread and share a table. They import a peer inside that
peer's function, so that a missing package skips only that peer. The others define `table(setup)`,
which yields a header and then rows.
"""

import argparse
import importlib
import itertools
import os
import pkgutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from speed_rows import THREAD_VARIABLES, Comparison, Setup, Timing, duration

HEADER = ("Work", "Our time", "Our accuracy", "Peer", "Its time", "Its accuracy", "Times faster")


def cells(timing: Timing) -> tuple[str, str]:
    return duration(timing.seconds), timing.accuracy


def table_rows(comparison: Comparison) -> Iterator[tuple[str, ...]]:
    """Run ours and then each peer; ours is shown alone when no peer is installed."""
    ours, peers = comparison.ours(), {}
    for name, run in comparison.peers.items():
        try:
            peers[name] = run()
        except ModuleNotFoundError as error:
            print(f"Skipped {name}: {error.name} is not installed.", file=sys.stderr)
    for name, peer in peers.items():
        yield (
            comparison.work,
            *cells(ours),
            name,
            *cells(peer),
            f"{peer.seconds / ours.seconds:.1f}",
        )
    if not peers:
        yield comparison.work, *cells(ours), "", "", "", ""


def show(table: Iterable[tuple[str, ...]]) -> None:
    for number, line in enumerate(table):
        print(f"| {' | '.join(line)} |" + ("" if number else "\n" + "|---" * len(line) + "|"))
        sys.stdout.flush()
    print()


def task_steps(text: str) -> tuple[str, int]:
    task, _, count = text.partition("=")
    return task, int(count)


def parse(known: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(known)}")
    add("--data", type=Path, metavar="DIR", help="a folder of tasks")
    add("--tasks", nargs="+", metavar="TASK", help="only these, in the row segment")
    add(
        "--models",
        type=Path,
        default=Path("benchmarks/output/models"),
        metavar="DIR",
        help="holds TASK.model and TASK-no-network.model; missing ones are learned",
    )
    add(
        "--steps",
        type=task_steps,
        nargs="+",
        default=[],
        metavar="TASK=N",
        help="the tasks of the row learning, and the steps for each",
    )
    add("--peer-cases", type=int, default=2, metavar="N", help="cases that fusion segments")
    add("--all-cores", action="store_true", help="add wall times to the row commands")
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in known]:
        parser.error(f"no row named {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.data is not None and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    return options


def main() -> None:
    folder = Path(__file__).with_name("speed_rows")
    known = [module.name for module in pkgutil.iter_modules([str(folder)])]
    options = parse(known)
    # The libraries read these when they are first imported, which the rows do.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    modules = [importlib.import_module(f"speed_rows.{row}") for row in options.rows or known]
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(
            Path(scratch),
            options.data,
            options.tasks,
            options.models,
            dict(options.steps),
            options.peer_cases,
            options.all_cores,
        )
        compared = [module for module in modules if hasattr(module, "comparisons")]
        if compared:
            comparisons = (each for module in compared for each in module.comparisons(setup))
            show(itertools.chain([HEADER], (row for c in comparisons for row in table_rows(c))))
        for module in modules:
            if module not in compared:
                show(module.table(setup))


if __name__ == "__main__":
    main()
