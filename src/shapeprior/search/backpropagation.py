"""Training the pre-positioning network. This module imports PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from shapeprior.grid.geometry import Array
from shapeprior.search.prepositioning import Outlines, Prepositioner

_ROUNDS, _STEPS = 2, 25
_RINGS = (-3, -1.5, 0, 1.5)  # cells from the outline
_NEAR = 3  # cells from the centroid, within which a kernel's right answer is sought
_KEEN = 12.0  # how much more a placing with a higher Dice is wanted


@dataclass(frozen=True, eq=False)
class Labelled:
    """An `edges` map, the object's share of each cell, and which kernels were drawn from it."""

    edges: Array
    inside: Array
    own: Array


def train(outlines: Outlines, scales: Array, images: Sequence[Labelled]) -> Prepositioner:
    """Fit the read-out and fine-tune the kernels that start as `outlines`.

    `scales` (k,) are the kernels' log scales. Each round lets every kernel offer its best cell on
    the object and its best elsewhere; the offers then compete in a softmax, which should favour
    those that overlap the object most. A kernel stays out of the image that it was drawn from.
    """
    network, threads = Prepositioner.untrained(outlines), torch.get_num_threads()
    start = network.kernels.reshape(len(scales), -1)
    rings = np.stack([outlines.ring(r, kind) for r in _RINGS for kind in (False, True)], axis=1)
    rings = rings.reshape(len(start), -1, start.shape[1])
    initial, basis, sizes = (torch.tensor(a, dtype=torch.float32) for a in (start, rings, scales))
    # Kernels change mostly through one shared profile across the outline: the images are few.
    shapes = ((rings.shape[1],), start.shape, (3,), (len(start),))
    profile, free, by_scale, by_kernel = (torch.zeros(s, requires_grad=True) for s in shapes)
    rates = ((profile, 0.04), (free, 1e-4), (by_scale, 0.1), (by_kernel, 0.02))
    adam = torch.optim.Adam([{"params": [part], "lr": rate} for part, rate in rates])

    def layers() -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        gains = 4 * torch.exp(by_scale[0] + by_scale[1] * sizes)
        return initial + profile @ basis + free, gains, 4 * by_scale[2] * sizes + by_kernel

    barred = torch.tensor(np.array([image.own for image in images]).T[..., None])
    torch.set_num_threads(1)  # the same sums on any number of cores
    try:
        for _ in range(_ROUNDS):
            offers = [_offers(network, outlines.inside, image) for image in images]
            patches, dice = (torch.tensor(np.stack(p, axis=1)) for p in zip(*offers, strict=True))
            for _ in range(_STEPS):
                kernels, gains, biases = layers()
                responses = torch.relu(kernels[:, None] @ patches.flatten(1, 2).mT)[:, 0]
                logits = (gains[:, None] * responses + biases[:, None]).view(dice.shape)
                logits = logits.masked_fill(barred, -1e4)
                losses = logits.logsumexp((0, 2)) - (logits + _KEEN * dice).logsumexp((0, 2))
                adam.zero_grad()
                (losses.mean() + 0.05 * by_kernel.square().sum()).backward()
                adam.step()
            tuned, gain, bias = (layer.detach().numpy() for layer in layers())
            tuned = tuned.reshape(network.kernels.shape).astype(np.float16)
            network = replace(network, kernels=tuned, gains=gain, biases=bias)
    finally:
        torch.set_num_threads(threads)
    return network


def _offers(network: Prepositioner, shapes: Array, image: Labelled) -> tuple[Array, Array]:
    """Return the edges under each kernel's two offers (k, 2, weights), and their Dice (k, 2)."""
    sides, shape = network.sides, image.inside.shape
    cells = np.moveaxis(np.indices(shape), 0, -1)
    centroid = np.tensordot(image.inside, cells, len(shape)) / (image.inside.sum() + 1e-9)
    near = (np.linalg.norm(cells - centroid, axis=-1) <= _NEAR).ravel()
    responses = network.responses(image.edges).reshape(len(shapes), -1)
    picks = [np.where(region, responses, -np.inf).argmax(axis=1) for region in (near, ~near)]
    corners = np.unravel_index(np.transpose(picks), shape)
    margins = [(side // 2, side // 2) for side in sides]
    inside, edges = np.pad(image.inside, margins), np.pad(image.edges, [*margins, (0, 0)])
    taps = np.ravel_multi_index(np.unravel_index(network.cells, sides), inside.shape)
    flat = np.ravel_multi_index(corners, inside.shape)[..., None] + taps[:, None]
    patches = edges.reshape(inside.size, -1).take(flat, axis=0).reshape(len(shapes), 2, -1)
    under = np.lib.stride_tricks.sliding_window_view(inside, sides)[corners]
    drawn = shapes.reshape(len(shapes), 1, -1)
    overlaps = (under.reshape(len(shapes), 2, -1) * drawn).sum(axis=-1)
    return patches, (2 * overlaps / (drawn.sum(axis=-1) + inside.sum())).astype(np.float32)
