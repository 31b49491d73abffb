"""Measure what strokes mend, and whether suggested examples beat random ones.

A task is a folder with train/ and test/, and each has images/ and masks/ paired by name.

    python benchmarks/review.py strokes MODEL TASK
    python benchmarks/review.py suggest TASK --examples 4 --draws 4
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric

import shapeprior as sp
from shapeprior.files.examples import load_examples
from shapeprior.model.correcting import correct
from shapeprior.shape.metrics import dice

BRUSH = 2  # radius in pixels
CORE = 0.4  # share of a region's greatest depth at which a stroke ends


def next_stroke(mask: np.ndarray, truth: np.ndarray, spacing: np.ndarray) -> tuple[Any, ...]:
    """Return a line along the middle of the largest wrong region, its label, and if it is inside.

    As a hand would, it has no branches, keeps off the region's rim, and stays in one slice.
    """
    regions = []
    for label in np.union1d(mask[mask > 0], truth[truth > 0]).tolist():
        ours, theirs = mask == label, truth == label
        for inside, wrong in (True, theirs & ~ours), (False, ours & ~theirs):
            thick = ndimage.binary_opening(wrong)
            numbers, count = ndimage.label(thick if thick.any() else wrong)
            if count:
                sizes = np.bincount(numbers[numbers > 0])
                regions.append((sizes.max(), numbers == sizes.argmax(), label, inside))
    _, region, label, inside = max(regions, key=lambda entry: entry[0])
    stroke, cut = np.zeros_like(region), ()
    if region.ndim == 3:
        axis = int(spacing.argmax())
        areas = region.sum(axis=tuple({0, 1, 2} - {axis}))
        cut = (slice(None),) * axis + (areas.argmax(),)
    depth = ndimage.distance_transform_edt(np.pad(region[cut], 1))[1:-1, 1:-1]
    core, end = depth >= CORE * depth.max(), np.unravel_index(depth.argmax(), depth.shape)
    ends = []
    for _ in range(2):
        lengths = MCP_Geometric(np.where(depth > 0, 1.0, np.inf)).find_costs([end])[0]
        end = np.unravel_index(np.where(core & (lengths < np.inf), lengths, -1).argmax(), core.shape)
        ends.append(end)
    route = MCP_Geometric(np.where(depth > 0, np.maximum(depth, 1) ** -2, np.inf))
    route.find_costs(ends[:1], ends[1:])
    line = np.zeros_like(core)
    line[tuple(np.transpose(route.traceback(ends[1])))] = True
    stroke[cut] = line | (ndimage.binary_dilation(line, iterations=BRUSH) & (depth > BRUSH))
    return stroke, label, inside


def mean_dice(mask: np.ndarray, truth: np.ndarray) -> float:
    return fmean(dice(mask == label, truth == label) for label in np.unique(truth[truth > 0]))


def mend(model: sp.Model, result: sp.Result, truth: np.ndarray, count: int) -> Iterator[tuple]:
    """Yield the result after each stroke, the stroke, and the CPU seconds that it took."""
    for _ in range(count):
        stroke, label, inside = next_stroke(result.mask, truth, result.image.spacing)
        start = time.process_time()
        result = correct(model, result, label=label, **{"inside" if inside else "outside": stroke})
        yield result, np.where(stroke, label if inside else 0, -1), time.process_time() - start


def strokes(options: argparse.Namespace) -> None:
    model = sp.load_model(options.model)
    cases = load_examples(options.task / "test/masks", options.task / "test/images")[: options.cases]
    results = [(case, model.segment(case.image)) for case in cases]
    results.sort(key=lambda pair: mean_dice(pair[1].mask, pair[0].mask.array))
    print("| Case | 1 - Dice | After each stroke | Painting alone | Most CPU s |\n" + "|---" * 5 + "|")
    table = []
    for case, result in results[: options.worst]:
        truth, painted = case.mask.array, result.mask
        errors, seconds = [1 - mean_dice(result.mask, truth)], []
        for mended, stroke, taken in mend(model, result, truth, options.strokes):
            errors.append(1 - mean_dice(mended.mask, truth))
            seconds.append(taken)
            painted = np.where(stroke < 0, painted, stroke)
        table.append([*errors, 1 - mean_dice(painted, truth), max(seconds)])
        show(case.name, table[-1])
    means = np.mean(table, axis=0)
    show("Mean", means)
    print(f"\n{means[-3] / means[0]:.0%} of the error remains.")


def show(name: str, row: Any) -> None:
    after = ", ".join(f"{error:.3f}" for error in row[1:-2])
    print(f"| {name} | {row[0]:.3f} | {after} | {row[-2]:.3f} | {row[-1]:.2f} |", flush=True)
