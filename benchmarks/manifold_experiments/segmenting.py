"""Experiments on images."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

import shapeprior as sp
from manifold_experiments import Bench, Results, mean_dice, picture_rows
from shapeprior.grid.geometry import Array
from shapeprior.grid.overlay import overlay
from shapeprior.model.manifold_method import segment_with_shapes
from shapeprior.model.outlining import paint
from shapeprior.shape.distance import signed_distance
from shapeprior.shape.metrics import dice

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
            found = [
                outlined(model, image, prior_weight=w, term=term, start="ellipse") for w in (0, 1)
            ]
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
    """Each kind of prior completes the true mask under the cover, so appearance plays no part."""
    kinds = [(kind, bending) for bending in (False, True) for kind in PRIORS]
    for task in OCCLUDED:
        model, scores = bench.model(task), []
        variants = [
            [
                replace(s.prior, settings=replace(s.prior.settings, prior=kind, bending=bending))
                for s in model.shapes
            ]
            for kind, bending in kinds
        ]
        for (clean, truth), (covered, _) in zip(
            bench.pairs(task, "test"), bench.pairs(task, "occluded"), strict=True
        ):
            hidden = ndimage.binary_closing((clean.as_float() != covered.as_float()).any(axis=-1))
            for shape, *own in zip(model.shapes, *variants, strict=True):
                whole = truth == shape.value
                seen = whole & ~hidden
                phi = signed_distance(seen, clean.spacing)
                targets = (prior.track(clean.grid, ~hidden).target(phi) for prior in own)
                found = [seen, *(seen | (hidden & (target < 0)) for target in targets)]
                scores.append([dice(mask, whole) for mask in found])
        off, *means = (f"{mean:.3f}" for mean in np.mean(scores, axis=0))
        measure = f"Occluded `{task}`: no prior; {', '.join(PRIORS)}; the same with bending"
        yield measure, f"{off}; {', '.join(means[:3])}; {', '.join(means[3:])}"
