"""Compare suggested examples with random ones, and print a Markdown table of the test Dice.

Each task is a folder with train/ and test/, and each of these has images/ and masks/. A draw
takes a random pool of the training images. The first examples are chosen from it without a model.
As many more are then added to the random ones, with the help of their model. No network is trained.

    python benchmarks/suggesting.py DATA horses fetal-head --examples 3 --draws 3
"""

import argparse
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

import shapeprior as sp
from shapeprior.files.examples import Example, load_examples
from shapeprior.model.suggesting import Impression, most_worthwhile
from shapeprior.shape.metrics import dice


def suggested(pool: list[Example], count: int, model: sp.Model | None = None) -> list[Example]:
    impressions = [Impression.of(case.image, model) for case in pool]
    return [pool[index] for index, _ in most_worthwhile(impressions, count)]


def learned(examples: list[Example]) -> sp.Model:
    return sp.learn([e.mask for e in examples], [e.image for e in examples], network=False, jobs=1)


def draw(pool: list[Example], tests: list[Example], count: int) -> list[float]:
    """Return the Dice of random and suggested first examples, and of the two ways to go on."""
    first = learned(pool[:count])
    models = [
        first,
        learned(suggested(pool, count)),
        learned(pool[: 2 * count]),
        learned(pool[:count] + suggested(pool[count:], count, first)),
    ]
    return [fmean(dice(m.segment(t.image).mask, t.mask.array) for t in tests) for m in models]


def show(name: str, scores: list[list[float]]) -> None:
    cells = []
    for random, ours in np.transpose(scores).reshape(2, 2, -1):
        gains = (ours - random).tolist()
        gain = f"{fmean(gains):+.3f} ± {stdev(gains) / len(gains) ** 0.5:.3f}"
        cells += [f"{random.mean():.3f}", f"{gain} ({sum(g > 0 for g in gains)} of {len(gains)})"]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the folder of tasks")
    add("tasks", nargs="+")
    add("--examples", type=int, default=3, help="how many to choose in each round")
    add("--draws", type=int, default=3, help="2 or more")
    add("--pool", type=int, default=18, help="how many images to choose from")
    add("--cases", type=int, default=16, help="how many evenly spread test cases to score")
    options = parser.parse_args()
    print("| Task | First, random | Gain if suggested | More, random | Gain if suggested |")
    print("|---" * 5 + "|")
    everything = []
    for task in options.tasks:
        train, test = (
            load_examples(options.data / task / s / "masks", options.data / task / s / "images")
            for s in ("train", "test")
        )
        tests = [
            test[n] for n in np.unique(np.linspace(0, len(test) - 1, options.cases, dtype=int))
        ]
        orders = (np.random.default_rng(n).permutation(len(train)) for n in range(options.draws))
        pools = ([train[n] for n in order[: options.pool]] for order in orders)
        scores = [draw(pool, tests, options.examples) for pool in pools]
        show(task, scores)
        everything += scores
    show("All", everything)


if __name__ == "__main__":
    main()
