"""A small read-out of a backbone's features, whose coarse maps the U-Net then sharpens."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from shapeprior.appearance.backbone import backbone_features
from shapeprior.appearance.views import View
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import downsample, resample

_SPLIT = 3  # a cell's features also tell which of its ninths the object takes
_UNITS, _BATCH = 128, 512
_RATE, _DECAY = 3e-3, 0.1


@dataclass(frozen=True, eq=False)
class Probe:
    """A perceptron for the `backbone` of that hub name or folder.

    `hidden` is (features + 1, units) and `weights` (units + 1, outputs), with the biases last.
    Model format 1 has no hidden layer: its `weights` turn the deepest features into shares.
    """

    backbone: str
    weights: Array
    hidden: Array | None = None

    @classmethod
    def fit(
        cls, backbone: str, described: Sequence[tuple[View, Array]], steps: int, rng: Generator
    ) -> Probe:
        """Learn from views and their features (rows, columns, features)."""
        import torch
        from torch.nn import functional

        from shapeprior.appearance.unet import one_thread

        cells = [_seen_cells(view, features) for view, features in described]
        stacks = [torch.from_numpy(f.reshape(-1, f.shape[-1])) for _, f in described]
        sizes = np.array([len(places) for places, _ in cells], float)

        def batch() -> tuple[torch.Tensor, torch.Tensor]:
            inputs, targets = [], []
            for number in rng.choice(len(cells), 32, p=sizes / sizes.sum()):
                places, shares = cells[number]
                picks = rng.integers(len(places), size=_BATCH // 32)
                inputs.append(stacks[number][places[picks]])
                targets.append(shares[picks])
            return torch.cat(inputs).float(), torch.from_numpy(np.concatenate(targets))

        def layer(inputs: int, outputs: int) -> torch.Tensor:
            values = rng.uniform(-1, 1, (inputs + 1, outputs)) / np.sqrt(inputs)
            return torch.tensor(values, dtype=torch.float32, requires_grad=True)

        with one_thread():
            spread, centre = torch.std_mean(torch.cat([batch()[0] for _ in range(16)]), dim=0)
            spread += 1e-3
            hidden, last = layer(len(centre), _UNITS), layer(_UNITS, cells[0][1].shape[1])
            adam = torch.optim.AdamW([hidden, last], weight_decay=_DECAY, fused=True)
            for step in range(steps):
                inputs, targets = batch()
                units = torch.addmm(hidden[-1], inputs.sub_(centre).div_(spread), hidden[:-1])
                logits = torch.addmm(last[-1], units.relu(), last[:-1])
                functional.binary_cross_entropy_with_logits(logits, targets).backward()
                adam.param_groups[0]["lr"] = _RATE * min((step + 1) / 30, 1 - step / steps)
                adam.step()
                adam.zero_grad()
            first = hidden.detach()
            first[:-1] /= spread[:, None]
            first[-1] -= centre @ first[:-1]
        return cls(backbone, last.detach().numpy(), first.numpy())

    @classmethod
    def mean(cls, probes: Sequence[Probe]) -> Probe:
        """Return one wider perceptron whose logits are the mean of those of `probes`."""
        weights = [probe.weights / len(probes) for probe in probes]
        last = np.vstack([*(w[:-1] for w in weights), sum(w[-1] for w in weights)])
        hidden = [probe.hidden for probe in probes if probe.hidden is not None]
        return cls(probes[0].backbone, last, np.hstack(hidden))

    def with_hints(self, values: Array, features: Array | None = None) -> Array:
        """Append to `values` (rows, columns, channels) maps of the visible labels and covers."""
        if features is None:
            features = backbone_features(self.backbone, values)
        rows, columns, _ = features.shape
        cells = features.reshape(rows * columns, -1).astype(np.float32, copy=False)
        if self.hidden is None:
            cells = _affine(cells[:, 1 - len(self.weights) :], self.weights)
        else:
            cells = expit(_affine(np.maximum(_affine(cells, self.hidden), 0), self.weights))
        parts = cells.reshape(rows, columns, _SPLIT, _SPLIT, -1).swapaxes(1, 2)
        grid = Grid.regular(values.shape[:2])
        coarse = grid.resized((rows * _SPLIT, columns * _SPLIT))
        hints = resample(parts.reshape(*coarse.shape, -1), coarse, grid)
        return np.concatenate([values, 4 * hints - 1], axis=-1)


def _affine(inputs: Array, weights: Array) -> Array:
    return inputs @ weights[:-1] + weights[-1]


def _seen_cells(view: View, features: Array) -> tuple[Array, Array]:
    """Return the flat indices of the cells within the image, and what a probe should say there."""
    rows, columns, _ = features.shape
    covered = view.covered[..., None]
    wanted = np.concatenate([view.labels * (1 - covered), covered], axis=-1)
    parts = downsample(wanted, view.grid, view.grid.resized((rows * _SPLIT, columns * _SPLIT)))
    targets = parts.reshape(rows, _SPLIT, columns, _SPLIT, -1).swapaxes(1, 2)
    seen = resample(view.seen, view.grid, view.grid.resized((rows, columns)))
    places = np.flatnonzero(seen >= seen.max() / 2)
    return places, targets.reshape(rows * columns, -1)[places]
