"""A dask scheduler and its workers, which talk only to whoever holds their key file."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Nanny, Scheduler, Security

from napari_pamreg.batch.keys import PATIENCE, Keys
from napari_pamreg.core.atomic import locked
from napari_pamreg.core.errors import PamregError

# dask always opens a web server, which asks for no key. It gets no pages, and stays on its own computer.
NO_PAGES: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
WEB: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
# Dask has freed memory handed back to the system at once, so that every array is paged in afresh.
KEEP_MEMORY = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")  # dask sets any that is unset to 1


def run_scheduler(key_file: Path, host: str, port: int) -> None:
    """Make new keys, and schedule until stopped. The key file is there for just as long."""

    async def serve() -> None:
        made = Security.temporary()
        async with Scheduler(host=host, port=port, protocol="tls", security=made, **WEB) as scheduler:
            try:
                Keys(address=scheduler.address, certificate=made.tls_ca_file, key=made.tls_client_key).save(key_file)
                await scheduler.finished()
            finally:
                key_file.unlink(missing_ok=True)

    with locked(key_file), dask.config.set(NO_PAGES):
        if key_file.exists():
            Keys.load(key_file)  # only what a killed scheduler left is replaced
            key_file.unlink()
        try:
            _run_until_stopped(serve())
        except RuntimeError as error:
            raise PamregError(f"No scheduler could listen on {host}: {error.__cause__ or error}.") from error


def run_worker(key_file: Path, cores: int | None) -> None:
    """Do one file at a time, on all the cores, until the scheduler stops. A worker that dies is started again."""
    keys = Keys.awaited(key_file)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(cores or CPU_COUNT)))

    async def work() -> None:
        # By default dask would end a worker with one thread at one core's share of the memory.
        nanny = Nanny(keys.address, security=keys.security, nthreads=1, memory_limit=0, death_timeout=PATIENCE, **WEB)
        async with nanny:
            await nanny.finished()

    with dask.config.set(NO_PAGES | KEEP_MEMORY):
        try:
            _run_until_stopped(work())
        except (RuntimeError, OSError) as error:
            raise PamregError(f"No scheduler at {keys.address} took the keys in {key_file}.") from error


def _run_until_stopped(node: Coroutine[None, None, None]) -> None:
    """Let Ctrl+C, or the signal with which SLURM ends a job, close the node in good order."""

    async def run() -> None:
        task = asyncio.create_task(node)
        with suppress(NotImplementedError):  # Windows has no such signal
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await task

    with suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(run())
