"""Opening a saved fit of either kind."""

from typing import TYPE_CHECKING

from napari_pamreg.core.axes import JobName
from napari_pamreg.core.storage import PathLike, reading, retrieve

if TYPE_CHECKING:
    from napari_pamreg.core.lines.fit import LineFit
    from napari_pamreg.core.sections.fit import SectionFit

JOBS: dict[str, JobName] = {"line fit": "lines", "section fit": "sections"}  # by a fit's KIND, whose class loads torch


def load_fit(path: PathLike) -> "LineFit | SectionFit":
    """Open a fit that `fit.save`, the command line or a widget wrote."""
    stored = retrieve(path, *JOBS)
    with reading(path, stored.kind):  # only its own job's code is loaded, which spares a command a quarter second
        if JOBS[stored.kind] == "lines":
            from napari_pamreg.core.lines.fit import LineFit

            return LineFit.from_stored(stored)
        from napari_pamreg.core.sections.fit import SectionFit

        return SectionFit.from_stored(stored)
