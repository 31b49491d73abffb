"""The garbage collector's settings, for processes that are shapeprior's own."""

import atexit
import gc
import sys


def collect_seldom() -> None:
    """Spare start-up and exit from collecting: imports make many objects and little garbage."""
    gc.set_threshold(100_000)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    """Numba's objects would delay the exit by 0.2 s."""
    if "torch" not in sys.modules:  # its Triton prints a list of whatever was not collected
        gc.freeze()
