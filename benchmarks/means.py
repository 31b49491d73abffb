"""Measure mean images and classes, and print Markdown tables. Times are CPU seconds.

planted  A drawn template under the random model with noise: the error of each estimator.
digits   20 training and 100 test images a digit, in seeded draws from DATA/digits.npz.
faces    1, 3 or 5 training photos of each of 40 people, in seeded draws from DATA/faces.npz.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapeprior.atlas.classifier import TemplateClassifier
from shapeprior.atlas.means import mean_image
from shapeprior.deform.simulation import simulate

ESTIMATORS = [
    (10, {}),
    (30, {}),
    (100, {}),
    (30, {"basis": "none"}),
    (30, {"method": "stochastic-em"}),
]


def table(header, rows):
    for row in (header, ["---"] * len(header)):
        print(f"| {' | '.join(row)} |")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def planted(options):
    y, x = np.indices((64, 64)) / 63 - 0.5
    parts = [(0, 0, 0.38, 0.3, 0.6), (-0.1, -0.12, 0.06, 0.06, 0.4), (-0.1, 0.12, 0.06, 0.06, 0.4)]
    parts.append((0.18, 0, 0.04, 0.14, -0.5))
    truth = sum(
        level / (1 + np.exp((np.hypot((y - cy) / ry, (x - cx) / rx) - 1) * min(ry, rx) * 120))
        for cy, cx, ry, rx, level in parts
    )

    def rows():
        for count, settings in ESTIMATORS:
            errors = []
            for seed in range(min(options.draws, 3)):
                images, _ = simulate(truth, count, amplitude=0.1, noise=0.1, seed=seed)
                mean = mean_image(images, jobs=1, **settings)
                errors.append(
                    [np.mean((m.array - truth) ** 2) for m in (mean.image, mean.pixel_mean)]
                )
            ours, plain = np.mean(errors, axis=0)
            roots = f"{ours**0.5:.4f}", f"{plain**0.5:.4f}"
            yield count, settings or "defaults", *roots, f"{ours / plain:.2f}"

    table(["Images", "Settings", "RMS error", "Pixel mean's", "Ratio of squared errors"], rows())


def classes(splits, choices):
    """Yield each classifier's error over `splits` of (images, classes, test images, classes)."""
    found = {}
    for images, labels, tests, truth in splits:
        means = np.stack([images[labels == label].mean(axis=0) for label in np.unique(labels)])
        nearest = [((means - test) ** 2).sum(axis=(1, 2)).argmin() for test in tests]
        found.setdefault("pixel means", []).append((np.mean(nearest != truth), 0, 0))
        for choice in choices:
            begun = time.process_time()
            model = TemplateClassifier(choice).fit(images, labels)
            learning = time.process_time() - begun
            for deformed in ("mean", "image") if choice == 1 else ("mean",):
                name = f"means={choice!r}" if choice else "defaults"
                if deformed == "image":  # the means are the same in either direction
                    model.model_ = replace(model.model_, deformed=deformed)
                    name += ", deformed='image'"
                begun = time.process_time()
                error = 1 - model.score(tests, truth)
                found.setdefault(name, []).append((error, learning, time.process_time() - begun))
    for name, runs in found.items():
        error, learning, testing = np.mean(runs, axis=0)
        each = " ".join(f"{100 * run[0]:.1f}" for run in runs)
        yield name, f"{error:.1%}", each, f"{learning:.1f} s", f"{testing:.1f} s"


def shuffled(labels, rng):
    """Return the indices of each class, in random order."""
    return [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]


def digits(options):
    data = dict(np.load(options.data / "digits.npz"))

    def split(rng):
        for part, count in ("train", 20), ("test", 100):
            chosen = np.concatenate([i[:count] for i in shuffled(data[f"{part}_labels"], rng)])
            yield from (data[f"{part}_images"][chosen], data[f"{part}_labels"][chosen])

    splits = (split(np.random.default_rng(seed)) for seed in range(options.draws))
    table(
        ["Classifier", "Error", "By draw", "Learning", "Testing"],
        classes(splits, [None, 1, "auto"]),
    )


def faces(options):
    data = np.load(options.data / "faces.npz")
    images, labels = data["images"], data["labels"]

    def split(count, seed):
        order = np.array(shuffled(labels, np.random.default_rng(seed)))
        train, test = order[:, :count].ravel(), order[:, 5:].ravel()
        return images[train], labels[train], images[test], labels[test]

    rows = (
        (count, *row)
        for count in (1, 3, 5)
        for row in classes((split(count, seed) for seed in range(options.draws)), [None])
    )
    table(["Photos", "Classifier", "Error", "By draw", "Learning", "Testing"], rows)


def main():
    studies = {study.__name__: study for study in (planted, digits, faces)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of the .npz files")
    parser.add_argument("--draws", type=int, default=5, metavar="N", help="at most 3 for planted")
    options = parser.parse_args()
    if options.study != "planted" and options.data is None:
        parser.error(f"{options.study} needs --data")
    studies[options.study](options)


if __name__ == "__main__":
    main()
