"""Running either job over many files."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_pamreg.batch import resume, tasks
from napari_pamreg.batch.report import REPORT, TABLE, write_report
from napari_pamreg.batch.status import Board, Cancelled, Row, Status
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import JobSettings
from napari_pamreg.core.settings import Canvas
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import check_output, fit_path, format_of, writer_of
from napari_pamreg.jobs.finding import RECORDS, find_inputs
from napari_pamreg.jobs.job import Job


def run_batch(
    inputs: Iterable[PathLike] | str | Path,
    folder: PathLike,
    settings: JobSettings,
    *,
    layout: Layout | None = None,
    ending: str = ".ome.tif",
    canvas: Canvas = "union",
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Callable[[Status], object] | None = None,
) -> list[Row]:
    """Correct or align each input into the folder, write the report there, and return a row for each.

    Files that an earlier run finished with the same input and settings are not done again. A file that
    fails gets a row that says why, and the others go on.

    Parameters
    ----------
    inputs
        Files, and folders to search. For sections, a folder of single images is one series.
    settings
        `LineSettings` or `SectionSettings`, which also picks the job.
    layout
        How to read the files, where they do not say.
    ending
        The outputs' format: `.ome.tif`, `.tif`, `.ome.zarr` or `.npy`.
    canvas
        For sections: "union" crops nothing, and "reference" is the reference section's own rectangle.
    overwrite
        Also replace files in the folder that no batch made, or that were changed since.
    scheduler
        The address of a dask scheduler whose workers see the same paths. By default the work is done here.
    progress
        Called in this thread with a `Status`, first before any work. Raise from it to cancel: the file in
        hand is dropped, the report is written, and the exception comes out of this call.
    """
    folder, layout = Path(folder).resolve(), layout or Layout()
    writer_of(folder / f"*{ending}")
    # Workers have their own working folders.
    settings = settings.but(**{name: value.resolve() for name, value in settings if isinstance(value, Path)})
    given = [Path(inputs)] if isinstance(inputs, str | Path) else list(map(Path, inputs))
    sources = find_inputs(given, settings.job, layout, folder)
    _claim(folder, given, sources, overwrite)
    known = resume.entries(folder)
    outputs = resume.output_names(sources, folder, ending, known)
    jobs = [Job(source, output, settings, layout, canvas) for source, output in zip(sources, outputs, strict=True)]
    rows, sizes = zip(*(_plan(job, known.get(job.output), overwrite) for job in jobs), strict=True)
    board = Board(rows, sizes, progress)
    pending = {index: job for index, job in enumerate(jobs) if rows[index].state == "waiting"}
    try:
        board.tell()
        for index in (index for index, row in enumerate(rows) if row.state == "failed"):
            board.tell(index)
        _run(pending, board, scheduler)
    except Cancelled as cancel:
        raise cancel.args[0] from None
    finally:
        write_report(folder, board.rows, settings)
    return board.rows


def _claim(folder: Path, given: list[Path], sources: list[Path], overwrite: bool) -> None:
    """Mark the folder as a batch's, unless that could cost a file or make outputs the next run's inputs."""
    if not sources:
        raise PamregError("The folders given hold no files that can be read.")
    if folder.is_file():
        raise PamregError(f"{folder} is a file. Name a folder for the outputs.")
    for path in map(Path.resolve, [*given, *sources]):
        if folder == path or (format_of(path) and (folder == path.parent or path in folder.parents)):
            raise PamregError(f"{folder} holds inputs, which are never overwritten. Choose another folder.")
    if not (folder / RECORDS).is_dir():
        for name in (REPORT, TABLE):
            check_output(folder / name, overwrite=overwrite)
    (folder / RECORDS).mkdir(parents=True, exist_ok=True)


def _plan(job: Job, entry: resume.Entry | None, overwrite: bool) -> tuple[Row, int]:
    """Return a file's row before any work, and its size in bytes."""
    try:
        if entry and job.output.exists() and fit_path(job.output).exists() and entry.made_from == resume.recipe(job):
            return replace(entry.row, reused=True), 0
        ours = entry is not None and entry.made == resume.fingerprint(job.output)
        check_output(job.output, job.inputs, overwrite=overwrite or ours)
        return Row(job.source, job.output), sum(file.stat().st_size for file in resume.files_of(job.source))
    except (PamregError, OSError) as error:
        return tasks.failed(job, error), 0


def _run(pending: Mapping[int, Job], board: Board, scheduler: str | None) -> None:
    if scheduler and pending:
        try:
            from napari_pamreg.batch.cluster import run_on_cluster
        except ImportError:
            raise PamregError('A scheduler needs dask.distributed: pip install "dask[distributed]".') from None
        return run_on_cluster(pending, board, scheduler)
    for index, job in pending.items():
        row = tasks.process(job, partial(board.advance, index))
        assert isinstance(row, Row)
        board.set(index, row)
