"""Experiments on masks alone."""

import time

import numpy as np
from scipy import ndimage
from scipy.stats import spearmanr

import shapeprior as sp
from manifold_experiments import Bench, Results, mean_dice, picture_rows
from shapeprior.cohort.synthetic import worm
from shapeprior.grid.geometry import Array
from shapeprior.grid.overlay import overlay
from shapeprior.grid.pose import Pose
from shapeprior.model.repairing import repair_mask
from shapeprior.model.shapes import LabelShape
from shapeprior.report.learned import embedding_figure, walks_figure
from shapeprior.report.silhouettes import MADE, SHAPE, gallery
from shapeprior.shape.alignment import centre_and_covariance
from shapeprior.shape.distance import signed_distance
from shapeprior.shape.prior import ShapePrior
from shapeprior.shape.tracker import Tracker

CARS = "turntable-cars"


def damaged(mask: sp.Image, random: np.random.Generator, share: float = 0.05) -> sp.Image:
    """Cut a round bite and add a round leak, each that share of the object, on its boundary."""
    inside, result = mask.array > 0, mask.array.copy()
    boundary, count = np.argwhere(inside & ~ndimage.binary_erosion(inside)), share * inside.sum()
    points = mask.grid.points()
    for side in (inside, ~inside):
        centre = tuple(boundary[random.integers(len(boundary))])
        away = np.linalg.norm(points - points[centre], axis=-1)
        ball = side & (away <= np.partition(away[side], int(count))[int(count)])
        result[ball] = 0 if side is inside else mask.array[centre]
    return mask.with_array(result)


def tracked(prior: ShapePrior, mask: sp.Image) -> Tracker:
    tracker = prior.track(mask.grid)
    tracker.target(np.float32(0.5) - (mask.array > 0))
    return tracker


def views(bench: Bench) -> Results:
    """A silhouette matches or mirrors those at -a, 180° - a and 180° + a."""
    shape = bench.model(CARS).shapes[0]
    train, test = (
        np.array([round(int(path.stem[-3:]) / 22.5) for path in bench.files(CARS, split)])
        for split in ("train", "test")
    )
    places = np.array([tracked(shape.prior, m).coordinates for m in bench.masks(CARS, "test")])
    gaps = np.linalg.norm(places[:, None] - shape.prior.embedding.coordinates, axis=-1)
    errors = np.abs(np.abs(train[gaps.argmin(axis=1)] % 8 - 4) - np.abs(test % 8 - 4))
    yield "Nearest example within one view", f"{np.sum(errors <= 1)} of {len(errors)}"
    yield "Nearest example at the same view", f"{np.sum(errors == 0)} of {len(errors)}"
    bench.save(embedding_figure(shape), "cars-embedding")
    bench.save(walks_figure(shape), "cars-walks")


def volumes(bench: Bench) -> Results:
    """Size is taken out before embedding, so volume shows only through how swollen a shape is."""
    train = bench.masks("ventricles", "train")
    for masks in (train, train + bench.masks("ventricles", "test")):
        both = [mask.with_array(mask.array > 0) for mask in masks]
        for name, value, own in (
            ("label 51", 51, masks),
            ("label 52", 52, masks),
            ("both", 1, both),
        ):
            shape = LabelShape.learn(value, own)
            sizes = [np.sum(mask.array == value) * mask.grid.cell_volume for mask in own]
            ranks = [spearmanr(sizes, axis)[0] for axis in shape.prior.embedding.coordinates.T[:2]]
            measure = (
                f"Rank correlation of coordinates 1 and 2 with volume, {len(own)} masks, {name}"
            )
            yield measure, "; ".join(f"{rank:.2f}" for rank in ranks)
            bench.save(embedding_figure(shape), f"ventricles-{len(own)}-embedding-{value}")


def ellipsoid(bench: Bench) -> Results:
    shape = bench.model("ventricles").shapes[0]
    prior, manifold = shape.prior, shape.prior.manifold
    centre, covariance = centre_and_covariance(
        prior.maps[prior.representatives(1)[0]] < 0, prior.frame
    )
    offsets = prior.frame.points() - centre
    inside = np.vecdot(offsets @ np.linalg.inv(covariance), offsets) < 5
    start = signed_distance(inside, prior.frame.spacing)
    place = manifold.embed(start)
    weights, spread = manifold.triangulation.weights(place), prior.embedding.coordinates.std(axis=0)
    results = {
        "Constant embedding": manifold.attracted(
            start, manifold.space.squared_distances(start), weights
        ),
        "Weighted mean": manifold.weighted_mean(place),
    }
    for name, phi in results.items():
        drift = np.linalg.norm(manifold.embed(phi) - place) / np.linalg.norm(spread)
        yield f"{name}: drift over the embedding's spread", f"{drift:.2%}"
    made = [(phi, name, MADE) for name, phi in {"Ellipsoid": start, **results}.items()]
    corners = [
        (prior.maps[n], f"Example {shape.examples[n]}: {weights[n]:.2f}", SHAPE)
        for n in np.flatnonzero(weights)
    ]
    bench.save(gallery([made, corners], "An ellipsoid projected onto the ventricles"), "ellipsoid")


def neighbours(bench: Bench) -> Results:
    """Each mask has a bite and a leak of 15%; the nearest examples are chosen for it both ways."""
    prior, random, rows = bench.model(CARS).shapes[0].prior, np.random.default_rng(0), []
    gaps: dict[str, list[float]] = {"the embedding": [], "raw distance": [], "the true shape": []}
    for mask in bench.masks(CARS, "test"):
        true, broken = (
            prior.map_of(m, tracked(prior, m).pose) for m in (mask, damaged(mask, random, 0.15))
        )
        to_truth, squared = (prior.manifold.space.squared_distances(m) for m in (true, broken))
        embedded = np.square(prior.embedding.coordinates - prior.embedding.extend(squared)).sum(1)
        chosen = [ranking.argsort()[:3] for ranking in (embedded, squared, to_truth)]
        for name, best in zip(gaps, chosen, strict=True):
            gaps[name].append(np.sqrt(to_truth[best]).mean())
        shown = zip(("Embedding", "Raw distance"), chosen, strict=False)
        found = [(prior.maps[n], name, SHAPE) for name, best in shown for n in best]
        rows.append([(true, "True", "0.5"), (broken, "Damaged", MADE), *found])
    for name, values in gaps.items():
        yield f"True shape's distance to 3 neighbours chosen by {name}", f"{np.mean(values):.2f} px"
    bench.save(gallery(rows[:: len(rows) // 5 + 1], "Neighbours of damaged masks"), "neighbours")


def repair(bench: Bench) -> Results:
    """Each mask is damaged three times over, at other points."""
    for task in (CARS, "hippocampus"):
        model, random = bench.model(task), np.random.default_rng(0)
        scores, pictures = [], {"Damaged": [], "Repaired": []}
        for mask in bench.masks(task, "test"):
            sound = repair_mask(model, mask).mask
            for _ in range(3):
                broken = damaged(mask, random)
                versions = broken.array, repair_mask(model, broken).mask, sound
                scores.append([mean_dice(one, mask.array, model.labels) for one in versions])
            truth = mask.with_array((mask.array > 0) * np.uint8(110))
            for row, version in zip(pictures.values(), versions, strict=False):
                row.append(overlay(truth, version, model.labels))
        before, after, sound = np.mean(scores, axis=0)
        left = f"{(1 - after) / (1 - before):.0%} of the error is left"
        yield f"`{task}`: Dice, damaged → repaired", f"{before:.3f} → {after:.3f}; {left}"
        yield f"`{task}`: Dice of undamaged masks", f"{sound:.4f}"
        count = 6 if model.ndim == 2 else 3
        bench.save(picture_rows({k: v[:count] for k, v in pictures.items()}), f"repair-{task}")


def many_masks(bench: Bench) -> Results:
    random = np.random.default_rng(0)

    def flat() -> Array:
        pose = Pose.at(random.uniform(-5, 5, 2), random.uniform(0.9, 1.05), random.normal(0, 0.1))
        return worm(random.random(), pose)

    def solid() -> Array:
        x, y, z = np.ogrid[-32:32, -24:24, -20:20]
        length, width, depth, bend = random.uniform([22, 8, 6, 0], [29, 12, 10, 0.02])
        return (x / length) ** 2 + ((y + 4 - bend * x**2) / width) ** 2 + (z / depth) ** 2 < 1

    for name, draw in {"128×128": flat, "64×48×40": solid}.items():
        masks, query, steps = [draw() for _ in range(1000)], sp.Image(draw()), []
        phi, trust = signed_distance(query.array), np.indices(query.shape)[0] % 64 > 20
        for count in (50, 1000):
            begun = time.process_time()
            prior = sp.learn(masks[:count], jobs=1).shapes[0].prior
            learning, tracker, times = (
                time.process_time() - begun,
                prior.track(query.grid, trust),
                [],
            )
            for _ in range(9):
                begun = time.process_time()
                tracker.target(phi)
                times.append(1000 * (time.process_time() - begun))
            steps.append(np.median(times))
        yield f"Learning from 1,000 masks of {name}", f"{learning:.1f} s"
        yield "A prior step with 50 → 1,000 of them", "{:.0f} ms → {:.0f} ms".format(*steps)
