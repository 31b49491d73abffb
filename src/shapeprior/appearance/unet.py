"""The U-Net's layers in PyTorch, in 2D and 3D."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional

from shapeprior.appearance.network import Level
from shapeprior.appearance.wiring import Convolve, Wiring, padding
from shapeprior.grid.geometry import Array

_WIRING = Wiring(
    torch.relu_,
    lambda features, factors: functional.interpolate(features, scale_factor=factors),
    torch.permute,
)


def forward(
    inputs: Tensor, levels: tuple[Level, ...], outputs: int, hidden: Convolve, last: Convolve
) -> Tensor:
    """Turn `inputs` (n, channels, *shape) into logits (n, outputs, *shape)."""
    return _WIRING.forward(inputs, levels, outputs, hidden, last).contiguous()


def convolve(
    features: Tensor, weight: Tensor, bias: Tensor | None, stride: tuple[int, ...]
) -> Tensor:
    apply = functional.conv2d if len(stride) == 2 else functional.conv3d
    return apply(features, weight, bias, stride, padding(weight.shape[2:], stride))


def channels_first(batch: Array) -> Tensor:
    """View (n, *shape, channels) as PyTorch orders it, keeping the faster memory layout."""
    return torch.from_numpy(batch).movedim(-1, 1)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep PyTorch serial, so that sums have one order however many cases run at once."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
