"""Experiments on plain vectors."""

import resource
import time

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from scipy.stats import spearmanr
from sklearn.datasets import make_swiss_roll

from manifold_experiments import Bench, Results
from shapeprior.manifold.estimator import DiffusionMap


def paraboloid(bench: Bench) -> Results:
    def lifted(plane: np.ndarray) -> np.ndarray:
        return np.column_stack([plane, np.square(plane).sum(axis=1) / 2])

    random = np.random.default_rng(1)
    clean = lifted(random.uniform(-1, 1, (1100, 2)))
    queries, noisy = np.split(clean + random.normal(0, 0.07, clean.shape), [100])
    surface = KDTree(lifted(np.mgrid[-1.5:1.5:600j, -1.5:1.5:600j].reshape(2, -1).T))
    model = DiffusionMap(2).fit(noisy)
    denoised, projected = model.denoise(), model.project(queries)
    before, after, start, end = (
        surface.query(cloud)[0].mean() for cloud in (noisy, denoised, queries, projected)
    )
    yield "Mean distance to the surface, noisy → denoised", f"{before:.4f} → {after:.4f}"
    ranges, spreads = (f(denoised, axis=0) / f(clean[100:], axis=0) for f in (np.ptp, np.std))
    yield (
        "Share of the true extent, worst axis: range; deviation",
        f"{ranges.min():.1%}; {spreads.min():.1%}",
    )
    yield "Mean distance of new points, before → projected", f"{start:.4f} → {end:.4f}"
    drift = np.linalg.norm(model.transform(projected) - model.transform(queries), axis=1)
    drift /= np.sqrt(model.embedding_.var(axis=0).sum())
    yield (
        "Their drift over the embedding's spread",
        f"{drift.mean():.2%}, at most {drift.max():.2%}",
    )

    figure = Figure(figsize=(13, 4.5), layout="constrained")
    clouds = {"Noisy": noisy, "Denoised": denoised, "New points, projected": denoised}
    for number, (title, cloud) in enumerate(clouds.items(), 1):
        axes = figure.add_subplot(1, 3, number, projection="3d", title=title, elev=12)
        axes.scatter(*cloud.T, c=model.embedding_[:, 0], s=4 if number < 3 else 1)
    for pair in zip(queries, projected, strict=True):
        axes.plot(*np.transpose(pair), color="red", marker=".", markevery=[1], linewidth=1)
    bench.save(figure, "paraboloid")


def loop(bench: Bench) -> Results:
    """The densest part has four times the samples of the thinnest."""
    angles = np.random.default_rng(1).uniform(0, 2 * np.pi, 500)
    angles += 0.6 * np.sin(angles)
    held_out, ring = np.split(np.column_stack([np.cos(angles), np.sin(angles)]), [100])
    figure = Figure(figsize=(12, 4), layout="constrained")
    panels = figure.subplots(1, 3, subplot_kw={"aspect": "equal"})
    panels[0].scatter(*ring.T, c=angles[100:], s=6, cmap="hsv")
    panels[0].set_title("Samples")
    for axes, kind in zip(panels[1:], ("random-walk", "diffusion"), strict=True):
        model = DiffusionMap(2, embedding=kind).fit(ring)
        radii = np.linalg.norm(model.embedding_, axis=1)
        radii /= radii.mean()
        yield f"Radius about its mean, {kind}", f"{radii.min() - 1:+.1%} to {radii.max() - 1:+.1%}"
        axes.scatter(*model.embedding_.T, c=angles[100:], s=6, cmap="hsv")
        axes.set_title(kind)
    misses = np.linalg.norm(model.inverse_transform(model.transform(held_out)) - held_out, axis=1)
    yield "Largest miss of a held-out point's round trip", f"{misses.max():.2%} of the radius"
    bench.save(figure, "loop")


def many_points(bench: Bench) -> Results:
    roll, along = make_swiss_roll(100_000, noise=0.05, random_state=0)
    begun = time.process_time()
    first = DiffusionMap().fit_transform(roll)[:, 0]
    seconds = time.process_time() - begun
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    yield "Fitting a 100,000-point swiss roll", f"{seconds:.1f} s, {peak:.2f} GB"
    yield "Rank correlation with its angle", f"{abs(spearmanr(first, along)[0]):.3f}"
