"""Working on several frames or sections at once.

One image is too little to share among cores, so each core takes whole images. Torch, NumPy and OpenCV let go of
Python's lock while they compute.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_WORKERS = 8  # more would only queue for Python's lock, and each holds an item in memory
GPU_WORKERS = 2  # one's pixels travel while the other's are computed
PATIENCE = 0.03  # seconds between the calls that let a waiting caller cancel
NAME = "pamreg-worker"

# Linux's allocator hands freed memory back at once, and each page then costs as much to get again as to compute on.
# It keeps up to twice the largest block that was ever freed, within 32 MiB. This one is freed untouched.
np.empty(31 * 2**20, np.uint8)


def workers(device: torch.device | None = None) -> int:
    """Return how many items `side_by_side` works on at once. `torch.set_num_threads` limits it."""
    kind = device.type if device else "cpu"
    if kind == "mps" or threading.current_thread().name.startswith(NAME):  # MPS is not safe from two threads
        return 1
    return min(torch.get_num_threads(), MOST_WORKERS if kind == "cpu" else GPU_WORKERS)


def side_by_side(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    device: torch.device | None = None,
    waiting: Callable[[], object] | None = None,
) -> Generator[Result]:
    """Yield `work(item)` for each item in order, while the next few are worked on.

    The items are drawn, and the results handed over, on the caller's thread. So reading and writing there overlap
    the work, and need no lock. Once this ends, by an error or by being closed, no work is left running.
    `waiting` is called on that thread now and then while a result is late, and may raise to cancel.
    """
    count, rest = workers(device), iter(items)
    first = list(islice(rest, min(count, 2)))
    if len(first) < 2:
        yield from map(work, chain(first, rest))
        return
    pool, in_inference = _pool(count, torch.get_num_threads(), os.getpid()), torch.is_inference_mode_enabled()

    def task(item: Item) -> Result:
        with torch.inference_mode(in_inference):
            return work(item)

    def next_result() -> Result:
        while waiting and not wait([running[0]], PATIENCE).done:
            waiting()
        return running.popleft().result()

    running = deque[Future[Result]](pool.submit(task, first.pop(0)) for _ in range(2))
    try:
        for item in rest:
            running.append(pool.submit(task, item))
            if len(running) > count + 1:
                yield next_result()
        while running:
            yield next_result()
    finally:
        wait([future for future in running if not future.cancel()])


@cache
def _pool(count: int, threads: int, process: int) -> ThreadPoolExecutor:
    """Start workers that share out torch's threads. A forked `process` inherits no threads, so it needs its own."""
    started = threading.Barrier(count)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread takes torch's default when it first asks, which would undo the next line
        torch.set_num_threads(threads // count)
        started.wait()

    pool = ThreadPoolExecutor(count, NAME)
    list(pool.map(start, range(count)))
    torch.set_num_threads(threads)  # the workers also set the default for all later threads
    return pool
