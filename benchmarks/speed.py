"""Time shapeprior against its peers, side by side on one thread, and print a Markdown table.

Each module in speed_rows/ is a ROW. It defines `comparisons(data)`, which takes the data folder
(or None) and yields a `Comparison` for each piece of work. A row imports a peer inside that
peer's function, so that a missing package skips only that peer.
"""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path

from speed_rows import Comparison, Timing

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
HEADER = ("Work", "Our time", "Our accuracy", "Peer", "Its time", "Its accuracy", "Times faster")


def cells(timing: Timing) -> tuple[str, str]:
    seconds = timing.seconds
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms", timing.accuracy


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


def main() -> None:
    folder = Path(__file__).with_name("speed_rows")
    known = [module.name for module in pkgutil.iter_modules([str(folder)])]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(known)}")
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder of tasks")
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in known]:
        parser.error(f"no row named {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.data is not None and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")

    # The libraries read these when they are first imported, which the rows do.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    table = [HEADER, ("---",) * len(HEADER)]
    for row in options.rows or known:
        for comparison in importlib.import_module(f"speed_rows.{row}").comparisons(options.data):
            table.extend(table_rows(comparison))
    print("\n".join(f"| {' | '.join(line)} |" for line in table))


if __name__ == "__main__":
    main()
