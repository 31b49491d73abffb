"""Muon: steps along the orthogonalised momentum of a convolution's filters.

PyTorch's own takes only matrices, and works in bfloat16, which most CPUs lack.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.9
_ITERATIONS = 4


@torch.no_grad()
def turn_filters(layers: Sequence[tuple[Tensor, Tensor]], angle: float) -> None:
    """Turn each (weight, velocity) by about `angle`, and use up the weight's gradient.

    A weight is (filters, ...), and its filters keep a root mean square length of 1.
    """
    for width in {len(weight) for weight, _ in layers}:
        alike = [layer for layer in layers if len(layer[0]) == width]
        steps = [_look_ahead(*layer) for layer in alike]
        whiteners = _inverse_roots(torch.stack([step @ step.T for step in steps]))
        for (weight, _), step, whitener in zip(alike, steps, whiteners, strict=True):
            weight.view_as(step).addmm_(whitener, step, alpha=-angle)
            weight.mul_(math.sqrt(width) / weight.norm())


def _look_ahead(weight: Tensor, velocity: Tensor) -> Tensor:
    """Return Nesterov's step, with a row for each filter."""
    gradient, weight.grad = weight.grad, None
    assert gradient is not None
    velocity.lerp_(gradient, 1 - _MOMENTUM)
    return gradient.lerp_(velocity, _MOMENTUM).flatten(1)


def _inverse_roots(grams: Tensor) -> Tensor:
    """Roughly invert the square roots of `grams` (n, k, k), by Newton–Schulz iterations.

    Iterating on these small matrices in one batch takes half the time of iterating on each step.
    """
    identity = torch.eye(grams.shape[-1], device=grams.device)
    traces = grams.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-24
    grams, roots = grams / traces, identity / traces.sqrt()
    for left in reversed(range(_ITERATIONS)):
        factor = torch.baddbmm(grams, grams, grams, beta=-4.775, alpha=2.0315) + 3.4445 * identity
        roots = factor @ roots
        if left:
            grams = factor @ grams @ factor
    return roots
