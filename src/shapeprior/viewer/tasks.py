"""Slow work beside the window, one piece at a time, with its progress and its errors."""

import functools
import logging
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QApplication, QGridLayout, QLabel, QProgressBar, QPushButton, QWidget

from shapeprior.grid.errors import InputError

_log = logging.getLogger("shapeprior")
_POLL = 20  # milliseconds


class Tasks(QWidget):
    """The status line. Work runs in another thread, and reaches the window only by `show_soon`."""

    busy_changed = Signal(bool)

    def __init__(self) -> None:
        super().__init__()
        self.message, self._bar, self.stop = QLabel(), QProgressBar(), QPushButton("Stop")
        self.message.setTextFormat(Qt.TextFormat.PlainText)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.message.setWordWrap(True)
        layout = QGridLayout(self)
        layout.addWidget(self._bar, 0, 0)
        layout.addWidget(self.stop, 0, 1)
        layout.addWidget(self.message, 1, 0, 1, 2)
        self._executor = ThreadPoolExecutor(1)
        self._running: tuple[Future[Any], Callable[[Any], object]] | None = None
        self._updates: dict[str, Callable[[], object]] = {}
        self._stopped = stopped = threading.Event()
        self._timer = QTimer(self, interval=_POLL)
        self._timer.timeout.connect(self._poll)
        application = QApplication.instance()
        assert application is not None
        for signal in self.stop.clicked, self.destroyed, application.aboutToQuit:
            signal.connect(lambda *_: stopped.set())
        self._show_busy()

    @property
    def busy(self) -> bool:
        return self._running is not None

    def say(self, text: str, is_error: bool = False) -> None:
        self.message.setText(text)
        self.message.setStyleSheet("color: #f0606a" if is_error else "")

    def guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        """Return a slot that runs `action` unless work is running, and shows what it refuses."""

        def slot(*_: object) -> None:
            if not self.busy:
                self._reporting(action)

        return slot

    def run[Outcome](
        self, title: str, work: Callable[[], Outcome], then: Callable[[Outcome], object]
    ) -> None:
        """Start `work`, and call `then` with its outcome in the window's thread."""
        self._stopped.clear()
        self._running = self._executor.submit(work), then
        self._show_progress(title, 0, 0)
        self._show_busy()
        self._timer.start()

    def show_soon(self, kind: str, update: Callable[[], object], pause: float = 0) -> None:
        """From the work: run the latest `update` of each kind in the window's thread.

        The work then waits `pause` seconds, and ends here if Stop was pressed.
        """
        self._updates[kind] = update
        if self._stopped.wait(pause):
            raise CancelledError

    def progress(self, stage: str, done: int, total: int) -> None:
        """A `Progress` for the work to call."""
        self.show_soon("progress", functools.partial(self._show_progress, stage, done, total))

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        self.say(f"{stage}…")
        self._bar.setRange(0, total if total > 1 else 0)
        self._bar.setValue(done)

    def _show_busy(self) -> None:
        self._bar.setVisible(self.busy)
        self.stop.setVisible(self.busy)
        self.busy_changed.emit(self.busy)

    def _poll(self) -> None:
        if self._running is None:
            return
        future, then = self._running
        is_done = future.done()
        for kind in list(self._updates):
            self._updates.pop(kind)()
        if is_done:
            self._timer.stop()
            self._running = None
            self._reporting(lambda: self._finish(future, then))
            self._show_busy()

    def _finish[Outcome](self, future: Future[Outcome], then: Callable[[Outcome], object]) -> None:
        self.say("")
        then(future.result())

    def _reporting(self, action: Callable[[], object]) -> None:
        try:
            action()
        except CancelledError:
            self.say("Stopped.")
        except (InputError, OSError) as error:
            self.say(str(error), is_error=True)
        except Exception as error:  # the window must outlive a fault, and say what it was
            _log.exception("The plugin failed.")
            self.say(f"{type(error).__name__}: {error}", is_error=True)
