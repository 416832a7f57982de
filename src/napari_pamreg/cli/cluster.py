"""`pamreg cluster`: the scheduler and the workers that a batch can be given to."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pamreg.batch import needing_dask

app = typer.Typer(help="Start a cluster for batches. It accepts only those who can read its key file.")


@app.command()
def scheduler(
    key_file: Annotated[Path, typer.Argument(metavar="KEY_FILE", help="Where to write the address and the keys.")],
    host: Annotated[str, typer.Option(help="This computer's name, if workers run on others.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on. 0 takes any that is free.")] = 0,
) -> None:
    """Make new TLS keys, and hand out work until stopped."""
    with needing_dask():
        from napari_pamreg.batch.nodes import run_scheduler

        run_scheduler(key_file, host, port)


@app.command()
def worker(
    key_file: Annotated[Path, typer.Argument(metavar="KEY_FILE", help="The file that the scheduler wrote.")],
    cores: Annotated[
        int | None,
        typer.Option(min=1, envvar="SLURM_CPUS_PER_TASK", help="How many cores to use. By default all that it may."),
    ] = None,
) -> None:
    """Do a scheduler's files, one at a time, until it stops."""
    with needing_dask():
        from napari_pamreg.batch.nodes import run_worker

        run_worker(key_file, cores)
