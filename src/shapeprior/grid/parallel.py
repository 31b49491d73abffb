"""An ordered map over a thread pool or any other executor."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from threadpoolctl import threadpool_limits

from shapeprior.grid.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the units done and the units in all."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Report nothing."""


def worker_count(jobs: int | None) -> int:
    """Return `jobs`, or the number of cores this process may use."""
    if jobs is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _all_cores()
    if jobs < 1:
        raise InputError(f"jobs={jobs} is not usable. Give 1 or more.")
    return jobs


def ordered_map(
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    jobs: int | None = None,
    executor: Executor | None = None,
) -> Iterator[Outcome]:
    """Yield `function(item)` in the order of `items`, with a bounded number in flight.

    BLAS is held to one thread meanwhile, so any `jobs` gives the same bytes.
    """
    workers = worker_count(jobs)
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, user_api="blas"))
        if executor is None and workers == 1:
            yield from map(function, items)
            return
        executor = executor or stack.enter_context(ThreadPoolExecutor(workers))
        pending: deque[Future[Outcome]] = deque()
        try:
            for item in items:
                pending.append(executor.submit(function, item))
                if len(pending) >= 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def _all_cores() -> int:
    return os.cpu_count() or 1
