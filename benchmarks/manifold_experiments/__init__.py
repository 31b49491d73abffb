"""What the experiments share. Each takes a `Bench`, and yields (measure, result) as text."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import shapeprior as sp
from shapeprior.grid.geometry import Array
from shapeprior.shape.metrics import dice

Results = Iterator[tuple[str, str]]


@dataclass
class Bench:
    data: Path
    out: Path
    cases: int | None
    _models: dict[str, sp.Model] = field(default_factory=dict)

    def files(self, task: str, split: str, kind: str = "masks") -> list[Path]:
        paths = sorted((self.data / task / split / kind).iterdir())
        if split == "train" or not self.cases or self.cases >= len(paths):
            return paths
        return [paths[n] for n in np.linspace(0, len(paths) - 1, self.cases).round().astype(int)]

    def masks(self, task: str, split: str) -> list[sp.Image]:
        return [sp.read_mask(path) for path in self.files(task, split)]

    def pairs(self, task: str, split: str) -> Iterator[tuple[sp.Image, Array]]:
        both = zip(self.files(task, split, "images"), self.files(task, split), strict=True)
        return ((sp.read_image(image), sp.read_mask(mask).array) for image, mask in both)

    def model(self, task: str) -> sp.Model:
        """Return the model learned from the task's training masks alone."""
        if task not in self._models:
            self._models[task] = sp.learn(self.data / task / "train/masks", jobs=1)
        return self._models[task]

    def save(self, figure: Figure, name: str) -> None:
        figure.savefig(self.out / f"{name}.png", dpi=100)


def mean_dice(found: Array, truth: Array, labels: tuple[int, ...]) -> float:
    return float(np.mean([dice(found == label, truth == label) for label in labels]))


def picture_rows(rows: dict[str, list[Array]]) -> Figure:
    """Return a figure with a titled row of RGB pictures for each entry."""
    columns = max(map(len, rows.values()))
    height, width = next(iter(rows.values()))[0].shape[:2]
    size = 14, len(rows) * (14 / columns * height / width + 0.3)
    figure = Figure(figsize=size, layout="constrained")
    table = figure.subplots(len(rows), columns, squeeze=False)
    for line, (title, pictures) in zip(table, rows.items(), strict=True):
        line[0].set_title(title, loc="left")
        for axes, picture in zip(line, pictures, strict=True):
            axes.imshow(picture)
            axes.set_axis_off()
    return figure
