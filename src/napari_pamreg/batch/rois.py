"""A batch's table of ROIs: a part for each output among the records, joined beside the report."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_pamreg.batch.resume import kept
from napari_pamreg.batch.status import Row
from napari_pamreg.core.arrays import Array
from napari_pamreg.core.atomic import NotReplacedError, atomic
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import JobSettings
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.tables import read_rois, write_csv
from napari_pamreg.jobs.finding import resolved
from napari_pamreg.jobs.job import Job

ROI_TABLE, PART = "report-rois.csv", "rois.csv"


def checked_rois(rois: PathLike | None, settings: JobSettings) -> Path | None:
    """Return the full path of a file of ROIs, or say before any work why it will not do."""
    if rois is None:
        return None
    if settings.job != "lines":
        raise PamregError("ROIs apply to the scores of lines only.")
    read_rois(rois)
    return resolved(Path(rois))


def measure_rois(job: Job, stack: Stack, fit: Any, corrected: Array | None, progress: Progress) -> None:
    """Write the rows that the score command gives for the job's input."""
    from napari_pamreg.core.lines.scores import score_lines  # loads torch, which a finished batch does not need

    if job.rois:
        rois = {roi.name: roi.polygon() for roi in read_rois(job.rois)}
        rows = score_lines(stack, fit, axes=fit.axes, rois=rois, corrected=corrected, progress=progress)
        write_csv(kept(job.output, PART), ({"output": job.output.name} | row for row in rows))


def join_rois(folder: Path, rows: Sequence[Row]) -> tuple[str, ...]:
    """Write the finished rows' parts as one table. If that is open in another program, say where the new one is."""
    try:
        with atomic(folder / ROI_TABLE) as scratch, scratch.open("wb") as table:
            for row in (row for row in rows if row.state == "done"):
                with kept(row.output, PART).open("rb") as part:
                    header = part.readline()  # the same settings give all parts the same columns
                    table.write(b"" if table.tell() else header)
                    shutil.copyfileobj(part, table)
    except NotReplacedError as error:
        return (str(error),)
    return ()
