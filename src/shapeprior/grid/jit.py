"""The one way kernels are compiled."""

import logging
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

# Everything in `fastmath` except the assumption that no value is NaN or infinite.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, serial and without the GIL, cached on disk where that is possible.

    The cache misses edits to a helper in another file: keep a kernel beside its helpers.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no writable folder for its cache
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small helper into the kernels of its own file."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


class _Announcer(event.Listener):
    """Logs once why the process is slow. Loading a kernel from the cache does not call it."""

    has_spoken = False

    def on_start(self, compiling: event.Event) -> None:
        dispatcher = compiling.data["dispatcher"]
        if self.has_spoken or not dispatcher.py_func.__module__.startswith("shapeprior."):
            return
        self.has_spoken = True
        logging.getLogger("shapeprior").info(
            "Compiling for this processor, which makes a command's first run slow."
            if dispatcher.stats.cache_path
            else "Compiling, as on every run: set NUMBA_CACHE_DIR to a writable folder to avoid it."
        )

    def on_end(self, compiling: event.Event) -> None:
        """Only the start is announced."""


event.register("numba:compile", _Announcer())
