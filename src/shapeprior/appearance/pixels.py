"""A small perceptron that labels each pixel from its filter responses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from shapeprior.appearance.evidence import Evidence
from shapeprior.appearance.features import pixel_features
from shapeprior.appearance.views import View
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import in_parts

_CHUNK = 4096  # pixels whose activations stay in the cache


@dataclass(frozen=True, eq=False)
class PixelClassifier:
    """Tells background, each label and covers apart. Predicting needs only NumPy.

    `classes` names the outputs: 0 is background, 1 to `label_count` the labels, the next a cover.
    """

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    classes: Array
    label_count: int

    @classmethod
    def fit(
        cls, samples: Iterable[tuple[Array, Array]], label_count: int, epochs: int
    ) -> PixelClassifier:
        """Learn from the pairs that `training_pixels` returns."""
        from sklearn.neural_network import MLPClassifier

        features, classes = (np.concatenate(part) for part in zip(*samples, strict=True))
        centre, spread = features.mean(axis=0), features.std(axis=0) + 0.05
        features = (features - centre) / spread
        # No pass can meet this tolerance, so patience counts the passes. A limit on them would
        # warn, and warnings cannot be silenced safely in threads.
        perceptron = MLPClassifier((48, 24), alpha=0.02, tol=1e9, random_state=0, warm_start=True)
        for rate, batch, passes in ((6e-3, 512, epochs), (1e-3, 1024, epochs + 1 + epochs // 4)):
            perceptron.set_params(
                learning_rate_init=rate,
                batch_size=min(batch, len(classes)),
                n_iter_no_change=passes - 2,
            )
            perceptron.fit(features, classes)
        weights, biases = list(perceptron.coefs_), list(perceptron.intercepts_)
        biases[0] = biases[0] - (centre / spread) @ weights[0]
        weights[0] = weights[0] / spread[:, None]
        if len(biases[-1]) < len(perceptron.classes_):  # two classes share one logit
            weights[-1], biases[-1] = (
                np.pad(weights[-1], ((0, 0), (1, 0))),
                np.pad(biases[-1], (1, 0)),
            )
        return cls(tuple(weights), tuple(biases), perceptron.classes_, label_count)

    def predict(
        self, values: Array, spacing: Array, guess: Array | None = None, hints: Sequence[Array] = ()
    ) -> Evidence:
        """Classify normalised `values` (*shape, channels).

        `guess` (*shape, labels) is where the labels are expected, and stands in for the evidence
        under a cover. It and the further features `hints` (*shape) are needed as in training.
        """
        maps = [m.ravel() for m in (*_feature_maps(values, spacing, guess), *hints)]
        chances = np.zeros((self.label_count + 2, len(maps[0])), np.float32)

        def classify(start: int) -> None:
            run = slice(start, start + _CHUNK)
            layer = np.array([m[run] for m in maps], np.float32)
            for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
                layer = weight.T @ (np.maximum(layer, 0, out=layer) if depth else layer)
                layer += bias[:, None]
            layer = np.exp(layer - layer.max(axis=0))
            chances[self.classes, run] = layer / layer.sum(axis=0)

        in_parts(classify, range(0, len(maps[0]), _CHUNK))
        chances = chances.reshape(-1, *values.shape[:-1])
        labels, covered = np.ascontiguousarray(np.moveaxis(chances[1:-1], 0, -1)), chances[-1]
        if guess is not None:
            labels += covered[..., None] * guess
        return Evidence(labels, covered)


def training_pixels(
    view: View,
    guess: Array | None,
    count: int,
    rng: Generator,
    background: float,
    hints: Sequence[Array] = (),
) -> tuple[Array, Array]:
    """Draw `count` pixels: features (count, f) and classes (count,).

    `background` is the number drawn from anywhere for each one drawn near the object.
    """
    anything = view.labels.sum(axis=-1)
    spacing = view.grid.spacing
    near = np.minimum(8 * gaussian(anything + view.covered, 3 * spacing.min() / spacing), 1)
    if guess is not None:
        near = np.maximum(near, np.minimum(4 * guess.sum(axis=-1), 1))
    odds = np.cumsum((near + background * near.mean() + 1e-3) * (view.seen + 1e-6), dtype=float)
    picks = np.searchsorted(odds, np.sort(rng.random(count)) * odds[-1])
    shares = view.labels.reshape(anything.size, -1)[picks]
    # Drawing the class from the soft label keeps the probabilities true at thin parts.
    classes = (np.cumsum(shares, axis=1) < rng.random((count, 1))).sum(axis=1) + 1
    classes[classes > shares.shape[1]] = 0
    classes[view.covered.ravel()[picks] > 0.5] = shares.shape[1] + 1
    features = [m.ravel()[picks] for m in (*_feature_maps(view.values, spacing, guess), *hints)]
    return np.array(features, np.float32).T, classes


def _feature_maps(values: Array, spacing: Array, guess: Array | None) -> Iterable[Array]:
    yield from pixel_features(values, spacing)
    if guess is None:
        return
    shape = values.shape[:-1]
    for ramp in np.ix_(*(np.linspace(-1, 1, n, dtype=np.float32) for n in shape)):
        yield np.broadcast_to(ramp, shape)
    for chance in np.moveaxis(guess, -1, 0):
        yield chance
        yield np.sqrt(gaussian(chance, 3 * spacing.min() / spacing))
