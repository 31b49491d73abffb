"""An ordered map over a thread pool or any other executor."""

import os
import sys
import threading
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

from threadpoolctl import ThreadpoolController

from shapeprior.grid.errors import InputError

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the units done and the units in all."""

# How many threads one case may use, and the map that runs on them.
_OWN_THREADS = ContextVar[tuple[int, Callable[..., Iterator[Any]]]]("own_threads", default=(1, map))
_FEWEST_A_THREAD = 50_000  # samples


class SizedExecutor(Executor):
    """An executor that knows how many calls it runs at once, whatever this machine's cores."""

    @property
    @abstractmethod
    def size(self) -> int: ...


def no_progress(stage: str, done: int, total: int) -> None:
    """Report nothing."""


def worker_count(jobs: int | None) -> int:
    """Return `jobs`, or the number of cores this process may use."""
    if jobs is None:
        return os.process_cpu_count() or 1
    if jobs < 1:
        raise InputError(f"jobs={jobs} is not usable. Give 1 or more.")
    return jobs


_blas_lock = threading.Lock()
_blas_users: list[Any] = []


@lru_cache(1)
def _blas(module_count: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, and only an import can bring another."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, until the last of any threads that asked has finished.

    Our matrices are small, and its spare threads only spin: on a busy machine, for seconds.
    """
    with _blas_lock:
        _blas_users.append(_blas(len(sys.modules)).limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.pop().restore_original_limits()


def ordered_map[Item, Outcome](
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    jobs: int | None = None,
    executor: Executor | None = None,
    recover: Callable[[Item, Exception], Outcome] | None = None,
) -> Generator[Outcome]:
    """Yield `function(item)` in the order of `items`, with a bounded number in flight.

    BLAS is held to one thread meanwhile, so any `jobs` gives the same bytes. If the call or
    its worker fails, `recover(item, error)` stands in for the outcome. Without it, or if the whole
    executor has broken, the error is raised.
    """

    def outcome(item: Item, call: Callable[[], Outcome]) -> Outcome:
        try:
            return call()
        except Exception as error:
            if recover is None or isinstance(error, BrokenExecutor):
                raise
            return recover(item, error)

    workers = worker_count(jobs)
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        if executor is None and workers == 1:
            yield from (outcome(item, partial(function, item)) for item in items)
            return
        executor = executor or stack.enter_context(ThreadPoolExecutor(workers))
        pending: deque[tuple[Item, Future[Outcome]]] = deque()

        def oldest() -> Outcome:
            item, future = pending.popleft()
            return outcome(item, future.result)

        try:
            for item in items:
                pending.append((item, executor.submit(function, item)))
                size = executor.size if isinstance(executor, SizedExecutor) else workers
                if len(pending) >= 2 * size:
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            for _, future in pending:
                future.cancel()


def with_threads[Item, Outcome](
    count: int, function: Callable[[Item], Outcome], item: Item
) -> Outcome:
    """Return `function(item)`, within which `in_parts` may use `count` threads."""
    with ThreadPoolExecutor(count) as spare:  # it starts no thread until one is needed
        token = _OWN_THREADS.set((count, spare.map))
        try:
            return function(item)
        finally:
            _OWN_THREADS.reset(token)


def in_parts[Item, Outcome](
    function: Callable[[Item], Outcome], parts: Iterable[Item]
) -> list[Outcome]:
    """Map over independent parts of one case: in turn, or on the threads of `with_threads`."""
    parts, (threads, spread) = list(parts), _OWN_THREADS.get()
    return list((spread if min(threads, len(parts)) > 1 else map)(function, parts))


def in_runs(function: Callable[[int, int], object], count: int, run: int) -> None:
    """Call `function(first, stop)` over `count` samples, split at multiples of `run` if many."""
    threads = min(_OWN_THREADS.get()[0], count // _FEWEST_A_THREAD)
    if threads < 2:
        function(0, count)
        return
    length = -(-count // (threads * run)) * run
    in_parts(lambda first: function(first, min(first + length, count)), range(0, count, length))
