"""The five kernels in which `segment` spends most on a volume, against this machine's limits.

The limits are measured: arithmetic by a large matrix product, and memory by a copy of the kernels'
size. A kernel's limit is the longer of the two times that its operations and its bytes need.
"""

from functools import partial

import numpy as np

from shapeprior.appearance.convolution import convolve
from shapeprior.appearance.voting import Ballot
from shapeprior.deform.fields import warp_planes
from shapeprior.deform.splines import along
from shapeprior.grid.filters import gaussian
from speed_rows import Setup, Table, best_time

SHAPE, VOTERS, WIDTH = (64, 96, 64), 15, 24


def table(setup: Setup) -> Table:
    def noise(*shape: int) -> np.ndarray:
        return np.random.default_rng(0).random(shape, np.float32)

    def seconds(call: partial) -> float:
        return best_time(call, 9)[0]

    volume, square = noise(1, *SHAPE), noise(768, 768)
    speed = 2 * len(square) ** 3 / seconds(partial(np.matmul, square, square))
    field = noise(3, *SHAPE)
    bandwidth = 2 * field.nbytes / seconds(partial(np.copyto, np.empty_like(field), field))
    features, filters = noise(32, 48, 32, WIDTH), noise(WIDTH, 3, 3, 3, WIDTH)
    radii = np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - np.divide(SHAPE, 2), axis=-1)
    disputed = np.abs(radii - 24) < 3
    examples, shares = noise(VOTERS, 1, *SHAPE), noise(VOTERS, 2, *SHAPE)
    ballot = Ballot.of(examples, shares, disputed, np.ones(3))
    # Each has its call, its samples, and the operations and bytes that a sample needs.
    kernels = {
        f"Network layer, {WIDTH} channels": (
            partial(convolve, features, filters, noise(WIDTH), (1, 1, 1)),
            features.size // WIDTH,
            2 * 27 * WIDTH**2,
            2 * 4 * WIDTH,
        ),
        "Vote of one example, 2 labels": (
            partial(ballot.count, volume, np.arange(VOTERS)),
            VOTERS * len(ballot.places),
            27 * (9 * 3 + 8 + 2 * 2),
            4 * (1 + 2 + 1),
        ),
        "Warp of one channel": (partial(warp_planes, volume, field), volume.size, 21 + 18 + 15, 20),
        "Splines along one axis, from 33 nodes": (
            partial(along, noise(3, 33, *SHAPE[1:]), noise(SHAPE[0], 33), 1),
            field.size,
            2 * 33,
            4 + 2,
        ),
        "Gaussian, σ = 3": (partial(gaussian, volume[0], [3] * 3), volume.size, 3 * 2 * 19, 3 * 8),
    }
    machine = f"Limit at {speed / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s"
    yield "Kernel, for one sample", "Operations", "Bytes", "Time", machine, "Limit ÷ time"
    for name, (call, samples, operations, size) in kernels.items():
        time, limit = seconds(call) / samples, max(operations / speed, size / bandwidth)
        nanoseconds = (f"{1e9 * value:.3g} ns" for value in (time, limit))
        yield name, f"{operations:,}", str(size), *nanoseconds, f"{limit / time:.0%}"
