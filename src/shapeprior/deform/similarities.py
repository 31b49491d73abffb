"""Measures of how badly a warped image matches a fixed one. Lower is better."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from shapeprior.deform.splines import Matrix, contract, expand, spline_basis
from shapeprior.grid.geometry import Array

Mismatch = Callable[[Array], tuple[float, Array]]
"""Takes warped values (channels, *shape), and returns the cost and its gradient by them."""


class Similarity(Protocol):
    def against(self, fixed: Array, weights: Array | None) -> Mismatch:
        """Prepare for float32 `fixed` (channels, *shape), with `weights` (*shape) of 0 to 1."""


@dataclass(frozen=True)
class SquaredDifference:
    """The weighted mean, over samples and channels, of the squared difference."""

    def against(self, fixed: Array, weights: Array | None) -> Mismatch:
        shares = 2 * _shares(fixed, weights)

        def mismatch(warped: Array) -> tuple[float, Array]:
            difference = warped - fixed
            pull = difference * shares
            return float(np.vdot(pull, difference)) / 2, pull

        return mismatch


@dataclass(frozen=True)
class LocalCorrelation:
    """One less the mean correlation in overlapping windows: blind to local gain and offset.

    Windows are cubic B-splines `gap` samples apart, and four gaps wide. `floor` is a standard
    deviation, on intensities of about 0 to 1, below which a window counts as flat.
    """

    gap: float = 2.5
    floor: float = 0.02

    def against(self, fixed: Array, weights: Array | None) -> Mismatch:
        windows = _windows(fixed.shape[1:], self.gap)
        weights = np.ones_like(fixed[0]) if weights is None else weights
        mass = contract(weights[None], windows)
        per_mass = 1 / np.maximum(mass, 1e-6)
        shares = mass / max(float(mass.sum()) * len(fixed), 1e-6)
        weighted = fixed * weights
        fixed_mean = contract(weighted, windows) * per_mass
        fixed_spread = contract(weighted * fixed, windows) * per_mass - fixed_mean**2
        fixed_spread = np.maximum(fixed_spread, 0) + self.floor**2

        def mismatch(warped: Array) -> tuple[float, Array]:
            seen = warped * weights
            mean = contract(seen, windows) * per_mass
            spread = contract(seen * warped, windows) * per_mass - mean**2
            spread = np.maximum(spread, 0) + self.floor**2
            joint = contract(seen * fixed, windows) * per_mass - mean * fixed_mean
            scale = shares / np.sqrt(spread * fixed_spread)
            by_joint = -scale * per_mass
            by_spread = -by_joint * joint / spread
            pull = expand(by_joint, windows) * weighted
            pull += expand(by_spread, windows) * seen
            pull -= expand(by_joint * fixed_mean + by_spread * mean, windows) * weights
            return 1 - float(np.vdot(scale, joint)), pull

        return mismatch


@dataclass(frozen=True)
class MutualInformation:
    """Minus the mutual information, in nats a channel, of intensities between 0 and 1.

    Each warped value spreads over three of `bins` bins, which makes the cost smooth.
    """

    bins: int = 24

    def against(self, fixed: Array, weights: Array | None) -> Mismatch:
        shares = np.broadcast_to(_shares(fixed, weights), fixed.shape).ravel() * len(fixed)
        bins, top = self.bins, self.bins - 3
        rows = np.rint(np.clip(fixed, 0, 1) * (bins - 1)).astype(int).reshape(len(fixed), -1)
        starts = ((rows + bins * np.arange(len(fixed))[:, None]) * bins).ravel()
        length = len(fixed) * bins * bins

        def mismatch(warped: Array) -> tuple[float, Array]:
            clipped = np.clip(warped, 0, 1).ravel()
            nearest = np.rint(clipped * top)
            past = clipped * top - nearest
            cells = starts + nearest.astype(int)
            taps = (0.5 - past) ** 2 / 2, 0.75 - past**2, (0.5 + past) ** 2 / 2
            counts = [np.bincount(cells + i, shares * tap, length) for i, tap in enumerate(taps)]
            joint = np.add.reduce(counts).reshape(-1, bins, bins) + 1e-12
            apart = joint.sum(1, keepdims=True) * joint.sum(2, keepdims=True)
            cost = (np.log(apart / joint) / len(fixed)).ravel().astype(np.float32)
            middle = cost[cells + 1]
            slope = (cost[cells] - middle) * (past - 0.5) + (cost[cells + 2] - middle) * (
                past + 0.5
            )
            pull = slope * shares * top * (clipped == warped.ravel())
            return float(joint.ravel() @ cost), pull.reshape(fixed.shape)

        return mismatch


def _shares(fixed: Array, weights: Array | None) -> Array | np.float32:
    """Return each sample's weight, scaled to sum to 1 over samples and channels."""
    if weights is None:
        return np.float32(1 / fixed.size)
    return weights / max(float(weights.sum()) * len(fixed), 1e-6)


@lru_cache(maxsize=16)
def _windows(shape: tuple[int, ...], gap: float) -> list[Matrix]:
    return [spline_basis((np.arange(n) + 0.5) / n, max(round(n / gap), 1)) for n in shape]
