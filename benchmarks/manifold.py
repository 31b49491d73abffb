"""Rerun the shape manifold's experiments, print a Markdown table, and draw their figures.

python benchmarks/manifold.py                  # those that need no data
python benchmarks/manifold.py --data DATA      # all
python benchmarks/manifold.py --data DATA repair priors --cases 8
"""

import argparse
from pathlib import Path

from manifold_experiments import Bench, masks, points, segmenting
from threadpoolctl import threadpool_limits

SYNTHETIC = (points.paraboloid, points.loop, points.many_points, masks.many_masks)
REAL = (
    *(masks.views, masks.volumes, masks.ellipsoid, masks.neighbours, masks.repair),
    *(segmenting.source, segmenting.masks_only, segmenting.priors),
)


def main() -> None:
    known = {experiment.__name__: experiment for experiment in (*SYNTHETIC, *REAL)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("experiments", nargs="*", help=f"default: {' '.join(known)}")
    parser.add_argument("--data", type=Path, help="the folder of tasks")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/output/manifold"))
    parser.add_argument("--cases", type=int, help="use this many evenly spread cases of a split")
    options = parser.parse_args()
    possible = [name for name in known if options.data or known[name] in SYNTHETIC]
    if refused := set(options.experiments) - set(possible):
        parser.error(f"{', '.join(sorted(refused))}: unknown, or in need of --data")
    options.out.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.data, options.out, options.cases)
    print("| Experiment | Measure | Result |\n|---|---|---|")
    with threadpool_limits(1):
        for name in options.experiments or possible:
            for measure, result in known[name](bench):
                print(f"| {name} | {measure} | {result} |", flush=True)


if __name__ == "__main__":
    main()
