"""Measure how much of the error a few strokes remove, and print a Markdown table.

TASK is a folder with test/images and test/masks, paired by name. Each stroke is simulated from
the true mask, along the largest region that is still wrong.

    python benchmarks/strokes.py MODEL TASK --worst 5 --strokes 3
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric

import shapeprior as sp
from shapeprior.files.examples import load_examples
from shapeprior.shape.metrics import dice

BRUSH = 2  # radius in pixels
CORE = 0.4  # share of a region's greatest depth at which a stroke ends


def largest_mistake(mask: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the largest connected region that should have one other value, and that value."""
    regions = []
    for value in np.unique(truth[truth != mask]).tolist():
        wrong = (truth == value) & (mask != value)
        thick = ndimage.binary_opening(wrong)
        numbers, _ = ndimage.label(thick if thick.any() else wrong)
        sizes = np.bincount(numbers[numbers > 0])
        regions.append((sizes.max(), numbers == sizes.argmax(), value))
    return max(regions, key=lambda entry: entry[0])[1:]


def stroke_along(region: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return one line along the middle of `region`, with no branch, and in one slice."""
    stroke, cut = np.zeros_like(region), ()
    if region.ndim == 3:
        axis = int(spacing.argmax())
        areas = region.sum(axis=tuple({0, 1, 2} - {axis}))
        cut = (slice(None),) * axis + (areas.argmax(),)
    depth = ndimage.distance_transform_edt(np.pad(region[cut], 1))[1:-1, 1:-1]
    core, ends = depth >= CORE * depth.max(), [np.unravel_index(depth.argmax(), depth.shape)]
    for _ in range(2):
        lengths = MCP_Geometric(np.where(depth > 0, 1.0, np.inf)).find_costs(ends[-1:])[0]
        farthest = np.where(core & (lengths < np.inf), lengths, -1).argmax()
        ends.append(np.unravel_index(farthest, core.shape))
    route = MCP_Geometric(np.where(depth > 0, np.maximum(depth, 1) ** -2, np.inf))
    route.find_costs(ends[1:2], ends[2:])
    line = np.zeros_like(core)
    line[tuple(np.transpose(route.traceback(ends[2])))] = True
    stroke[cut] = line | (ndimage.binary_dilation(line, iterations=BRUSH) & (depth > BRUSH))
    return stroke


def error(mask: np.ndarray, truth: np.ndarray) -> float:
    return 1 - fmean(dice(mask == label, truth == label) for label in np.unique(truth[truth > 0]))


def corrections(model: sp.Model, result: sp.Result, truth: np.ndarray, count: int) -> Iterator:
    """Yield each stroke, its value, the result after it, and the CPU seconds that it took."""
    for _ in range(count):
        region, value = largest_mistake(result.mask, truth)
        stroke = stroke_along(region, result.image.spacing)
        drawn = {"inside": stroke * value} if value else {"outside": stroke}
        start = time.process_time()
        result = model.correct(result, **drawn)
        yield stroke, value, result, time.process_time() - start


def show(name: str, row: list[float]) -> None:
    after = ", ".join(f"{value:.3f}" for value in row[1:-2])
    print(f"| {name} | {row[0]:.3f} | {after} | {row[-2]:.3f} | {row[-1]:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("task", type=Path)
    parser.add_argument("--worst", type=int, default=5, help="how many of the worst cases")
    parser.add_argument("--strokes", type=int, default=3, help="strokes for each case")
    options = parser.parse_args()
    model = sp.load_model(options.model)
    cases = load_examples(options.task / "test/masks", options.task / "test/images")
    results = [(case.name, case.mask.array, model.segment(case.image)) for case in cases]
    results.sort(key=lambda case: -error(case[2].mask, case[1]))
    list(corrections(model, results[-1][2], results[-1][1], 1))  # loads the compiled kernels
    print("| Case | 1 - Dice | After each stroke | The strokes' pixels alone | Most CPU s |")
    print("|---" * 5 + "|")
    table = []
    for name, truth, result in results[: options.worst]:
        errors, seconds, painted = [error(result.mask, truth)], [], result.mask.copy()
        for stroke, value, corrected, taken in corrections(model, result, truth, options.strokes):
            errors.append(error(corrected.mask, truth))
            seconds.append(taken)
            painted[stroke] = value
        table.append([*errors, error(painted, truth), max(seconds)])
        show(name, table[-1])
    means = np.mean(table, axis=0).tolist()
    show("Mean", means)
    print(f"\n{means[-3] / means[0]:.0%} of the error remains.")


if __name__ == "__main__":
    main()
