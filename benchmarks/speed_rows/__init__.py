"""What a row of the speed table is made of."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

Outcome = TypeVar("Outcome")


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


def best_time(run: Callable[[], Outcome], repeats: int = 3) -> tuple[float, Outcome]:
    """Return the least CPU time of `repeats` calls, which leaves out compiling, and the result."""
    times = []
    for _ in range(repeats):
        begun = time.process_time()
        outcome = run()
        times.append(time.process_time() - begun)
    return min(times), outcome
