"""Fitting a stack for either job, and saying how it went."""

from typing import Any

from napari_pamreg.core.fit import Fit, JobSettings
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack

MOST_NAMED = 10  # files in a summary


def fit_stack(stack: Stack, settings: JobSettings, progress: Progress | None = None, **guides: Any) -> Fit:
    """`guides` are what is not a setting, such as the `mask` of sections or the raw `pictures` of volumes."""
    # Each job's core loads only now, since a batch with nothing left to do needs neither.
    if isinstance(settings, LineSettings):
        from napari_pamreg.core.lines.api import fit_recording

        return fit_recording(stack, settings, progress, **guides)
    from napari_pamreg.core.sections.api import fit_series

    return fit_series(stack, settings, progress, **guides)


def summary(stack: Stack, fit: Fit) -> str:
    """Return the fit's summary, with the files of a folder's flagged images named."""
    names, indices = list(stack.parts), fit.flagged
    if not (indices and names and indices[-1] < len(names)) or set(stack.axes[1:]) - set("YXCS"):
        return fit.summary()
    more = f" and {len(indices) - MOST_NAMED} more" if len(indices) > MOST_NAMED else ""
    return f"{fit.summary()} Look at {', '.join(names[index] for index in indices[:MOST_NAMED])}{more}."
