"""A batch on dask.distributed.

Each worker does whole files. When there are more workers than files, they also share the frames of a long
recording: one fits it, all correct a range of frames each, and this process writes them in order. A worker
that dies loses only its task, which the scheduler gives to another.
"""

import os
import re
import secrets
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from distributed import Client, Future, get_worker

from napari_pamreg.batch import tasks
from napari_pamreg.batch.keys import Keys
from napari_pamreg.batch.status import Board, Cancelled, Row
from napari_pamreg.batch.tasks import Task
from napari_pamreg.core.arrays import Output
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.limits import byte_count
from napari_pamreg.jobs.job import Job

PART = 2**26  # bytes of frames in one task
POLL = 0.1  # seconds
HEARTBEAT = 0.5  # seconds between a worker's reports
CONNECT_TIMEOUT = 10  # seconds
ADDRESS = re.compile(r"\w+://.*|[^/\\]+:\d+")  # such as tls://node:8786 or node:8786; anything else names a key file


@dataclass
class _Reporter:
    """Sends a worker's progress to the client, and stops its task once the client is cancelled or killed."""

    run: str
    index: int
    due: float = 0.0

    def __call__(self, fraction: float, stage: str) -> None:
        if time.monotonic() >= self.due:
            self.due = time.monotonic() + HEARTBEAT
            worker = get_worker()
            worker.log_event(self.run, (self.index, fraction, stage))
            if worker.state.tasks[worker.get_current_task()].state == "cancelled":
                raise Cancelled


def _parts(fit: LineFit, stack: Stack, part_bytes: int) -> list[slice]:
    """Cut the first frame axis into ranges. Frames that are too large to send give none."""
    count = fit.frame_shape[0] if fit.frame_shape else 1
    step = part_bytes * count // byte_count(fit.shape, stack.data.dtype)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)] if step else []


def _index(fit: LineFit, stack: Stack, frames: slice) -> tuple[slice, ...]:
    return (slice(None),) * fit.recording_of(stack).frame_axes[0] + (frames,)


def _process(task: Task, reporter: _Reporter, part_bytes: int) -> Row | tasks.Fitted | None:
    def is_long(fit: Fit, stack: Stack) -> bool:
        return isinstance(fit, LineFit) and len(_parts(fit, stack, part_bytes)) > 1

    try:
        return tasks.process(task, reporter, is_long)
    except Cancelled:
        return None


def _correct(job: Job, part: LineFit, index: tuple[slice, ...]) -> np.ndarray:
    with job.open() as stack:
        return np.asarray(part.apply(stack.data[index], labels=False, same_scan=True, device=job.settings.device))


class _Run:
    def __init__(self, client: Client, board: Board) -> None:
        self.client, self.board, self.name = client, board, f"pamreg-{secrets.token_hex(8)}"
        self.news: SimpleQueue[tuple[int, float, str]] = SimpleQueue()
        client.subscribe_topic(self.name, lambda event: self.news.put(event[1]))

    def slots(self) -> int:
        return max(1, len(self.client.nthreads()))

    def submit(self, function: Any, *arguments: Any) -> Future:
        """Submit a task whose arguments dask must not search for keys and futures."""
        return self.client.submit(partial(function, *arguments), key=f"pamreg-{secrets.token_hex(8)}")

    def idle(self) -> None:
        time.sleep(POLL)
        while not self.news.empty():
            self.board.advance(*self.news.get())
        self.board.tell()

    def all(self, pending: Mapping[int, Task]) -> None:
        part_bytes = PART if len(pending) < max(2, self.slots()) else 0
        futures = {
            index: self.submit(_process, task, _Reporter(self.name, index), part_bytes)
            for index, task in pending.items()
        }
        while futures:
            self.idle()
            for index in [index for index, future in futures.items() if future.done()]:
                self.board.set(index, self.collect(index, pending[index], futures.pop(index)))

    def collect(self, index: int, task: Task, future: Future) -> Row:
        try:
            result = future.result()
            if isinstance(result, Row):
                return result
            with task.job.open() as stack:
                advance = partial(self.board.advance, index)
                return tasks.finish(result, stack, advance, partial(self.fill, result, stack))
        except Exception as error:
            return tasks.failed(task.row, error)

    def fill(self, fitted: tasks.Fitted, stack: Stack, out: Output, progress: Progress) -> None:
        """Keep every worker busy, with few enough finished parts waiting that their memory stays small."""
        assert isinstance(fitted.fit, LineFit)
        fit, parts = fitted.fit, _parts(fitted.fit, stack, PART)
        ahead, running = deque(parts), deque[Future]()
        for frames in tracked(parts, progress, "Correcting on the cluster"):
            while ahead and len(running) < 2 * self.slots():
                later = ahead.popleft()
                part = fit.part(later.start, later.stop)
                running.append(self.submit(_correct, fitted.task.job, part, _index(fit, stack, later)))
            while not running[0].done():
                self.idle()
            out[_index(fit, stack, frames)] = running.popleft().result()


def _connect(scheduler: str, board: Board) -> Client:
    keys = None if ADDRESS.fullmatch(scheduler) else Keys.awaited(Path(scheduler).expanduser(), board.tell)
    address, security = (keys.address, keys.security) if keys else (scheduler, None)
    try:
        return Client(address, security=security, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:  # the last is for a tls:// address with no keys
        advice = f"It has stopped, or {scheduler} is another's" if keys else "If it has a key file, give that instead"
        raise PamregError(f"No dask scheduler answers at {address}. {advice}.") from error


def run_on_cluster(pending: Mapping[int, Task], board: Board, scheduler: PathLike) -> None:
    """Do the tasks, by index into the board, on the scheduler's workers. It waits for workers to join."""
    with _connect(os.fspath(scheduler), board) as client:
        _Run(client, board).all(pending)
