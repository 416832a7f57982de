"""Running either job over many files."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_pamreg.batch import needing_dask, resume, tasks
from napari_pamreg.batch.naming import Source, input_names, output_names
from napari_pamreg.batch.report import REPORT, TABLE, write_report
from napari_pamreg.batch.rois import ROI_TABLE, checked_rois, join_rois
from napari_pamreg.batch.status import Board, Cancelled, Row, Status
from napari_pamreg.batch.tasks import Task
from napari_pamreg.core.atomic import locked
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import JobSettings
from napari_pamreg.core.settings import Canvas
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import WRITTEN, Compression, check_output, format_of
from napari_pamreg.jobs.changes import files_of
from napari_pamreg.jobs.finding import RECORDS, find_inputs, located, resolved, scenes_of
from napari_pamreg.jobs.job import Job
from napari_pamreg.jobs.writing import check_format

NO_LAYOUT = "Files with no header, such as .dat, are left out unless the layout option says how to read them."


def run_batch(
    inputs: Iterable[PathLike] | str | Path,
    folder: PathLike,
    settings: JobSettings,
    *,
    layout: Layout | None = None,
    ending: str = ".ome.tif",
    compression: Compression = "auto",
    canvas: Canvas = "union",
    pictures_only: bool = False,
    rois: PathLike | None = None,
    overwrite: bool = False,
    scheduler: PathLike | None = None,
    standing: Sequence[Row] = (),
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
        The outputs' format: `.ome.tif`, `.tif`, `.ome.zarr`, `.nii.gz`, `.nii`, `.mat` or `.npy`, or "" for a
        folder with a TIFF for each section.
    compression
        For TIFF: "auto", "none", "lossless" or "jpeg", as in `write`.
    canvas
        For sections: "union" crops nothing, and "reference" is the reference section's own rectangle.
    pictures_only
        For volumes of A-lines, whose pictures go into the subfolder `pictures`: write no corrected volume. The output
        is then the amplitude.
    rois
        For lines: a file of saved ROIs. They are measured in every frame, into `report-rois.csv`.
    overwrite
        Also replace files in the folder that no batch made, or that were edited or damaged since.
    scheduler
        The key file that `pamreg cluster scheduler` wrote, or the address of a dask scheduler. Its workers must
        see the same paths. By default the work is done here.
    standing
        Rows of an earlier call, which are reported first, as they are, unless their files belong to these inputs.
    progress
        Called in this thread with a `Status`, first before any work. Raise from it to cancel: the file in
        hand is dropped, the report is written, and the exception comes out of this call.
    """
    folder, layout = resolved(Path(folder)), layout or Layout()
    if ending and not ending.startswith("."):
        raise PamregError(f"The ending {ending} needs its dot, as in {', '.join(filter(None, WRITTEN))}.")
    check_format(folder / f"*{ending}", compression)
    rois = checked_rois(rois, settings)
    # Workers have their own working folders.
    settings = settings.but(**{name: resolved(value) for name, value in settings if isinstance(value, Path)})
    given = [located(Path(each)) for each in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    paths = find_inputs(given, settings.job, layout, folder)
    _claim(folder, given, paths, overwrite)
    with locked(folder / RECORDS / "batch", known_as=folder):
        sources = [Source(path, scene) for path in paths for scene in scenes_of(path, settings.job, layout) or [""]]
        again = {file for path in paths for file in (path, *files_of(path))} if standing else ()
        rows, known = [row for row in standing if row.source not in again], resume.entries(folder)
        names = input_names([*(Source(row.source, row.scene) for row in rows), *sources], given)[len(rows) :]
        held = {row.output for row in rows}
        free = {output: entry for output, entry in known.items() if output not in held}
        earlier = resume.earlier_outputs(sources, folder, ending.lower(), free)
        outputs = output_names(sources, folder, ending.lower(), earlier, [*known, *held])
        planned = []
        for (path, scene), output, name in zip(sources, outputs, names, strict=True):
            reading = layout.but(variable=scene) if scene else layout
            job = Job(
                path, output, settings, reading, canvas, compression, overwrite, pictures_only=pictures_only, rois=rois
            )
            planned.append(_plan(Task(job, Row(path, output, name=name, scene=scene)), known.get(output)))
        return _run_and_report(rows, planned, folder, scheduler, progress)


def _claim(folder: Path, given: list[Path], sources: list[Path], overwrite: bool) -> None:
    """Mark the folder as a batch's, unless that could cost a file or make outputs the next run's inputs."""
    if not sources:
        raise PamregError(f"The folders given hold no files that can be read. {NO_LAYOUT}")
    if folder.is_file():
        raise PamregError(f"{folder} is a file. Name a folder for the outputs.")
    for path in map(resolved, [*given, *sources]):
        if folder == path or ((folder == path.parent or path in folder.parents) and format_of(path)):
            raise PamregError(f"{folder} holds inputs, which are never overwritten. Choose another folder.")
    if not (folder / RECORDS).is_dir():
        for name in (REPORT, TABLE, ROI_TABLE):
            check_output(folder / name, overwrite=overwrite)
    (folder / RECORDS).mkdir(parents=True, exist_ok=True)


def _plan(task: Task, entry: resume.Entry | None) -> tuple[Task, int]:
    """Return a task with its row before any work, and the bytes that it has to read."""
    job, row = task
    try:
        if job.source.is_symlink():
            job.source.stat()  # says if it loops, or leads nowhere
        if entry and resume.reusable(job, entry):
            return Task(job, resume.reuse(entry, row)), 0
        resume.check_replaceable(job, entry)
        return task, sum(file.stat().st_size for file in files_of(job.source))
    except Exception as error:
        return Task(job, tasks.failed(row, error)), 0


def _run_and_report(
    standing: list[Row],
    planned: list[tuple[Task, int]],
    folder: Path,
    scheduler: PathLike | None,
    progress: Callable[[Status], object] | None,
) -> list[Row]:
    job, numbered = planned[0][0].job, dict(enumerate((task for task, _ in planned), len(standing)))
    sizes = [0] * len(standing) + [size for _, size in planned]
    board = Board([*standing, *(task.row for task in numbered.values())], sizes, progress)
    pending = {index: task for index, task in numbered.items() if task.row.state == "waiting"}
    try:
        board.tell()
        for index in (index for index, task in numbered.items() if task.row.verdict in ("failed", "flagged")):
            board.tell(index)
        _run(pending, board, scheduler)
    except Cancelled as cancel:
        raise cancel.args[0] from None
    finally:
        remarks = write_report(folder, board.rows, job.settings)
        remarks += join_rois(folder, board.rows) if job.rois else ()
    if progress:
        progress(replace(board.status(), remarks=remarks))
    elif remarks:
        warnings.warn(" ".join(remarks), stacklevel=3)
    return board.rows


def _run(pending: Mapping[int, Task], board: Board, scheduler: PathLike | None) -> None:
    if scheduler and pending:
        with needing_dask():
            from napari_pamreg.batch.cluster import run_on_cluster
        return run_on_cluster(pending, board, scheduler)
    for index, task in pending.items():
        row = tasks.process(task, partial(board.advance, index))
        assert isinstance(row, Row)
        board.set(index, row)
