"""The U-Net's layers, in 2D and 3D."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shapeprior.appearance.network import Level, Network
from shapeprior.grid.geometry import Array

Convolve = Callable[[Tensor, int, tuple[int, ...], tuple[int, ...]], Tensor]
"""Applies the next convolution to a tensor, given its output channels, kernel and stride."""


def forward(
    inputs: Tensor, levels: tuple[Level, ...], outputs: int, hidden: Convolve, last: Convolve
) -> Tensor:
    """Turn `inputs` (n, channels, *shape) into logits (n, outputs, *shape)."""
    ones = (1,) * (inputs.ndim - 2)
    features, skips = inputs, []
    for depth, level in enumerate(levels):
        # A kernel of 4 at stride 2 keeps the coarse samples centred on the fine ones.
        first = tuple(
            s + 2 if depth == 0 else s if s > 1 else k
            for s, k in zip(level.stride, level.kernel, strict=True)
        )
        features = hidden(features, level.width, first, level.stride).relu_()
        if depth or len(ones) == 3:
            features = features + hidden(features, level.width, level.kernel, ones).relu_()
        if depth > 1:
            features = features + hidden(features, level.width, level.kernel, ones).relu_()
        skips.append(features)
    for level, below, skip in zip(levels[-2::-1], levels[:0:-1], skips[-2::-1], strict=True):
        features = hidden(features, level.width, ones, ones)
        features = skip + functional.interpolate(features, scale_factor=below.stride)
        features = features + hidden(features, level.width, level.kernel, ones).relu_()
    return _unfold(last(features, outputs * math.prod(levels[0].stride), ones, ones), levels[0])


def convolve(
    features: Tensor, weight: Tensor, bias: Tensor | None, stride: tuple[int, ...]
) -> Tensor:
    padding = [(k - s) // 2 for k, s in zip(weight.shape[2:], stride, strict=True)]
    apply = functional.conv2d if len(stride) == 2 else functional.conv3d
    return apply(features, weight, bias, stride, padding)


def channels_first(batch: Array) -> Tensor:
    """View (n, *shape, channels) as PyTorch orders it, keeping the faster memory layout."""
    return torch.from_numpy(batch).movedim(-1, 1)


def total_stride(levels: tuple[Level, ...]) -> Array:
    """Return the multiple that each side of an input must be."""
    return np.prod([level.stride for level in levels], axis=0)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep PyTorch serial, so that sums have one order however many cases run at once."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def predict(network: Network, inputs: Array) -> Array:
    """Return chances (2 + labels, *shape): of background, each label, and a cover."""
    shape, multiple = np.array(inputs.shape[:-1]), total_stride(network.levels)
    layers = zip(network.weights, network.biases, strict=True)

    def layer(features: Tensor, _: int, __: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
        weight, bias = next(layers)
        return convolve(features, channels_first(weight), torch.from_numpy(bias), stride)

    # Two copies, one sample apart, average away the pattern that the strides leave.
    shift = np.array(network.levels[0].stride) - 1
    spare = -(shape + shift) % multiple + shift
    starts = [spare // 2, spare // 2 + shift]
    batch = np.array(
        [np.pad(inputs, [*zip(s, spare - s, strict=True), (0, 0)], "edge") for s in starts]
    )
    outputs = len(network.biases[-1]) // math.prod(network.levels[0].stride)
    with one_thread(), torch.inference_mode():
        logits = forward(channels_first(batch), network.levels, outputs, layer, layer)
        first, second = (
            copy[(slice(None), *map(slice, start, start + shape))]
            for copy, start in zip(logits, starts, strict=True)
        )
        mean = (first + second) / 2
        return torch.cat([mean[:-1].softmax(0), mean[-1:].sigmoid()]).numpy()


def _unfold(blocks: Tensor, level: Level) -> Tensor:
    """Spread each coarse sample's channels over the fine samples that it stands for."""
    count, _, *sides = blocks.shape
    ndim = len(sides)
    order = [axis for k in range(ndim) for axis in (2 + ndim + k, 2 + k)]
    fine = [side * step for side, step in zip(sides, level.stride, strict=True)]
    return (
        blocks.view(count, -1, *level.stride, *sides)
        .permute(0, 1, *order)
        .reshape(count, -1, *fine)
        .contiguous()
    )
