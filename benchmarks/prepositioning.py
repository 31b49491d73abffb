"""Measure locating and the template method on a folder of 2D tasks, and print Markdown tables.

    python benchmarks/prepositioning.py stages DATA/arms
    python benchmarks/prepositioning.py boxes DATA/arms DATA/street-cars

`stages` compares LBF alone, LBF under a template, and the same after pre-positioning. The
first two start from the true mask's box, as a user might draw it; the third gets no help.
`boxes` scores the first box of a model learned without the network, and that of its search alone.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from stages import box_overlap

import shapeprior as sp
from shapeprior.files.examples import Example, load_examples
from shapeprior.grid.geometry import Array
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import resample
from shapeprior.model.template_method import TemplateMethod
from shapeprior.shape.alignment import moments
from shapeprior.shape.metrics import AREA_GRADES, area_error, area_grade, dice

Box = tuple[slice, ...]


def cases_of(folder: Path) -> list[Example]:
    return load_examples(folder / "masks", folder / "images")


def true_box(case: Example) -> Box:
    return tuple(slice(along.min(), along.max() + 1) for along in np.nonzero(case.mask.array))


def outlines(method: TemplateMethod, case: Example) -> Iterator[tuple[str, Array, int]]:
    """Yield each stage's name, its mask and its number of steps."""
    image, whole = case.image, case.mask.grid

    def from_box(with_template: bool) -> tuple[Array, int]:
        rectangle = whole.cropped(true_box(case))
        grid = method.grid_around(rectangle.corners, whole)
        start, prior = resample(np.ones(rectangle.shape), rectangle, grid, fill=0) > 0.5, None
        if with_template:  # the most typical one, upright, with the rectangle's centre and radius
            centre, radius = moments(start, grid)
            prior = method.prior(method.drawings[0] > 0, Pose.at(centre, radius / method.radius))
        result = method.evolve(image, grid, start, prior)
        return resample(result.phi, grid, whole, fill=1) < 0, result.steps

    yield "LBF from a rectangle", *from_box(False)
    yield "With the template, from a rectangle", *from_box(True)
    (found,) = method.segment(image).values()
    phi = found.level_set
    mask = np.zeros(whole.shape) if phi is None else resample(phi.array, phi.grid, whole, 1) < 0
    yield "With the template, pre-positioned", mask, found.steps


def stages(task: Path, count: int | None) -> Iterator[tuple[object, ...]]:
    examples = cases_of(task / "train")
    method = TemplateMethod.learn(examples, (int(examples[0].mask.array.max()),))
    scores = defaultdict(list)
    for case in cases_of(task / "test")[:count]:
        truth = case.mask.array > 0
        for stage, mask, steps in outlines(method, case):
            scores[stage].append((area_grade(area_error(mask, truth)), dice(mask, truth), steps))
    for stage, rows in scores.items():
        grades, overlaps, steps = zip(*rows, strict=True)
        counts = "/".join(str(Counter(grades)[grade]) for grade in AREA_GRADES)
        yield task.name, stage, counts, f"{np.mean(overlaps):.3f}", f"{np.mean(steps):.0f}"


def boxes(task: Path, count: int | None) -> Iterator[tuple[object, ...]]:
    model = sp.learn(task / "train/masks", task / "train/images", network=False)
    looks, scores = model.looks, defaultdict(list)
    for case in cases_of(task / "test")[:count]:
        match = looks.finder.find(looks.normalised(case.image), looks.scene, 3)[0]
        found = model.locate(case.image)
        searched = looks.finder.box(match, case.image.grid)
        scores["The search alone"].append(box_overlap(searched, case.mask.array))
        scores["`locate`"].append(box_overlap(found[0].box, case.mask.array) if found else 0)
    for name, values in scores.items():
        yield task.name, name, f"{np.mean(np.array(values) >= 0.5):.0%}", f"{np.mean(values):.2f}"


TABLES = {
    "stages": (stages, ("Task", "Stage", "Accurate/fair/failed", "Dice", "Steps")),
    "boxes": (boxes, ("Task", "Box", "IoU of 0.5 or more", "Mean IoU")),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("tasks", type=Path, nargs="+", help="folders with train/ and test/")
    parser.add_argument("--cases", type=int, help="use only the first test cases")
    options = parser.parse_args()
    rows_of, header = TABLES[options.table]
    rows = [row for task in options.tasks for row in rows_of(task, options.cases)]
    for row in (header, ("---",) * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")


if __name__ == "__main__":
    main()
