"""A linear read-out of a backbone's features, whose coarse maps the U-Net then sharpens."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.appearance.backbone import backbone_features
from shapeprior.appearance.views import View
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import downsample, resample

_SPLIT = 3  # a cell's features also tell which of its ninths the object takes
_RIDGE = 0.02


@dataclass(frozen=True, eq=False)
class Probe:
    """`weights` (features + 1, outputs) for the `backbone` of that hub name or folder."""

    backbone: str
    weights: Array

    @classmethod
    def solve(cls, backbone: str, moments: Array) -> Probe:
        """Fit by ridge regression to a sum of results of `probe_moments`."""
        size = len(moments)
        gram, cross = moments[:, :size].astype(float), moments[:, size:]
        spread = np.diag(gram) - gram[-1] ** 2 / gram[-1, -1]
        ridge = _RIDGE * np.append(np.full(size - 1, spread.mean()), 0) + 1e-6
        return cls(backbone, np.linalg.solve(gram + np.diag(ridge), cross).astype(np.float32))

    def with_hints(self, values: Array, features: Array | None = None) -> Array:
        """Append to `values` (rows, columns, channels) maps of the visible labels and covers."""
        if features is None:
            features = backbone_features(self.backbone, values)
        rows, columns, _ = features.shape
        cells = features @ self.weights[:-1] + self.weights[-1]
        parts = cells.reshape(rows, columns, _SPLIT, _SPLIT, -1).swapaxes(1, 2)
        grid = Grid.regular(values.shape[:2])
        coarse = grid.resized((rows * _SPLIT, columns * _SPLIT))
        hints = resample(parts.reshape(*coarse.shape, -1), coarse, grid)
        return np.concatenate([values, 4 * hints - 1], axis=-1)


def probe_moments(view: View, features: Array) -> Array:
    """Return Xᵀ[X Y] for one view: X its `features` and a constant, Y what they should say."""
    rows, columns, _ = features.shape
    covered = view.covered[..., None]
    wanted = np.concatenate([view.labels * (1 - covered), covered], axis=-1)
    parts = downsample(wanted, view.grid, view.grid.resized((rows * _SPLIT, columns * _SPLIT)))
    targets = parts.reshape(rows, _SPLIT, columns, _SPLIT, -1).swapaxes(1, 2)
    inputs = np.c_[features.reshape(rows * columns, -1), np.ones(rows * columns, np.float32)]
    seen = resample(view.seen, view.grid, view.grid.resized((rows, columns))).reshape(-1, 1)
    return (inputs * seen).T @ np.c_[inputs, targets.reshape(len(inputs), -1)]
