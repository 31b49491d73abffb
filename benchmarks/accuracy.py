"""Learn and segment a folder of tasks through the public calls, and print a Markdown table.

Each task is a folder with train/ and any other splits (test/, occluded/), and each split has
images/ and masks/ paired by name.

    python benchmarks/accuracy.py DATA horses --prior-weight 0 1
    python benchmarks/accuracy.py DATA --examples 5 10 --draws 3
"""

import argparse
import ast
import itertools
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

import shapeprior as sp
from shapeprior.files.examples import pair_sources
from shapeprior.files.formats import case_name

COLUMNS = (
    *("Task", "Examples", "Split", "Prior weight", "Cases", "Dice", "Worst case"),
    *("Hausdorff 95%", "Learning, s (wall / CPU)", "A case, s (wall / CPU)"),
)


def setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except ValueError, SyntaxError:
        return name, value


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the folder of tasks")
    add("tasks", nargs="*", help="the tasks to run (default: all)")
    add("--out", type=Path, default=Path("benchmarks/output"), help="where models and masks go")
    add("--reuse", choices=["models", "masks"], help="keep the models in --out, or the masks too")
    add("--splits", nargs="+", help="the splits to segment (default: all but train)")
    add("--cases", type=int, help="segment only this many evenly spread cases of each split")
    add("--examples", type=int, nargs="+", default=[None], help="learn from this many examples")
    add("--draws", type=int, default=1, help="seeded draws of --examples to average over")
    add("--prior-weight", type=float, nargs="+", default=[1.0])
    for call in ("learn", "segment"):
        keyword = {"type": setting, "action": "append", "default": [], "metavar": "NAME=VALUE"}
        add(f"--{call}", **keyword, help=f"another keyword argument to {call} with")
    add("--jobs", type=int, help="threads (default: all cores)")
    return parser.parse_args()


def pairs_in(split: Path) -> list[Any]:
    return pair_sources(split / "masks", split / "images")


def suffix(settings: list[tuple[str, Any]]) -> str:
    return "".join(f"_{name}={value}" for name, value in sorted(settings)).replace("/", "-")


def timed(work: Callable[[], object], record: Path, reuse: bool) -> np.ndarray:
    """Return the wall and CPU seconds of `work`, or those in `record` if it may be reused."""
    if not (reuse and record.exists()):
        record.unlink(missing_ok=True)
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        record.write_text(json.dumps([time.perf_counter() - wall, time.process_time() - cpu]))
    return np.array(json.loads(record.read_text()))


def learn(task: Path, count: int | None, draw: int, options: argparse.Namespace) -> tuple:
    """Return the model's folder, its number of examples and the seconds that learning took."""
    pairs = pairs_in(task / "train")
    if count is not None:
        chosen = np.random.default_rng(draw).permutation(len(pairs))[:count]
        pairs = [pairs[index] for index in sorted(chosen)]
    name = "all" if count is None else f"{count}-draw{draw}"
    folder = options.out / task.name / (name + suffix(options.learn))

    def work() -> None:
        shutil.rmtree(folder, ignore_errors=True)  # masks from another model must not be reused
        masks, images = map(list, zip(*pairs, strict=True))
        sp.learn(masks, images, jobs=options.jobs, **dict(options.learn)).save(folder / "model")

    return folder, len(pairs), timed(work, folder / "seconds.json", options.reuse is not None)


def segment(folder: Path, split: Path, weight: float, options: argparse.Namespace) -> tuple:
    """Return the evaluation of one split and the seconds that a case took."""
    pairs, name = pairs_in(split), f"{split.name}_weight={weight:g}{suffix(options.segment)}"
    if options.cases and options.cases < len(pairs):
        pairs = [pairs[index * len(pairs) // options.cases] for index in range(options.cases)]
        name += f"_cases={options.cases}"
    output = folder / name

    def work() -> None:
        shutil.rmtree(output, ignore_errors=True)
        settings = {"prior_weight": weight, "jobs": options.jobs, **dict(options.segment)}
        run = sp.segment_files(folder / "model", [image for _, image in pairs], output, **settings)
        for cause in run.failures.values():
            print(cause, file=sys.stderr)

    seconds = timed(work, output / "seconds.json", options.reuse == "masks")
    names = {case_name(mask) for mask, _ in pairs}
    scores = sp.evaluate(output, split / "masks", jobs=options.jobs).scores
    return sp.Evaluation(tuple(s for s in scores if s.case in names)), seconds / len(pairs)


def rows(task: Path, count: int | None, options: argparse.Namespace) -> Iterator[list[object]]:
    draws = range(options.draws if count else 1)
    folders, counts, learning = zip(*(learn(task, count, d, options) for d in draws), strict=True)
    present = [masks.parent.name for masks in sorted(task.glob("*/masks"), reverse=True)]
    splits = [s for s in present if (s in options.splits if options.splits else s != "train")]
    for split, weight in itertools.product(splits, options.prior_weight):
        outcomes = [segment(folder, task / split, weight, options) for folder in folders]
        results, seconds = zip(*outcomes, strict=True)
        dices = [result.dice for result in results]
        yield [
            *(task.name, counts[0], split, f"{weight:g}", len(results[0].by_case())),
            f"{fmean(dices):.4f}" + (f" ± {stdev(dices):.4f}" if len(dices) > 1 else ""),
            f"{min(min(result.by_case().values()) for result in results):.3f}",
            f"{fmean(result.hausdorff95 for result in results):.1f} {results[0].unit}",
            "{:.1f} / {:.1f}".format(*np.mean(learning, axis=0)),
            "{:.2f} / {:.2f}".format(*np.mean(seconds, axis=0)),
        ]


def main() -> None:
    options = parse()
    names = options.tasks or [path.parent.name for path in sorted(options.data.glob("*/train"))]
    if not names:
        sys.exit(f"{options.data} holds no task. Give the folder above TASK/train.")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    errors = 0
    for name, count in itertools.product(names, options.examples):
        try:
            for row in rows(options.data / name, count, options):
                print("|", " | ".join(map(str, row)), "|", flush=True)
        except sp.InputError as error:
            print(f"{name}: {error}", file=sys.stderr)
            errors += 1
    sys.exit(1 if errors else 0)


if __name__ == "__main__":
    main()
