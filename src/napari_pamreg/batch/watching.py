"""Running a batch over a folder again and again, as a rig's files become complete."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_pamreg.batch.engine import NO_LAYOUT, run_batch
from napari_pamreg.batch.rois import checked_rois
from napari_pamreg.batch.status import QUIET, Row, Status
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.layout import Layout
from napari_pamreg.jobs.arrivals import Arrivals
from napari_pamreg.jobs.finding import resolved

PAUSE = 0.25  # seconds between looks at the folder, and at least four times as long as a look takes


def watch(
    inputs: Iterable[PathLike] | str | Path,
    folder: PathLike,
    settings: LineSettings | None = None,
    *,
    quiet: float = QUIET,
    stop_after: float | None = None,
    progress: Callable[[Status], object] | None = None,
    **options: Any,
) -> list[Row]:
    """Correct the lines of each file in some folders once it is complete, with a batch's records and report.

    A file that changes later is done again, and only then is one that failed tried again.

    Parameters
    ----------
    quiet
        The seconds for which a file must not change, to count as complete.
    stop_after
        Return the rows once no file has come or changed for so many seconds. By default it watches for ever.
    progress
        As for `run_batch`, and called several times a second while it waits. Raise from it to stop.
        Ctrl+C while it waits returns the rows.
    options
        Those of `run_batch`.
    """
    given = [Path(each) for each in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    settings = settings or LineSettings()
    arrivals = Arrivals(given, options.get("layout") or Layout(), Path(folder), quiet)
    checked_rois(options.get("rois"), settings)
    if resolved(Path(folder)) in map(resolved, given):
        raise PamregError(f"{folder} is the folder that is watched. Choose another for the outputs.")
    status, busy_at, has_remarked = Status((), None, 1, None), time.monotonic(), False
    done: dict[Path, str] = {}

    def tell(now: Status) -> None:
        nonlocal status
        status = now
        if progress:
            progress(now)

    while True:
        began, complete = time.monotonic(), arrivals.complete()
        pause = max(PAUSE, 4 * (time.monotonic() - began))
        if unseen := [source for source, state in complete.items() if done.get(source) != state]:
            # A file that is being written again keeps its row, and waits until it is complete.
            standing = [row for row in status.rows if row.source in complete or row.source.exists()]
            run_batch(unseen, folder, settings, standing=standing, progress=tell, **options)
            done |= complete
        if unseen or not arrivals.is_settled:
            busy_at = time.monotonic()
        elif stop_after is not None and time.monotonic() - busy_at >= stop_after:
            return list(status.rows)
        remarks = (NO_LAYOUT,) if not has_remarked and (has_remarked := arrivals.lacks_layout) else ()
        tell(replace(status, changed=None, seconds_left=None, remarks=remarks))
        try:
            time.sleep(pause)
        except KeyboardInterrupt:
            return list(status.rows)
