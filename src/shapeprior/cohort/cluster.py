"""A Dask cluster as an executor."""

import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import cloudpickle
import distributed

from shapeprior.grid.errors import InputError
from shapeprior.grid.parallel import SizedExecutor, one_blas_thread

_CONNECT_SECONDS = 10


class Cluster(SizedExecutor):
    """Sends each function, with the model bound to it, once to each worker, present or future.

    A call whose worker dies runs again on another.
    """

    def __init__(self, address: str) -> None:
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}. Give the address that it printed, "
                "like tcp://host:8786."
            ) from error
        self._executor = self._client.get_executor(pure=False)
        self._sent: dict[int, tuple[object, str]] = {}
        self._unfinished: dict[Future[Any], str] = {}

    @property
    def size(self) -> int:
        with self._connection():
            return max(sum(self._client.nthreads().values()), 1)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._unfinished = {f: name for f, name in self._unfinished.items() if not f.done()}
        with self._connection():
            if id(function) not in self._sent:
                self._recall(set(self._unfinished.values()))
                name = f"shapeprior-{secrets.token_hex(8)}"
                self._client.register_plugin(_Parcel(function), name=name)
                self._sent[id(function)] = function, name  # holding it keeps its id unique
            name = self._sent[id(function)][1]
            future: Future[Any] = self._executor.submit(_call, name, args, kwargs)
        self._unfinished[future] = name
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with suppress(InputError), self._connection():
            self._executor.shutdown(wait=False)
            self._recall(set())
        self._client.close()

    @contextmanager
    def _connection(self) -> Iterator[None]:
        lost = InputError("The Dask scheduler has gone. Start it, and run again to resume.")
        if self._client.status != "running":
            raise lost
        try:
            yield
        except OSError as error:
            raise lost from error

    def _recall(self, in_use: set[str]) -> None:
        """Free the workers' memory of the functions that are not `in_use`."""
        for key, (_, name) in list(self._sent.items()):
            if name not in in_use:
                self._client.unregister_worker_plugin(name)
                del self._sent[key]


class _Parcel(distributed.WorkerPlugin):
    """A function that a worker keeps, and unpacks in a task's thread when first it needs it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._packed = cloudpickle.dumps(function)
        self._function: Callable[..., Any] | None = None

    def setup(self, worker: distributed.Worker) -> None:
        self._lock, self._limits = threading.Lock(), ExitStack()

    def teardown(self, worker: distributed.Worker) -> None:
        self._limits.close()

    def unpack(self) -> Callable[..., Any]:
        with self._lock:
            if self._function is None:
                self._function, self._packed = cloudpickle.loads(self._packed), b""
                self._limits.enter_context(one_blas_thread())
            return self._function


def _call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    parcel: Any = distributed.get_worker().plugins[name]
    return parcel.unpack()(*args, **kwargs)
