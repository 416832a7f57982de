"""`pamreg batch`: either job over many files, and `pamreg watch`."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_pamreg.batch.status import QUIET, Status, tally
from napari_pamreg.cli.display import new_bars
from napari_pamreg.cli.flags import CanvasFlag, CompressionFlag, with_flag_names, with_flags
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import WRITTEN

app = typer.Typer(help="Run either job over many files. A rerun does only what is new or has changed.")

Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT", help="Files, and folders to search.")]
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder for the outputs and the report.")]
FOLDERS = "folder"  # the format that has no ending
ENDINGS = {ending.removeprefix(".") or FOLDERS: ending for ending in WRITTEN}
Format = Annotated[
    str,
    typer.Option(
        "--format",
        metavar="<choice>",
        help=f"The outputs' format: one of {', '.join(ENDINGS)}. A folder has a TIFF for each section or frame.",
    ),
]
PicturesOnly = Annotated[
    bool, typer.Option("--pictures-only", help="For volumes of A-lines: write their pictures, and no corrected volume.")
]
Rois = Annotated[Path | None, typer.Option(help="A CSV of ROIs, to measure in every frame, into report-rois.csv.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="KEY_FILE", help="The key file, or else the address, of a cluster that is to do the work."),
]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Also replace outputs that no batch made, or that were edited or damaged since."),
]


@app.command()
@with_flags(Correction=LineSettings)
def lines(
    inputs: Inputs,
    folder: Folder,
    form: Format = "ome.tif",
    compression: CompressionFlag = "auto",
    pictures_only: PicturesOnly = False,
    rois: Rois = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Correct the scan lines of each recording."""
    writing = {"compression": compression, "overwrite": overwrite, "pictures_only": pictures_only, "rois": rois}
    _run(inputs, folder, LineSettings.of(**options), form, layout=layout, scheduler=scheduler, **writing)


@app.command()
@with_flags(Alignment=SectionSettings)
def sections(
    inputs: Inputs,
    folder: Folder,
    form: Format = "ome.tif",
    compression: CompressionFlag = "auto",
    canvas: CanvasFlag = "union",
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Align each series: a stack, or a folder of single images."""
    writing = {"compression": compression, "overwrite": overwrite, "canvas": canvas}
    _run(inputs, folder, SectionSettings.of(**options), form, layout=layout, scheduler=scheduler, **writing)


@with_flags(Correction=LineSettings)
def watch(
    inputs: Annotated[list[Path], typer.Argument(metavar="FOLDER", help="The folders that the rig writes to.")],
    folder: Folder,
    quiet: Annotated[float, typer.Option(min=0, help="Seconds without a change that make a file complete.")] = QUIET,
    stop_after: Annotated[
        float | None, typer.Option(min=0, help="Stop when no file has come for so many seconds. By default, at Ctrl+C.")
    ] = None,
    form: Format = "ome.tif",
    compression: CompressionFlag = "auto",
    pictures_only: PicturesOnly = False,
    rois: Rois = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Correct the scan lines of each of a folder's files as it becomes complete, as a batch would."""
    writing = {"compression": compression, "overwrite": overwrite, "pictures_only": pictures_only, "rois": rois}
    print(f"Watching {', '.join(map(str, inputs))}. Press Ctrl+C to stop.", flush=True)
    _run(inputs, folder, LineSettings.of(**options), form, layout=layout, quiet=quiet, stop_after=stop_after, **writing)


def _run(inputs: list[Path], folder: Path, settings: LineSettings | SectionSettings, form: str, **options: Any) -> None:
    from napari_pamreg.batch.engine import run_batch
    from napari_pamreg.batch.report import REPORT
    from napari_pamreg.batch.watching import watch
    from napari_pamreg.io.formats import ReadingWarning  # each file's row has these

    if form not in ENDINGS:
        raise typer.BadParameter(f"{form} is not one of {', '.join(ENDINGS)}.", param_hint="--format")
    with _display() as progress, warnings.catch_warnings(action="ignore", category=ReadingWarning):
        batch: Any = watch if "quiet" in options else run_batch
        rows = batch(inputs, folder, settings, ending=ENDINGS[form], progress=progress, **options)
    print(f"{tally(rows)}. The report is {folder / REPORT}." if rows else "No file came.")
    if failures := sum(row.state == "failed" for row in rows):
        raise PamregError(f"{failures} of {len(rows)} files failed.")


@contextmanager
def _display() -> Iterator[Callable[[Status], None]]:
    """Yield a callback that keeps a bar for the run and one for each running file, and prints each result."""
    with new_bars() as bars:
        overall, running = bars.add_task("Starting", total=1), {}

        def show(status: Status) -> None:
            left = "Waiting" if status.seconds_left is None else f"{timedelta(seconds=round(status.seconds_left))} left"
            bars.update(overall, completed=status.fraction, description=left)
            for remark in status.remarks:
                print(with_flag_names(remark), flush=True)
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
                print(f"{row.verdict}: {row.name}: {message}", flush=True)

        yield show
