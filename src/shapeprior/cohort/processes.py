"""Worker processes on this machine. A small case spends a third of its time in Python, where
threads would wait for each other."""

import faulthandler
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing.queues import Queue
from typing import Any

from shapeprior.grid.garbage import collect_seldom
from shapeprior.grid.parallel import one_blas_thread

_resident: list[Callable[..., Any]] = []


class Processes(ProcessPoolExecutor):
    """Workers that are sent one function, `resident`, once, and run no other."""

    def __init__(self, count: int, resident: Callable[..., Any]) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy other threads' locks
        # As an argument, a large function would hold up each worker until the last had started.
        self._resident, self._parcels = resident, context.Queue()
        self._parcels.cancel_join_thread()
        is_heard = logging.getLogger("shapeprior").isEnabledFor(logging.INFO)
        for number in range(count):
            self._parcels.put((resident, is_heard and number == 0))
        super().__init__(count, context, _settle_in, (self._parcels,))

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        assert function is self._resident
        return super().submit(_call, args, kwargs)


def _settle_in(parcels: Queue[Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process decides when to stop
    faulthandler.enable()
    collect_seldom()
    threading.Thread(target=_follow_parent, daemon=True).start()
    resident, speaks = parcels.get()
    _resident.append(resident)
    if speaks:  # one worker says for all that they are compiling
        logging.getLogger("shapeprior").setLevel(logging.INFO)
        logging.getLogger("shapeprior").addHandler(logging.StreamHandler())


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(args: Any, kwargs: Any) -> Any:
    with one_blas_thread():
        return _resident[0](*args, **kwargs)
