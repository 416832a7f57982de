"""Work off the GUI thread, with progress and cancelling."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any, TypeVar

from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal

from napari_pamreg.core.progress import Progress

Value = TypeVar("Value")
POLL = 8  # milliseconds


class CancelledError(Exception):
    """Raised inside the work, by its progress callback."""


@dataclass
class _Task:
    work: Callable[[Progress], Any]
    done: Callable[[Any], object]
    closing: Event
    is_cancelled: bool = False
    report: tuple[int, int, str] | None = None

    def check_cancelled(self) -> None:
        if self.is_cancelled or self.closing.is_set():
            raise CancelledError

    def progress(self, done: int, total: int, stage: str) -> None:
        self.check_cancelled()
        self.report = done, total, stage


def _end(thread: ThreadPoolExecutor, closing: Event, *_: object) -> None:
    closing.set()
    thread.shutdown(wait=False)


class Runner(QObject):
    """Does one piece of work at a time. Of those that wait, only the newest is kept.

    The GUI thread polls the worker, so the worker never touches a Qt object that may have been deleted.
    It has a thread of its own, as a long run in Qt's shared pool would hold up the previews.
    """

    progressed = Signal(object)  # (done, total, stage)
    failed = Signal(Exception)
    cancelled = Signal()
    settled = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._thread = ThreadPoolExecutor(1, "pamreg")
        self._running: tuple[_Task, Future] | None = None
        self._waiting: _Task | None = None
        self._timer = QTimer(self)
        self._timer.setInterval(POLL)
        self._timer.timeout.connect(self._poll)
        self._closing = Event()
        self.destroyed.connect(partial(_end, self._thread, self._closing))  # a method would be gone by then
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)

    @property
    def is_busy(self) -> bool:
        return self._running is not None

    def submit(self, work: Callable[[Progress], Value], done: Callable[[Value], object]) -> None:
        """Call `work(progress)` in the worker, and then `done` with its result in this thread."""
        self._waiting = _Task(work, done, self._closing)
        self._advance()

    def cancel(self) -> None:
        """Stop the work at its next report, and drop its result."""
        self._waiting = None
        if self._running:
            self._running[0].is_cancelled = True

    def check_cancelled(self) -> None:
        """Raise if the work in hand is cancelled. It is for helpers of the work that outlive one piece of it."""
        if running := self._running:
            running[0].check_cancelled()

    def close(self) -> None:
        """Cancel, and let the thread end."""
        self.cancel()
        _end(self._thread, self._closing)

    def _advance(self) -> None:
        if self._waiting and not self._running:
            task, self._waiting = self._waiting, None
            self._running = task, self._thread.submit(task.work, task.progress)
            self._timer.start()

    def _poll(self) -> None:
        assert self._running
        task, future = self._running
        if not future.done():
            if task.report and not task.is_cancelled:
                report, task.report = task.report, None
                self.progressed.emit(report)
            return
        self._running = None
        self._timer.stop()
        self._advance()
        try:
            if task.is_cancelled:
                self.cancelled.emit()
            else:
                task.done(future.result())
        except Exception as error:
            self.failed.emit(error)
        self.settled.emit()
