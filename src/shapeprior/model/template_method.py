"""Segmenting by one template: a shallow network places it, and LBF evolves under its pull."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.appearance.features import brightness
from shapeprior.files.examples import Example
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid, homogeneous
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import downsample, resample_labels
from shapeprior.levelset.engine import Evolution, StopReason, evolve_contour
from shapeprior.levelset.fitting import LocalBinaryFitting
from shapeprior.levelset.intensities import standardised
from shapeprior.levelset.template import PosedTemplate, Template
from shapeprior.levelset.term import Term
from shapeprior.levelset.terms import Curvature
from shapeprior.model.contrast import coarsened
from shapeprior.model.framing import Scene
from shapeprior.model.result import FOUND, NOT_FOUND, LabelResult
from shapeprior.search.prepositioning import FINER, Outlines, Prepositioner, edge_map
from shapeprior.shape.alignment import crop_to_object, moments
from shapeprior.shape.distance import signed_distance
from shapeprior.shape.metrics import dice

# By dimension. An object's radius is its root mean square distance from its centroid.
_TEMPLATES = {2: 16, 3: 3}
_SCALES = {2: 5, 3: 3}
_CELLS = {2: 12, 3: 5}  # of the network, to a radius
_SAMPLES = {2: 32, 3: 14}  # of the contour, to a radius
_TRAINING_IMAGES = {2: 32, 3: 8}
_MOST_CELLS = 400_000
_LEADERS = 8  # kernels that vote on the placing, and at most an eighth of all
_WINDOW = 0.1  # LBF's sigma, in radii
_PULL = 1.5
_TOLERANCE = 0.12  # samples a step; a slower drift follows the clutter more than the object
_MOST_STEPS = 400


@dataclass(frozen=True, eq=False)
class TemplateMethod:
    """The templates, and the network that chooses among them.

    Attributes
    ----------
    drawings
        The templates (m, *frame.shape): some examples' labels, centred and at the typical size.
    sources
        The number of each one's example, from 1.
    scales
        The sizes (n,) at which they are tried; kernel i * n + j is template i at scale j.
    radius
        The typical object's physical radius.
    """

    labels: tuple[int, ...]
    frame: Grid
    drawings: Array
    sources: tuple[int, ...]
    scales: Array
    radius: float
    scene: Scene
    network: Prepositioner

    @classmethod
    def learn(
        cls, examples: Sequence[Example], labels: tuple[int, ...], *, train: bool = True
    ) -> TemplateMethod:
        """Choose templates among the examples, and `train` the network if they have images.

        Only training imports PyTorch.
        """
        objects, ndim = [crop_to_object(e.mask) for e in examples], examples[0].mask.ndim
        centres, radii = zip(*(moments(item.array, item.grid) for item in objects), strict=True)
        radius = float(np.exp(np.log(radii).mean()))
        poses = [Pose.at(c, r / radius) for c, r in zip(centres, radii, strict=True)]
        scene = Scene.learn([e.mask for e in examples], poses, radius)
        sizes = np.array(radii) / radius / [scene.zoom(e.mask.grid) for e in examples]
        low, high = np.quantile(sizes, [0.03, 0.97])
        count = min(math.ceil(math.log(high / low) / 0.1) + 1, _SCALES[ndim])
        scales = np.geomspace(low, high, count)

        ends = [
            o.grid.moved(p.inverse().matrix).corners for o, p in zip(objects, poses, strict=True)
        ]
        reach = np.minimum(np.abs(ends).max(axis=(0, 1)), 4 * radius)
        frame = Grid.covering([-reach, reach], radius / _SAMPLES[ndim])
        drawings = np.array(
            [
                resample_labels(e.mask.array, e.mask.grid, frame.moved(pose.matrix))
                for e, pose in zip(examples, poses, strict=True)
            ]
        )
        chosen = _representatives(drawings > 0, _TEMPLATES[ndim])
        outlines = Outlines.of(_distances(drawings[chosen], frame, scales, radius / _CELLS[ndim]))
        sources, network = tuple(n + 1 for n in chosen), Prepositioner.untrained(outlines)
        method = cls(labels, frame, drawings[chosen], sources, scales, radius, scene, network)
        if train and examples[0].image is not None and len(examples) > 1:
            return replace(method, network=method._trained(examples, outlines))
        return method

    def segment(self, image: Image, prior_weight: float = 1.0) -> dict[int, LabelResult]:
        """Outline each label. Its confidence is its Dice with the template, at the last pose."""
        number, pose, response = self.place(image)
        results = {}
        for label in self.labels:
            drawn = self.drawings[number] == label
            found = response > 0 and drawn.any()
            results[label] = LabelResult(NOT_FOUND, 0.0)
            if found:
                outcome = self._outline(image, drawn, pose, prior_weight)
                results[label] = replace(outcome, neighbours=(self.sources[number],))
        return results

    def place(self, image: Image) -> tuple[int, Pose, float]:
        """Return the chosen template, its pose, and its kernel's response.

        The network's winner often follows clutter at one end, so the choice is the one among its
        leaders that overlaps most with the others.
        """
        edges, grid = self._edges(image)
        offers, drawn = [], []
        count = min(_LEADERS, math.ceil(len(self.network.kernels) / 8))
        for kernel, cell, response in self.network.leaders(edges, count):
            number, step = divmod(kernel, len(self.scales))
            pose = Pose.at(grid.to_physical(cell), self.scales[step] * self.scene.zoom(image.grid))
            offers.append((number, pose, response))
            placed = self.frame.moved(pose.matrix)
            drawn.append(resample_labels(self.drawings[number], placed, grid) > 0)
        votes = 1 / np.arange(3, len(offers) + 3)
        return offers[int(np.argmax(_likeness(np.array(drawn)) @ votes))]

    def grid_around(self, corners: Array, image: Grid) -> Grid:
        """Return a part of `image` with room around physical `corners`, coarsened if too fine."""
        radius = self.radius * self.scene.zoom(image)
        grid = coarsened(image, radius / _SAMPLES[image.ndim])
        return grid.cropped(grid.box_around(corners, round(0.3 * radius / grid.spacing.min())))

    def evolve(
        self, image: Image, grid: Grid, start: Array, prior: PosedTemplate | None
    ) -> Evolution:
        """Evolve `start`, which lies on `grid`, by LBF and under any `prior`."""
        values = downsample(image.as_float(), image.grid, grid)
        sigma = _WINDOW * self.radius * self.scene.zoom(image.grid)
        terms: list[Term] = [
            LocalBinaryFitting(values, sigma, everywhere=False),
            Curvature(float(grid.spacing.min()) / (grid.ndim - 1)),
            *([prior] if prior else []),
        ]
        return evolve_contour(start, grid, terms, max_steps=_MOST_STEPS, tolerance=_TOLERANCE)

    def prior(self, drawn: Array, pose: Pose, weight: float = 1.0) -> PosedTemplate:
        """Return the term for the boolean part `drawn` of a template that lies at `pose`."""
        own = pose @ Pose.at(moments(drawn, self.frame)[0])
        return PosedTemplate(
            Template.of(Image(drawn, affine=self.frame.affine)), own, _PULL * weight
        )

    def _outline(self, image: Image, drawn: Array, pose: Pose, weight: float) -> LabelResult:
        prior = self.prior(drawn, pose, weight)
        grid = self.grid_around(prior.template.grid.moved(prior.pose.matrix).corners, image.grid)
        if grid.size == 0:
            return LabelResult(NOT_FOUND, 0.0)
        evolution = self.evolve(image, grid, prior.template.on(grid, prior.pose), prior)
        if evolution.reason in (StopReason.VANISHED, StopReason.FILLED):
            return LabelResult(NOT_FOUND, 0.0, steps=evolution.steps)
        agreement = dice(evolution.mask, prior.template.on(grid, prior.pose) < 0)
        level_set = Image(evolution.phi, affine=grid.affine, unit=image.unit)
        return LabelResult(FOUND, agreement, level_set, steps=evolution.steps)

    def _edges(self, image: Image) -> tuple[Array, Grid]:
        cell = self.radius * self.scene.zoom(image.grid) / _CELLS[image.ndim]
        grid = Grid.covering(image.grid.corners, cell)
        if grid.size > _MOST_CELLS:
            raise InputError("The image is too large beside the object. Crop it to the object.")
        fine = grid.resized(tuple(FINER * n for n in grid.shape))
        grey = brightness(downsample(image.as_float(), image.grid, fine))
        return edge_map(standardised(grey, fine)[..., 0]), grid

    def _trained(self, examples: Sequence[Example], outlines: Outlines) -> Prepositioner:
        from shapeprior.search.backpropagation import Labelled, train

        count = min(len(examples), _TRAINING_IMAGES[self.frame.ndim])
        sources, images = np.repeat(self.sources, len(self.scales)), []
        for n in np.linspace(0, len(examples) - 1, count).astype(int):
            image, mask = examples[n].image, examples[n].mask
            assert image is not None
            edges, grid = self._edges(image)
            inside = downsample(mask.array > 0, mask.grid, grid, fill=0)
            images.append(Labelled(edges, inside, sources == n + 1))
        return train(outlines, np.tile(np.log(self.scales), len(self.sources)), images)


def _likeness(shapes: Array) -> Array:
    """Return the Dice (n, n) between boolean `shapes` (n, ...)."""
    flat = shapes.reshape(len(shapes), -1).astype(np.float32)
    overlaps = flat @ flat.T
    return 2 * overlaps / (np.diag(overlaps) + np.diag(overlaps)[:, None] + 1)


def _representatives(shapes: Array, count: int) -> list[int]:
    """Pick up to `count` boolean `shapes`, each time the one that best serves the rest."""
    likeness = _likeness(shapes.reshape(len(shapes), -1)[:, ::3])
    chosen: list[int] = []
    served = np.zeros(len(shapes))
    while len(chosen) < count:
        gains = np.maximum(likeness - served, 0).sum(axis=1)
        if chosen and gains.max() < 0.01:
            break
        chosen.append(int(gains.argmax()))
        served = np.maximum(served, likeness[chosen[-1]])
    return chosen


def _distances(drawings: Array, frame: Grid, scales: Array, cell: float) -> Array:
    """Return each template's signed distance at each scale, in cells: (m * n, *odd sides)."""
    reach = np.ceil(frame.corners.max(axis=0) * scales.max() / cell + 3).astype(int)
    cells = Grid(tuple(2 * reach + 1), homogeneous(cell * np.eye(frame.ndim), -cell * reach))
    margin = math.ceil(8 * cell / frame.spacing[0])
    padded = Grid(
        tuple(n + 2 * margin for n in frame.shape),
        frame.affine @ homogeneous(np.eye(frame.ndim), -margin),
    )
    maps = []
    for drawing in drawings:
        template = Template(signed_distance(np.pad(drawing > 0, margin), frame.spacing), padded)
        maps += [template.on(cells, Pose.at(np.zeros(frame.ndim), s)) / cell for s in scales]
    return np.array(maps, np.float32)
