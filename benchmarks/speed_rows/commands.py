"""Every command as a whole process, on drawn pictures and on drawn volumes.

Each study has 8 examples in two classes, and one new case. The pictures' commands run twice, which
fills the caches, and the faster run counts. With --all-cores each also runs without --jobs.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import shapeprior as sp
from shapeprior.cohort.synthetic import photograph
from speed_rows import Setup, Table, best_usage, duration, mean_dice, run_command

STUDIES = (((128, 128), ".png", 2), ((160, 160, 96), ".nii.gz", 1))
EXAMPLES, STEPS = 8, 50
WITHOUT_JOBS = ("inspect", "register")


def table(setup: Setup) -> Table:
    walls = ("Wall, one job", "Wall, all cores") if setup.all_cores else ()
    yield "Input", "Command", "CPU time", "Peak memory", "Dice", *walls
    for shape, extension, repeats in STUDIES:
        folder = setup.folder()
        draw_study(folder, shape, extension)
        truth = folder / "truth" / f"new{extension}"
        for name, line, result in command_lines(folder, extension):
            one_job = () if name in WITHOUT_JOBS else ("--jobs=1",)
            usage = best_usage(partial(run_command, *line, *one_job), repeats)
            score = f"{mean_dice([result], [truth]):.3f}" if result else ""
            cells = duration(usage.cpu), f"{usage.memory / 1e6:.0f} MB", score
            times = (usage.wall, run_command(*line, serial=False).wall) if setup.all_cores else ()
            yield "×".join(map(str, shape)), f"`{name}`", *cells, *map(duration, times)


def bean(shape: tuple[int, ...], bend: float, rng: np.random.Generator) -> np.ndarray:
    """Return the mask of a bent ellipsoid that spans about half of the frame."""
    axes = np.ix_(*(np.linspace(-1, 1, n, dtype=np.float32) + rng.normal(0, 0.04) for n in shape))
    radii = rng.uniform(0.9, 1.1, 3) * [0.6, 0.3, 0.4]
    places = axes[0], axes[1] - bend * axes[0] ** 2, *axes[2:]
    return sum((x / radius) ** 2 for x, radius in zip(places, radii, strict=False)) < 1


def draw_study(folder: Path, shape: tuple[int, ...], extension: str) -> None:
    rng = np.random.default_rng(0)

    def save(values: np.ndarray, *names: str) -> None:
        for name in names:
            sp.write_image(folder / f"{name}{extension}", sp.Image(values, (1,) * len(shape)))

    for number, bend in enumerate(np.linspace(0, 0.8, EXAMPLES)):
        mask, kind = bean(shape, bend, rng), "bent" if bend > 0.4 else "straight"
        save(mask * np.uint8(255), f"masks/{number}")
        save(photograph(mask, rng), f"images/{number}", f"classes/{kind}/{number}")
    mask = bean(shape, 0.6, rng)
    save(mask * np.uint8(255), "truth/new")
    save(photograph(mask, rng), "new")
    mask[: shape[0] // 2, : shape[1] // 2] = False
    save(mask * np.uint8(255), "bitten/new")


def command_lines(folder: Path, extension: str) -> Iterator[tuple[str, list[object], Path | None]]:
    """Yield each command's name, its arguments, and the mask that it makes of the new case."""
    masks, images, model, new = (
        folder / n for n in ("masks", "images", "model", f"new{extension}")
    )
    example, labels = images / f"0{extension}", masks / f"0{extension}"
    learn = ["learn", "--masks", masks, "-o", model, "--overwrite"]
    yield "learn --masks", learn, None
    yield f"learn --images --steps {STEPS}", [*learn, "--images", images, "--steps", STEPS], None
    for name, arguments, result in (
        ("segment", [model, new], "new"),
        ("locate", [model, new], None),
        ("repair", [model, folder / "bitten"], "new"),
        ("inspect", [model], None),
        ("evaluate", [folder / "segment", folder / "truth"], None),
        ("contour", [new, "--term=chan-vese"], "new"),
        ("register", [new, example, "--moving-labels", labels], "warped_labels"),
        ("mean", [images], None),
        ("classify", [folder / "classes", new], None),
    ):
        out = folder / name
        yield (
            name,
            [name, *arguments, "-o", out, "--overwrite"],
            result and out / f"{result}{extension}",
        )
    yield "suggest", ["suggest", images], None
