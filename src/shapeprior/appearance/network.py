"""A trained U-Net as plain arrays. PyTorch is imported only when it runs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.appearance.evidence import Evidence
from shapeprior.grid.geometry import Array

_WIDTHS = {2: (16, 32, 48, 64, 64), 3: (24, 40, 56, 64)}


@dataclass(frozen=True, eq=False)
class Level:
    """One resolution of the U-Net: its channels, and its stride and kernel along each axis."""

    width: int
    stride: tuple[int, ...]
    kernel: tuple[int, ...]


def plan_levels(spacing: Array) -> tuple[Level, ...]:
    """Halve the resolution at every level, along a thick axis only once the others catch up.

    No level works at full resolution: that would take most of the time, and the first level's
    channels carry the fine detail to the output.
    """
    levels = []
    for width in _WIDTHS[len(spacing)]:
        stride = np.where(spacing < 1.6 * spacing.min(), 2, 1)
        spacing = spacing * stride
        kernel = np.where(spacing < 1.4 * spacing.min(), 3, 1)
        levels.append(Level(width, tuple(stride.tolist()), tuple(kernel.tolist())))
    return tuple(levels)


@dataclass(frozen=True, eq=False)
class Network:
    """Each convolution's `weights` (outputs, *kernel, inputs) and `biases`, in the order of use."""

    levels: tuple[Level, ...]
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    def predict(self, inputs: Array) -> Evidence:
        """Return the evidence for `inputs` (*shape, channels)."""
        from shapeprior.appearance.unet import predict

        chances = predict(self, inputs)
        return Evidence(np.ascontiguousarray(np.moveaxis(chances[1:-1], 0, -1)), chances[-1])


def network_inputs(values: Array, shape: tuple[int, ...] | None, start: Array | int = 0) -> Array:
    """Append to `values` (*patch, channels) each pixel's place in a frame of `shape`, and a flag.

    The patch begins at the frame's index `start`. A whole scene has no `shape` and no places.
    """
    *patch, channels = values.shape
    inputs = np.zeros((*patch, channels + len(patch) + 1), np.float32)
    inputs[..., :channels] = values
    if shape is not None:
        inputs[..., -1] = 1
        starts = np.broadcast_to(start, len(patch))
        ramps = [
            (s + np.arange(p) + 0.5) * 3 / n - 1.5
            for s, p, n in zip(starts, patch, shape, strict=True)
        ]
        for axis, ramp in enumerate(np.ix_(*ramps)):
            inputs[..., channels + axis] = ramp
    return inputs
