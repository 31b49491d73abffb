"""A trained U-Net as plain arrays. PyTorch is needed only to train it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.appearance.evidence import Evidence
from shapeprior.grid.geometry import Array, Grid

_WIDTHS = {2: (16, 32, 48, 64, 64), 3: (24, 40, 64)}


@dataclass(frozen=True, eq=False)
class Level:
    """One resolution of the U-Net: its channels, and its stride and kernel along each axis."""

    width: int
    stride: tuple[int, ...]
    kernel: tuple[int, ...]


def plan_levels(grid: Grid) -> tuple[Level, ...]:
    """Halve the resolution at every level, along a thick axis only once the others catch up.

    No level works at full resolution: that would take most of the time, and the first level's
    channels carry the fine detail to the output.
    """
    levels: list[Level] = []
    spacing = grid.spacing
    for width in _WIDTHS[grid.ndim]:
        stride = np.where(spacing < 1.6 * spacing.min(), 2, 1)
        spacing = spacing * stride
        kernel = np.where(spacing < (2.5 if levels else 1.4) * spacing.min(), 3, 1)
        levels.append(Level(width, tuple(stride.tolist()), tuple(kernel.tolist())))
    return tuple(levels)


@dataclass(frozen=True, eq=False)
class Network:
    """Each convolution's `weights` (outputs, *kernel, inputs) and `biases`, in the order of use."""

    levels: tuple[Level, ...]
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    @classmethod
    def mean(cls, snapshots: Sequence[Network]) -> Network:
        """Average the weights that one network had at nearby steps of its training."""
        weights, biases = (
            tuple(np.mean(layers, axis=0) for layers in zip(*part, strict=True))
            for part in ([n.weights for n in snapshots], [n.biases for n in snapshots])
        )
        return cls(snapshots[0].levels, weights, biases)

    def predict(self, inputs: Array) -> Evidence:
        """Return the evidence for `inputs` (*shape, channels)."""
        from shapeprior.appearance.inference import predict

        chances = predict(self, inputs)
        return Evidence(np.ascontiguousarray(np.moveaxis(chances[1:-1], 0, -1)), chances[-1])


def network_inputs(
    values: Array, seen: Array, frame: tuple[int, ...] | None, start: Array | int = 0
) -> Array:
    """Append to `values` (*patch, channels) where each pixel lies, and whether it is `seen`.

    The patch begins at the index `start` of a frame with the shape `frame`. A whole scene has none,
    and gets zeros. `seen` (*patch) is 0 beyond the image.
    """
    *patch, channels = values.shape
    planes = np.zeros((channels + len(patch) + 1, *patch), np.float32)
    planes[:channels] = np.moveaxis(values, -1, 0)
    # Very bright tissue should not drown the rest. This is arcsinh, in faster operations.
    sizes = np.abs(planes[:channels])
    np.copysign(
        np.log(sizes + np.sqrt(sizes * sizes + 1)), planes[:channels], out=planes[:channels]
    )
    if frame is not None:
        planes[-1] = np.float32(2) * seen - 1
        sides = zip(np.broadcast_to(start, len(patch)), patch, frame, strict=True)
        ramps = [(first + np.arange(n) + 0.5) * 3 / side - 1.5 for first, n, side in sides]
        for axis, ramp in enumerate(np.ix_(*ramps)):
            planes[channels + axis] = ramp
    return np.ascontiguousarray(np.moveaxis(planes, 0, -1))
