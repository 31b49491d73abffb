"""The whole `learn --steps N` command against a plain U-Net, for each task in --steps.

The peer trains from scratch for three CPU minutes on whole images at a fixed size, with random
affine maps and lighting, in bfloat16 where the CPU has it. Accuracy is the Dice on the test cases.
"""

import itertools
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.files.reading import read_image, read_mask
from speed_rows import Comparison, Setup, Timing, mean_dice, run_command

SECONDS = 180
# The peer's size and batch.
VOLUMES = {
    "hippocampus": ((32, 48, 32), 2),
    "ventricles": ((80, 96, 80), 1),
    "abdomen": ((96, 96, 32), 1),
}
PICTURES = (128, 128), 4


def comparisons(setup: Setup) -> Iterator[Comparison]:
    for task, steps in setup.steps.items():
        if setup.has(task):
            work, peers = (
                f"`learn --steps {steps}`, `{task}`",
                {"U-Net": partial(unet, setup, task)},
            )
            yield Comparison(work, partial(ours, setup, task, steps), peers)


def ours(setup: Setup, task: str, steps: int) -> Timing:
    model, out = setup.folder() / "model", setup.folder()
    usage = run_command("learn", *setup.examples(task), "-o", model, "--steps", steps, "--jobs=1")
    run_command("segment", model, *setup.files(task, "test"), "-o", out)
    truths = setup.files(task, "test", "masks")
    return Timing(usage.cpu, f"Dice {mean_dice([out / path.name for path in truths], truths):.3f}")


def unet(setup: Setup, task: str) -> Timing:
    import torch
    from torch.nn import functional

    torch.manual_seed(0)
    begun, (size, batch) = time.process_time(), VOLUMES.get(task, PICTURES)
    ndim, masks = len(size), [read_mask(path).array for path in setup.files(task, "train", "masks")]
    labels, axes = np.unique(masks[0]), (0, *range(2, ndim + 2))
    resized = partial(functional.interpolate, mode="bilinear" if ndim == 2 else "trilinear")

    def loaded(path: Path) -> torch.Tensor:
        values = torch.tensor(read_image(path).as_float()).movedim(-1, 0)[None]
        return resized((values - values.mean()) / values.std(), size, antialias=ndim == 2)

    images = torch.cat([loaded(path) for path in setup.files(task, "train")])
    shares = [torch.tensor(np.array([[mask == k for k in labels]], np.float32)) for mask in masks]
    targets = torch.cat([resized(share, size) for share in shares])
    network = plain_unet(ndim, images.shape[1], len(labels))
    optimiser = torch.optim.AdamW(network.parameters())
    has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    while (spent := (time.process_time() - begun) / SECONDS) < 1:
        optimiser.param_groups[0]["lr"] = 6e-3 * (1 - spent) ** 0.9
        chosen, spread = torch.randint(len(images), (batch,)), 0.09 if ndim == 2 else 0.05
        maps = torch.eye(ndim, ndim + 1) + spread * torch.randn(batch, ndim, ndim + 1)
        grid = functional.affine_grid(maps, (batch, 1, *size), align_corners=False)
        inputs, wanted = (
            functional.grid_sample(part[chosen], grid, padding_mode="border", align_corners=False)
            for part in (images, targets)
        )
        gain, shift = (torch.randn(batch, n, *[1] * ndim) for n in (1, images.shape[1]))
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
            logits = network(inputs * (1 + 0.15 * gain) + 0.12 * shift).float()
        chances = logits.softmax(1)
        overlap = 2 * (chances * wanted).sum(axes) / ((chances + wanted).sum(axes) + 1)
        optimiser.zero_grad()
        (functional.cross_entropy(logits, wanted) - overlap[1:].mean()).backward()
        optimiser.step()
    seconds, truths, found = time.process_time() - begun, setup.files(task, "test", "masks"), []
    with torch.no_grad():
        for path in setup.files(task, "test"):
            chances = resized(network.eval()(loaded(path)).softmax(1), read_image(path).shape)
            found.append(labels[chances[0].numpy().argmax(axis=0)])
    return Timing(seconds, f"Dice {mean_dice(found, truths):.3f}")


def plain_unet(ndim: int, channels: int, classes: int) -> Any:
    import torch
    from torch import nn

    convolution, norm, pool = (getattr(nn, f"{n}{ndim}d") for n in ("Conv", "BatchNorm", "MaxPool"))
    layout = torch.channels_last if ndim == 2 else torch.channels_last_3d
    widths = [16, 32, 48, 64, 96][: 7 - ndim]

    def block(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(
            *(convolution(inputs, outputs, 3, padding=1), norm(outputs), nn.ReLU(True)),
            *(convolution(outputs, outputs, 3, padding=1), norm(outputs), nn.ReLU(True)),
        )

    class UNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.down = nn.ModuleList(map(block, [channels, *widths], widths, strict=False))
            self.up = nn.ModuleList(block(a + b, a) for a, b in itertools.pairwise(widths))
            self.pool, self.head = pool(2), convolution(widths[0], classes, 1)

        def forward(self, inputs: torch.Tensor) -> torch.Tensor:
            skips = [self.down[0](inputs.contiguous(memory_format=layout))]
            for stage in self.down[1:]:
                skips.append(stage(self.pool(skips[-1])))
            features = skips.pop()
            for stage in reversed(self.up):
                features = nn.functional.interpolate(features, scale_factor=2)
                features = stage(torch.cat([skips.pop(), features], 1))
            return self.head(features)

    return UNet().to(memory_format=layout)
