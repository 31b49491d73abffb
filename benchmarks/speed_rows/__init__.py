"""What a row of the speed table is made of."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

Table = Iterator[tuple[str, ...]]

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
COMMAND = "from shapeprior.cli.main import main; main()"


@dataclass(frozen=True)
class Setup:
    """The benchmark's options, and a `scratch` folder that is removed afterwards."""

    scratch: Path
    data: Path | None
    tasks: list[str] | None
    models: Path
    steps: Mapping[str, int]
    peer_cases: int
    all_cores: bool

    def has(self, task: str) -> bool:
        return self.data is not None and (self.data / task).is_dir()

    def files(self, task: str, split: str, kind: str = "images") -> list[Path]:
        return sorted((self.data / task / split / kind).iterdir())

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def model(self, task: str, *flags: str) -> Path:
        """Return the file of a model learned with `flags`, and learn it if it is missing."""
        path = self.models / f"{task}{''.join(flag[1:] for flag in flags)}.model"
        if not path.exists():
            run_command("learn", *self.examples(task), "-o", path, *flags)
        return path

    def examples(self, task: str) -> tuple[str, str]:
        train = self.data / task / "train"
        return f"--masks={train / 'masks'}", f"--images={train / 'images'}"


@dataclass(frozen=True)
class Usage:
    """What a whole process took: seconds of CPU and of the clock, and peak resident bytes."""

    cpu: float
    wall: float
    memory: int


@dataclass(frozen=True)
class Timing:
    """CPU seconds, and the accuracy reached in them as text, such as "Dice 0.98"."""

    seconds: float
    accuracy: str


@dataclass(frozen=True)
class Comparison:
    """One piece of work, done by shapeprior and by each named peer."""

    work: str
    ours: Callable[[], Timing]
    peers: Mapping[str, Callable[[], Timing]]


def best_time[Outcome](run: Callable[[], Outcome], repeats: int = 3) -> tuple[float, Outcome]:
    """Return the least CPU time of `repeats` calls, which leaves out compiling, and the result."""
    times = []
    for _ in range(repeats):
        begun = time.process_time()
        outcome = run()
        times.append(time.process_time() - begun)
    return min(times), outcome


def run_command(
    *arguments: object, code: str = COMMAND, serial: bool = True, **variables: str
) -> Usage:
    """Run `shapeprior`, or other `code`, with more environment `variables`.

    `serial` holds the libraries' own threads to one. Bytecode is cached.
    """
    dropped = {"PYTHONDONTWRITEBYTECODE", *(() if serial else THREAD_VARIABLES)}
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    # The peak is read from /proc, since that of `getrusage` includes the parent's before the exec.
    status = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    line = [sys.executable, "-c", f"{status}; {code}", *map(str, arguments)]
    before, begun = _children_cpu(), time.perf_counter()
    output = subprocess.check_output(line, env=environment | variables, text=True)
    wall, peak = time.perf_counter() - begun, int(output.rpartition("VmHWM:")[2].split()[0])
    return Usage(_children_cpu() - before, wall, 1024 * peak)


def run_script(script: str, library: str, *arguments: object) -> Any:
    """Return the JSON on the last line of `script`, run by any Python in LIBRARY_PYTHON."""
    python = os.environ.get(f"{library.upper()}_PYTHON")
    if python is None and find_spec(library) is None:
        raise ModuleNotFoundError(name=library)
    command = [python or sys.executable, "-P", script, *map(str, arguments)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def best_usage(run: Callable[[], Usage], repeats: int = 3) -> Usage:
    return min((run() for _ in range(repeats)), key=lambda usage: usage.cpu)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def mean_dice(found: list, truths: list[Path]) -> float:
    """Return the mean over cases and labels, for masks `found` as files or arrays."""
    import numpy as np

    from shapeprior.files.reading import read_mask
    from shapeprior.shape.metrics import dice

    scores = []
    for mask, path in zip(found, truths, strict=True):
        mask = read_mask(mask).array if isinstance(mask, Path) else mask
        truth = read_mask(path).array
        scores.append(np.mean([dice(mask == k, truth == k) for k in np.unique(truth[truth > 0])]))
    return float(np.mean(scores))


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
