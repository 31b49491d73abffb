"""Check whole studies: resuming after kills, growth with the number of cases, and large images.

    python benchmarks/studies.py kills|scaling|volume|photo

Everything is drawn in a temporary folder. Times are CPU seconds and memory is the peak resident
size, both of the whole `shapeprior segment` command with one job. The models have no network.
It needs Linux.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import shapeprior as sp
from shapeprior.cohort.synthetic import photograph, worm

FORK = multiprocessing.get_context("fork")
TINY = 40


def learn(folder: Path, pairs: list[tuple[sp.Image, sp.Image]]) -> Path:
    sp.learn(*zip(*pairs, strict=True), network=False).save(folder / "model")
    return folder / "model"


def tiny_model(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    masks = [worm(bend, size=TINY) for bend in np.linspace(0, 1, 6)]
    return learn(folder, [(sp.Image(mask), sp.Image(photograph(mask, rng))) for mask in masks])


def tiny_cases(folder: Path, count: int) -> Path:
    rng = np.random.default_rng(1)
    for number in range(count):
        picture = photograph(worm(rng.random(), size=TINY), rng)
        sp.write_image(folder / f"{number}.png", sp.Image(picture))
    return folder


def contents(folder: Path) -> dict[Path, bytes]:
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def command(model: Path, inputs: Path, output: Path) -> tuple[float, float]:
    """Return the CPU seconds and the peak gigabytes of `shapeprior segment`."""
    # The peak is read from /proc, since that of `wait4` includes the parent's before the exec.
    code = (
        "import atexit, shutil, sys; from shapeprior.cli.main import main; "
        "atexit.register(shutil.copyfile, '/proc/self/status', sys.argv.pop()); main()"
    )
    report = output.with_suffix(".status")
    line = [sys.executable, "-c", code, "segment", model, inputs, "-o", output, "--jobs=1", report]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, line, os.environ), 0)
    if status:
        raise SystemExit("The command failed.")
    peak = int(report.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return usage.ru_utime + usage.ru_stime, peak / 1e9


def kills(folder: Path, count: int = 50) -> None:
    """Kill forked runs, which skip the start-up, so that every kill falls among the cases."""
    model, cases = tiny_model(folder), tiny_cases(folder / "cases", 6)

    def start(output: Path) -> multiprocessing.process.BaseProcess:
        process = FORK.Process(target=lambda: sp.segment_files(model, cases, output, jobs=2))
        process.start()
        return process

    sp.segment_files(model, cases, folder / "unbroken")
    expected, began = contents(folder / "unbroken"), time.perf_counter()
    start(folder / "timed").join()
    duration, rng = time.perf_counter() - began, np.random.default_rng(2)
    same, whole, reused = 0, 0, []
    while len(reused) < count:
        output = Path(tempfile.mkdtemp(dir=folder))
        process = start(output)
        time.sleep(rng.uniform(0, duration))
        process.kill()
        process.join()
        if process.exitcode == 0:
            continue
        visible = {k: v for k, v in contents(output).items() if k.parts[0] != ".shapeprior"}
        whole += visible.items() <= expected.items()
        reused.append(sp.segment_files(model, cases, output).reused)
        same += contents(output) == expected
    print(f"{count} kills: {whole} left only whole files, {same} resumed to the same bytes")
    print(f"Kills by the number of cases already done, from 0: {np.bincount(reused)}")


def scaling(folder: Path) -> None:
    model = tiny_model(folder)
    command(model, tiny_cases(folder / "warm", 1), folder / "warm-out")
    for count in (1, 200, 2000):
        cases = tiny_cases(folder / str(count), count)
        for name in ("first run", "run again"):
            seconds, peak = command(model, cases, folder / f"out{count}")
            print(f"{count} cases, {name}: {seconds:.1f} s, {peak:.3f} GB")


def ellipsoid(shape: tuple[int, ...], spacing: tuple[float, ...], seed: int) -> tuple:
    """Return the mask and the noisy image of an object that spans two thirds of the frame."""
    rng = np.random.default_rng(seed)
    axes = np.ix_(*(np.linspace(-1, 1, n, dtype=np.float32) for n in shape))
    mask = sum(((x - rng.uniform(-0.1, 0.1)) / rng.uniform(0.6, 0.75)) ** 2 for x in axes) < 1
    if len(shape) == 3:
        values = rng.integers(0, 200, shape, np.int16) + np.int16(300) * mask
    else:
        values = rng.integers(0, 80, (*shape, 3), np.uint8)
        values[mask] += np.array([150, 90, 30], np.uint8)
    return sp.Image(mask, spacing), sp.Image(values, spacing)


def large(folder: Path, shape: tuple[int, ...], shrink: int, name: str) -> None:
    """Learn from examples that are `shrink` times coarser, and segment one image of `shape`."""
    ndim, small = len(shape), tuple(side // shrink for side in shape)
    pairs = [ellipsoid(small, (shrink,) * ndim, seed) for seed in range(5)]
    truth, image = ellipsoid(shape, (1,) * ndim, 5)
    if ndim == 2:
        pairs = [(sp.Image(mask.array), sp.Image(picture.array)) for mask, picture in pairs]
    model = learn(folder, pairs)
    sp.write_image(folder / name, image)
    seconds, peak = command(model, folder / name, folder / "out")
    found = sp.read_mask(next((folder / "out").glob("large.*"))).array > 0
    dice = 2 * (found & truth.array).sum() / (found.sum() + truth.array.sum())
    print(f"{shape}: {seconds:.1f} s, {peak:.2f} GB, Dice {dice:.3f}")


CHECKS = {
    "kills": kills,
    "scaling": scaling,
    "volume": lambda folder: large(folder, (512, 512, 400), 8, "large.nii"),
    "photo": lambda folder: large(folder, (6144, 8192), 32, "large.jpg"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("check", choices=CHECKS)
    with tempfile.TemporaryDirectory() as scratch:
        CHECKS[parser.parse_args().check](Path(scratch))
