"""What each stage of `segment` adds, and how well a model knows its own errors.

It reads the models that benchmarks/accuracy.py saved.

    python benchmarks/stages.py DATA horses arms --absent street-cars
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

import shapeprior as sp
from shapeprior.files.examples import pair_sources
from shapeprior.grid.parallel import ordered_map
from shapeprior.grid.sampling import resample
from shapeprior.model.outlining import outline_labels, paint
from shapeprior.shape.metrics import dice

STAGES = ("Fused examples", "Network", "Own colours", "Contour", "Prior")


def mean_dice(mask: np.ndarray, truth: np.ndarray) -> float:
    return np.mean([dice(mask == v, truth == v) for v in np.unique(truth[truth > 0])])


def box_overlap(box: tuple[slice, ...], truth: np.ndarray) -> float:
    where = np.argwhere(truth)
    a = np.array([(side.start, side.stop) for side in box]).T
    b = np.array([where.min(axis=0), where.max(axis=0) + 1])
    both = np.maximum(np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), 0).prod()
    return both / ((a[1] - a[0]).prod() + (b[1] - b[0]).prod() - both)


def examine(model: sp.Model, pair: tuple) -> list[float]:
    """Return the Dice after each stage, the evidence's own estimate of it, the box's overlap with
    the true one, and whether the object counts as found."""
    truth, image = sp.read_mask(pair[0]).array, sp.read_image(pair[1])
    seen = model.looks.sight(image, sum(shape.pieces for shape in model.shapes))
    weights = model.calibration.weights
    weighed = seen.weighed(weights)

    def likeliest(labels: np.ndarray) -> float:
        chances = resample(labels, seen.grid, image.grid, fill=0)
        wins = chances.max(axis=-1) > 1 - chances.sum(axis=-1)
        return mean_dice(wins * np.array(model.labels)[chances.argmax(axis=-1)], truth)

    first, second = seen.evidence.labels, likeliest(weighed.labels)
    if seen.dispute is None:
        scores = [np.nan, likeliest(first), second]
    else:
        scores = [likeliest(first - seen.dispute / 2), second, np.nan]
    for factor in (0, 1):
        labels = outline_labels(weighed, seen.grid, model.shapes, weights.with_prior(factor))
        scores.append(mean_dice(paint(labels, image.grid), truth))
    confidence = np.mean([model.calibration.confidence(r.confidence) for r in labels.values()])
    found = seen.score > model.calibration.least_score
    return [*scores, confidence, found and box_overlap(seen.box_in(image.grid), truth), found]


def pairs_in(split: Path) -> list:
    return pair_sources(split / "masks", split / "images") if split.is_dir() else []


def report(task: Path, model: sp.Model, others: list[Path]) -> Iterator[str]:
    tables = []
    for split in ("test", "occluded"):
        if pairs := pairs_in(task / split):
            tables.append(np.array(list(ordered_map(lambda p: examine(model, p), pairs, None))))
            cells = [f"{mean:.3f}".replace("nan", "") for mean in tables[-1].mean(axis=0)[:5]]
            yield f"| {task.name} | {split} | {' | '.join(cells)} |"
    *_, true, confidence, _, found = np.concatenate(tables).T
    yield (
        f"{task.name}: rank correlation {spearmanr(true, confidence).statistic:.2f}, expected Dice "
        f"{model.expected_dice:.3f}, boxes with IoU 0.5 {np.mean(tables[0][:, -2] >= 0.5):.0%}, "
        f"not found {int(np.sum(found == 0))} of {len(found)}"
    )
    if images := [image for other in others for _, image in pairs_in(other / "test")]:
        refused = sum(not located for located in ordered_map(model.locate, images, None))
        yield f"{task.name}: not found in {refused} of {len(images)} images of other objects"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder of tasks")
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/output"))
    parser.add_argument("--absent", nargs="+", default=[], help="tasks without the object")
    options = parser.parse_args()
    print("| Task | Split |", " | ".join(STAGES), "|")
    threadpool_limits(1)
    for name in options.tasks:
        model = sp.load_model(options.out / name / "all" / "model")
        for line in report(options.data / name, model, [options.data / n for n in options.absent]):
            print(line, flush=True)


if __name__ == "__main__":
    main()
