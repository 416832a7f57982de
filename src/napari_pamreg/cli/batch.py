"""`pamreg batch`: either job over many files."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from napari_pamreg.batch.status import Status
from napari_pamreg.cli.display import new_bars
from napari_pamreg.cli.flags import CanvasFlag, with_flag_names, with_flags
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.io.layout import Layout

app = typer.Typer(help="Run either job over many files. A rerun does only what is new or has changed.")

Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT", help="Files, and folders to search.")]
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder for the outputs and the report.")]
Format = Annotated[Literal["ome.tif", "tif", "ome.zarr", "npy"], typer.Option("--format", help="The outputs' format.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A dask scheduler whose workers do the work.")]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Also replace outputs that no batch made, or that were edited since."),
]


@app.command()
@with_flags(Correction=LineSettings)
def lines(
    inputs: Inputs,
    folder: Folder,
    ending: Format = "ome.tif",
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Correct the scan lines of each file."""
    _run(
        inputs,
        folder,
        LineSettings.of(**options),
        ending,
        layout=layout,
        scheduler=scheduler,
        overwrite=overwrite,
    )


@app.command()
@with_flags(Alignment=SectionSettings)
def sections(
    inputs: Inputs,
    folder: Folder,
    ending: Format = "ome.tif",
    canvas: CanvasFlag = "union",
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Align each series: a stack, or a folder of single images."""
    settings = SectionSettings.of(**options)
    _run(
        inputs,
        folder,
        settings,
        ending,
        layout=layout,
        canvas=canvas,
        scheduler=scheduler,
        overwrite=overwrite,
    )


def _run(
    inputs: list[Path], folder: Path, settings: LineSettings | SectionSettings, ending: str, **options: Any
) -> None:
    from napari_pamreg.batch.engine import run_batch
    from napari_pamreg.batch.report import REPORT

    with _display() as progress:
        rows = run_batch(inputs, folder, settings, ending=f".{ending}", progress=progress, **options)
    counts = Counter("unchanged" if row.reused else row.verdict for row in rows)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    print(f"{tally}. The report is {folder / REPORT}.")
    if counts["failed"]:
        raise PamregError(f"{counts['failed']} of {len(rows)} files failed.")


@contextmanager
def _display() -> Iterator[Callable[[Status], None]]:
    """Yield a callback that keeps a bar for the run and one for each running file, and prints each result."""
    with new_bars() as bars:
        overall, running = bars.add_task("Starting", total=1), {}

        def show(status: Status) -> None:
            left = "Waiting" if status.seconds_left is None else f"{timedelta(seconds=round(status.seconds_left))} left"
            bars.update(overall, completed=status.fraction, description=left)
            if status.changed is None:
                return
            row = status.rows[status.changed]
            if status.changed not in running:
                running[status.changed] = bars.add_task("", total=1)
            bars.update(
                running[status.changed],
                completed=row.fraction,
                description=f"{row.source.name}: {row.message}",
            )
            if row.state != "running":
                bars.remove_task(running.pop(status.changed))
                message = with_flag_names(row.message.removeprefix(f"{row.source} "))
                print(f"{row.verdict}: {row.source}: {message}", flush=True)

        yield show
