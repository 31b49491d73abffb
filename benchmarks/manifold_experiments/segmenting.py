"""Experiments on images."""

from dataclasses import replace

import numpy as np

import shapeprior as sp
from manifold_experiments import Bench, Results, mean_dice, picture_rows
from shapeprior.grid.geometry import Array
from shapeprior.grid.overlay import overlay
from shapeprior.model.manifold_method import segment_with_shapes
from shapeprior.model.outlining import outline_labels, paint

OCCLUDED = ("turntable-cars", "horses", "hippocampus", "ventricles")
PRIORS = ("manifold", "pca", "mean")


def outlined(model: sp.Model, image: sp.Image, **settings: object) -> Array:
    return paint(segment_with_shapes(model.shapes, image, **settings), image.grid)


def source(bench: Bench) -> Results:
    """From an ellipse, with the prior off and on. The scans get noise of 10% of their brightest."""
    random = np.random.default_rng(0)
    for task, term, noise in (("turntable-cars", "edge", 0), ("ventricles", "intensity", 0.1)):
        model, scores, pictures = bench.model(task), [], {"Prior off": [], "Prior on": []}
        for image, truth in bench.pairs(task, "occluded"):
            if noise:
                spread = noise * np.percentile(image.array, 99)
                image = image.with_array(image.array + random.normal(0, spread, image.shape))
            found = [outlined(model, image, prior_weight=w, term=term, start="ellipse") for w in (0, 1)]
            scores.append([mean_dice(mask, truth, model.labels) for mask in found])
            for row, mask in zip(pictures.values(), found, strict=True):
                row.append(overlay(image, mask, model.labels))
        off, on = np.transpose(scores)
        result = f"{off.mean():.3f} → {on.mean():.3f}; better in {np.sum(on > off)} of {len(on)}"
        yield f"Occluded `{task}`, {term} term: Dice, prior off → on", result
        stride = len(scores) // (6 if model.ndim == 2 else 2) + 1
        bench.save(picture_rows({k: v[::stride] for k, v in pictures.items()}), f"segment-{task}")


def masks_only(bench: Bench) -> Results:
    """The defaults of a model that was learned without images."""
    for task in sorted(path.parent.name for path in bench.data.glob("*/train")):
        model = bench.model(task)
        pairs = bench.pairs(task, "test")
        scores = [mean_dice(outlined(model, image), truth, model.labels) for image, truth in pairs]
        yield f"`{task}`: Dice on {len(scores)} test cases", f"{np.mean(scores):.3f}"


def priors(bench: Bench) -> Results:
    """Every kind of prior outlines the same evidence, from a model without a network."""
    for task in OCCLUDED:
        train = bench.data / task / "train"
        model = sp.learn(train / "masks", train / "images", network=False, jobs=1)
        weights, scores = model.calibration.weights, []
        variants = [(model.shapes, weights.with_prior(0))] + [
            ([with_settings(s, prior=kind, bending=bending) for s in model.shapes], weights)
            for bending in (True, False)
            for kind in PRIORS
        ]
        for image, truth in bench.pairs(task, "occluded"):
            seen = model.looks.sight(image, sum(shape.pieces for shape in model.shapes))
            found = (outline_labels(seen.evidence, seen.grid, *variant) for variant in variants)
            scores.append([mean_dice(paint(f, image.grid), truth, model.labels) for f in found])
        off, *means = (f"{mean:.3f}" for mean in np.mean(scores, axis=0))
        measure = f"Occluded `{task}`, {len(scores)} cases: no prior; {', '.join(PRIORS)}; unbent"
        yield measure, f"{off}; {', '.join(means[:3])}; {', '.join(means[3:])}"


def with_settings(shape, **changes):
    settings = replace(shape.prior.settings, **changes)
    return replace(shape, prior=replace(shape.prior, settings=settings))
