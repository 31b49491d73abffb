"""How the U-Net's layers connect, for PyTorch's tensors in training and NumPy's arrays in use."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapeprior.appearance.network import Level
from shapeprior.grid.geometry import Array

Features = Any
"""A tensor or an array of shape (n, channels, *shape)."""

Convolve = Callable[[Features, int, tuple[int, ...], tuple[int, ...]], Features]
"""Applies the next convolution to features, given its output channels, kernel and stride."""


@dataclass(frozen=True)
class Wiring:
    """The U-Net in one array library's operations.

    `rectify` zeroes negative values in place, `enlarge` repeats each sample along the spatial
    axes, and `permute` reorders axes.
    """

    rectify: Callable[[Features], Features]
    enlarge: Callable[[Features, tuple[int, ...]], Features]
    permute: Callable[[Features, tuple[int, ...]], Features]

    def forward(
        self,
        inputs: Features,
        levels: tuple[Level, ...],
        outputs: int,
        hidden: Convolve,
        last: Convolve,
    ) -> Features:
        """Turn `inputs` (n, channels, *shape) into logits (n, outputs, *shape)."""
        ones = (1,) * (inputs.ndim - 2)

        def residual(features: Features, level: Level) -> Features:
            return features + self.rectify(hidden(features, level.width, level.kernel, ones))

        features, skips = inputs, []
        for depth, level in enumerate(levels):
            # A kernel of 4 at stride 2 keeps the coarse samples centred on the fine ones.
            first = tuple(
                s + 2 if depth == 0 else s if s > 1 else k
                for s, k in zip(level.stride, level.kernel, strict=True)
            )
            features = self.rectify(hidden(features, level.width, first, level.stride))
            if depth or len(ones) == 3:
                features = residual(features, level)
            if depth > 1:
                features = residual(features, level)
            skips.append(features)
        for level, below, skip in zip(levels[-2::-1], levels[:0:-1], skips[-2::-1], strict=True):
            features = self.enlarge(hidden(features, level.width, ones, ones), below.stride)
            features = residual(skip + features, level)
        stride = levels[0].stride
        return self.unfold(last(features, outputs * math.prod(stride), ones, ones), stride)

    def unfold(self, blocks: Features, stride: tuple[int, ...]) -> Features:
        """Spread each coarse sample's channels over the fine samples that it stands for."""
        count, _, *sides = blocks.shape
        ndim = len(sides)
        order = [axis for k in range(ndim) for axis in (2 + ndim + k, 2 + k)]
        fine = [side * step for side, step in zip(sides, stride, strict=True)]
        split = blocks.reshape(count, -1, *stride, *sides)
        return self.permute(split, (0, 1, *order)).reshape(count, -1, *fine)


def padding(kernel: tuple[int, ...], stride: tuple[int, ...]) -> list[int]:
    """Return the zeros on both ends of each axis that leave one output for each stride."""
    return [(k - s) // 2 for k, s in zip(kernel, stride, strict=True)]


def total_stride(levels: tuple[Level, ...]) -> Array:
    """Return the multiple that each side of an input must be."""
    return np.prod([level.stride for level in levels], axis=0)
