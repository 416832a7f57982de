"""The commands under one name, and how their errors reach the user."""

import gc
import io
import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import napari_pamreg as pr
from napari_pamreg.cli import batch, cluster, measure, single, slides, stains
from napari_pamreg.cli.check import check
from napari_pamreg.cli.demo import demo
from napari_pamreg.cli.flags import with_flag_names
from napari_pamreg.cli.project import project
from napari_pamreg.core.errors import PamregError, describe

INTERRUPTED = 130
RARELY = 1000  # passes of the garbage collector over new objects for each over all, which is 10 by default

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for command in (
    single.lines,
    project,
    slides.split,
    slides.series,
    single.sections,
    slides.volume,
    slides.place,
    single.apply,
    batch.watch,
    stains.transfer,
    stains.merge,
    stains.export,
    stains.landmarks,
    measure.score,
    measure.train,
    single.layout,
    demo,
    check,
):
    app.command()(command)
app.add_typer(batch.app, name="batch")
app.add_typer(cluster.app, name="cluster")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"napari-pamreg {pr.__version__}")
        raise typer.Exit


@app.callback()
def pamreg(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Correct bidirectional scan lines and align serial sections."""


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 1 for bad input, 2 for bad usage, 130 if interrupted."""
    try:
        status = app(arguments, prog_name="pamreg", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), error.exit_code)
    except (PamregError, OSError, MemoryError) as error:
        return _fail(describe(error))
    return _fail("Stopped. No partial output was kept.", status) if status == INTERRUPTED else status


def _fail(message: str, status: int = 1) -> int:
    print(f"pamreg: {with_flag_names(' '.join(message.splitlines()))}", file=sys.stderr)
    return status


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a console that is not UTF-8 cannot show every file name
            stream.reconfigure(errors="replace")
    for library in (
        "tifffile",
        "nibabel.global",
        "nptdms",
    ):  # what they log of a damaged file, we say in one line
        logging.getLogger(library).addFilter(lambda record: False)
    warnings.formatwarning = lambda message, *_, **__: f"pamreg: {with_flag_names(str(message))}\n"
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up when a job scheduler ends the run
    # Torch's objects all live to the end. Searching them for garbage, as they load and at exit, takes half a second.
    gc.set_threshold(*gc.get_threshold()[:2], RARELY)
    status = run(None if sys.argv[1:] else ["--help"])
    gc.freeze()
    sys.exit(status)
