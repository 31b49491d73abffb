"""What ten times the voxels, examples or cases cost, in Python calls on drawn inputs.

Time is the CPU's, on one thread. Memory is the peak of what Python and NumPy allocate in the call.
"""

import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

import shapeprior as sp
from shapeprior.cohort.synthetic import photograph
from shapeprior.grid.geometry import Grid
from shapeprior.levelset.band import Band
from speed_rows import Setup, Table, best_time, duration
from speed_rows.commands import bean

Call = Callable[[], object]


def table(setup: Setup) -> Table:
    rng = np.random.default_rng(0)

    def pairs(count: int, shape: tuple[int, ...]) -> tuple[list, list]:
        masks = [bean(shape, bend, rng) for bend in rng.uniform(0, 0.8, count)]
        return masks, [photograph(mask, rng) for mask in masks]

    def cube(times: int, seed: int) -> sp.Image:
        side, own = round(64 * times ** (1 / 3)), np.random.default_rng(seed)
        return sp.Image(photograph(bean((side,) * 3, own.random(), own), own), (64 / side,) * 3)

    def photo(times: int) -> np.ndarray:
        side = round(512 * times**0.5)
        return photograph(bean((side, side), 0.4, np.random.default_rng(0)), rng)

    def cohort(times: int) -> Call:
        folder = setup.folder()
        for number, image in enumerate(pairs(10 * times, (64, 64))[1]):
            sp.write_image(folder / f"{number}.png", sp.Image(image))
        return lambda: sp.segment_files(model, folder, setup.folder(), jobs=1)

    model, photos = (sp.learn(*pairs(6, (n, n)), network=False, jobs=1) for n in (64, 512))
    works: dict[str, Callable[[int], Call]] = {
        "`segment`, from 512² pixels": lambda n: partial(
            photos.segment, photo(n), scales=(0.9 * n**0.5, 1.1 * n**0.5)
        ),
        "`evolve`, from 64³ voxels": lambda n: partial(sp.evolve, cube(n, 0), term="chan-vese"),
        "`register`, from 64³ voxels": lambda n: partial(sp.register, cube(n, 0), cube(n, 1)),
        "100 steps of one contour, in frames from 64³ voxels": contour_steps,
        "`learn`, from 100 masks of 128²": lambda n: partial(
            sp.learn, pairs(100 * n, (128, 128))[0], network=False, jobs=1
        ),
        "`mean_image`, from 10 pictures of 64²": lambda n: partial(
            sp.mean_image, pairs(10 * n, (64, 64))[1], jobs=1
        ),
        "`segment_files`, from 10 cases of 64²": cohort,
    }
    yield "Work", "Its time", "Ten times as much: time", "Memory"
    for name, work in works.items():
        work(1)()  # loads and compiles
        (time, memory), (more_time, more_memory) = cost(work(1)), cost(work(10))
        yield name, duration(time), f"× {more_time / time:.1f}", f"× {more_memory / memory:.1f}"


def contour_steps(times: int) -> Call:
    grid = Grid.regular((round(64 * times ** (1 / 3)),) * 3)
    band = Band((np.linalg.norm(grid.points() - 32, axis=-1) - 24).astype(np.float32), grid)
    still, smoothing = np.zeros(1, np.float32), np.full(1, 1e-3, np.float32)
    return lambda: [band.step(still, smoothing, still[:0]) for _ in range(100)]


def cost(call: Call) -> tuple[float, int]:
    """Return the seconds and the peak bytes. Tracing is slow, so they come from separate calls."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return best_time(call, 1)[0], peak
