"""Training the U-Net in a fixed number of steps."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from shapeprior.appearance.muon import turn_filters
from shapeprior.appearance.network import Level, Network
from shapeprior.appearance.unet import channels_first, convolve, forward, one_thread
from shapeprior.grid.geometry import Array

_TURN = 0.06  # angle by which a step turns each filter, at the full rate
_ADAM_RATE = 0.01
_EPSILON = 1e-5


@dataclass(frozen=True, eq=False)
class _Layer:
    """A convolution with batch normalisation."""

    weight: Tensor
    gain: Tensor
    bias: Tensor
    mean: Tensor
    variance: Tensor
    velocity: Tensor


class Trainer:
    """A network in training. Layers get their first weights from `rng` as they are first used."""

    def __init__(self, levels: tuple[Level, ...], label_count: int, rng: Generator) -> None:
        self._levels, self._outputs, self._rng = levels, label_count + 2, rng
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._layers: list[_Layer] = []
        self._head: list[Tensor] = []
        self._adam: torch.optim.Adam | None = None
        self._steps = 0
        # Freeing one large block makes glibc keep freed memory instead of mapping it every step.
        np.empty(30 * 2**20, np.uint8)

    def step(self, inputs: Array, targets: Array, rate: float) -> float:
        """Learn from one batch at a `rate` from 0 to 1, and return its loss.

        `inputs` is (n, *shape, channels). `targets` (n, labels + 2, *shape) holds each label's
        share, the cover, and the weight of each pixel.
        """
        self._steps += 1
        with one_thread():
            logits = self._forward(channels_first(inputs).to(self._device))
            loss = _loss(logits, torch.from_numpy(targets).to(self._device))
            loss.backward()
            if self._adam is None:
                small = [t for layer in self._layers for t in (layer.gain, layer.bias)]
                self._adam = torch.optim.Adam(small + self._head, betas=(0.9, 0.98), fused=True)
            self._adam.param_groups[0]["lr"] = _ADAM_RATE * rate
            self._adam.step()
            self._adam.zero_grad()
            turn_filters([(layer.weight, layer.velocity) for layer in self._layers], _TURN * rate)
            return loss.item()

    @staticmethod
    @torch.no_grad()
    def merge(copies: Sequence[Trainer]) -> None:
        """Give trainers that began with the same weights their mean; each keeps its momentum."""
        with one_thread():
            for tensors in zip(*(copy._learned() for copy in copies), strict=True):
                mean = torch.stack(tensors).mean(0)
                for tensor in tensors:
                    tensor.copy_(mean)

    @torch.no_grad()
    def network(self) -> Network:
        """Return a copy of the weights, with the normalisation folded into the convolutions."""
        pairs = []
        for layer in self._layers:
            gain = layer.gain / (layer.variance + _EPSILON).sqrt()
            weight = layer.weight * gain.view(-1, *[1] * (layer.weight.ndim - 1))
            pairs.append([weight, layer.bias - gain * layer.mean])
        weights, biases = (
            tuple(t.detach().cpu().numpy().copy() for t in part)
            for part in zip(*pairs, self._head, strict=True)
        )
        return Network(self._levels, weights, biases)

    def _learned(self) -> list[Tensor]:
        parts = [(own.weight, own.gain, own.bias, own.mean, own.variance) for own in self._layers]
        return [*itertools.chain(*parts), *self._head]

    def _forward(self, inputs: Tensor) -> Tensor:
        numbers = itertools.count()
        # A short training would otherwise end with its statistics still near their first guess.
        recency = max(2 / (self._steps + 1), 0.03)

        def hidden(
            x: Tensor, width: int, kernel: tuple[int, ...], stride: tuple[int, ...]
        ) -> Tensor:
            number = next(numbers)
            if number == len(self._layers):
                weight = self._filters(width, kernel, x.shape[1], 1.0)
                gain, bias, mean, variance = (x.new_full([width], v) for v in (0.7, 0.0, 0.0, 1.0))
                learned = gain.requires_grad_(), bias.requires_grad_()
                self._layers.append(
                    _Layer(weight, *learned, mean, variance, torch.zeros_like(weight))
                )
            layer = self._layers[number]
            x = convolve(x, layer.weight.movedim(-1, 1), None, stride)
            return functional.batch_norm(
                x, layer.mean, layer.variance, layer.gain, layer.bias, True, recency, _EPSILON
            )

        def last(x: Tensor, width: int, kernel: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
            if not self._head:
                bias = x.new_full([self._outputs, width // self._outputs], -2.0)
                bias[0] = 0
                self._head = [
                    self._filters(width, kernel, x.shape[1], 0.01),
                    bias.flatten().requires_grad_(),
                ]
            return convolve(x, self._head[0].movedim(-1, 1), self._head[1], stride)

        return forward(inputs, self._levels, self._outputs, hidden, last)

    def _filters(self, width: int, kernel: tuple[int, ...], channels: int, norm: float) -> Tensor:
        values = self._rng.standard_normal((width, *kernel, channels), np.float32)
        values *= norm / math.sqrt(values[0].size)
        return torch.from_numpy(values).to(self._device).requires_grad_()


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy and soft Dice for the labels, whether covered or not, and a loss for covers."""
    logits, targets = logits.flatten(2), targets.flatten(2)
    shares, covered, weight = targets[:, :-2], targets[:, -2], targets[:, -1]
    labels, cover = logits.split([logits.shape[1] - 1, 1], dim=1)
    logs = labels.log_softmax(1)
    wanted = torch.cat([1 - shares.sum(1, keepdim=True), shares], dim=1) * weight[:, None]
    chances = logs.exp() * weight[:, None]
    overlap = (2 * (chances * wanted).sum((0, 2)) + 1) / (
        chances.sum((0, 2)) + wanted.sum((0, 2)) + 1
    )
    hiding = functional.binary_cross_entropy_with_logits(cover[:, 0], covered)
    return -(wanted * logs).sum() / weight.numel() - overlap[1:].mean() + hiding
