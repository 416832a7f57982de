"""A batch on dask.distributed.

Each worker does whole files. When there are more workers than files, they also share the frames of a long
recording: one fits it, all correct a range of frames each, and this process writes them in order. A worker
that dies loses only its task, which the scheduler gives to another.
"""

import secrets
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
from distributed import Client, Event, Future, get_worker

from napari_pamreg.batch import tasks
from napari_pamreg.batch.status import Board, Cancelled, Row
from napari_pamreg.core.arrays import Output
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.limits import byte_count
from napari_pamreg.jobs.job import Job

PART = 2**26  # bytes of frames in one task
POLL = 0.1  # seconds
HEARTBEAT = 0.5  # seconds between a worker's reports
CONNECT_TIMEOUT = 10  # seconds


@dataclass
class _Reporter:
    """Sends a worker's progress to the client, and stops the worker's task once the run is cancelled."""

    run: str
    index: int
    due: float = 0.0

    def __call__(self, fraction: float, stage: str) -> None:
        if time.monotonic() >= self.due:
            self.due = time.monotonic() + HEARTBEAT
            get_worker().log_event(self.run, (self.index, fraction, stage))
            if Event(self.run).is_set():
                raise Cancelled


def _parts(fit: LineFit, stack: Stack, part_bytes: int) -> list[slice]:
    """Cut the first frame axis into ranges. Frames that are too large to send give none."""
    count = fit.frame_shape[0] if fit.frame_shape else 1
    step = part_bytes * count // byte_count(fit.shape, stack.data.dtype)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)] if step else []


def _index(fit: LineFit, stack: Stack, frames: slice) -> tuple[slice, ...]:
    return (slice(None),) * fit.recording_of(stack).frame_axes[0] + (frames,)


def _process(job: Job, reporter: _Reporter, part_bytes: int) -> Row | tasks.Fitted | None:
    def is_long(fit: Fit, stack: Stack) -> bool:
        return isinstance(fit, LineFit) and len(_parts(fit, stack, part_bytes)) > 1

    try:
        return tasks.process(job, reporter, is_long)
    except Cancelled:
        return None


def _correct(job: Job, part: LineFit, index: tuple[slice, ...]) -> np.ndarray:
    return np.asarray(part.apply(job.open().data[index], same_scan=True, device=job.settings.device))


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

    def all(self, pending: Mapping[int, Job]) -> None:
        part_bytes = PART if len(pending) < max(2, self.slots()) else 0
        futures = {
            index: self.submit(_process, job, _Reporter(self.name, index), part_bytes) for index, job in pending.items()
        }
        while futures:
            self.idle()
            for index in [index for index, future in futures.items() if future.done()]:
                self.board.set(index, self.collect(index, pending[index], futures.pop(index)))

    def collect(self, index: int, job: Job, future: Future) -> Row:
        try:
            result = future.result()
            if isinstance(result, Row):
                return result
            stack = job.open()
            return tasks.finish(result, stack, partial(self.board.advance, index), partial(self.fill, result, stack))
        except Exception as error:
            return tasks.failed(job, error)

    def fill(self, fitted: tasks.Fitted, stack: Stack, out: Output, progress: Progress) -> None:
        """Keep every worker busy, with few enough finished parts waiting that their memory stays small."""
        assert isinstance(fitted.fit, LineFit)
        fit, parts = fitted.fit, _parts(fitted.fit, stack, PART)
        ahead, running = deque(parts), deque[Future]()
        for frames in tracked(parts, progress, "Correcting on the cluster"):
            while ahead and len(running) < 2 * self.slots():
                later = ahead.popleft()
                part = fit.part(later.start, later.stop)
                running.append(self.submit(_correct, fitted.job, part, _index(fit, stack, later)))
            while not running[0].done():
                self.idle()
            out[_index(fit, stack, frames)] = running.popleft().result()


def run_on_cluster(pending: Mapping[int, Job], board: Board, address: str) -> None:
    """Do the jobs, by index into the board, on the scheduler's workers. It waits for workers to join."""
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PamregError(f"No dask scheduler answers at {address}.") from error
    with client:
        run = _Run(client, board)
        try:
            run.all(pending)
        except BaseException:
            Event(run.name, client).set()
            raise
