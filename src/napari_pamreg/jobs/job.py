"""Either job on one file: fitting a stack, and streaming the result to disk with its fit beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

import napari_pamreg as pr
from napari_pamreg.core.arrays import Output
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import atomic, remove_leftovers
from napari_pamreg.io.formats import writing
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import fit_path
from napari_pamreg.jobs.inputs import Kind, open_stack

JobSettings = LineSettings | SectionSettings
Canvas = Literal["union", "reference"]


def kind_of(settings: JobSettings) -> Kind:
    return "lines" if isinstance(settings, LineSettings) else "sections"


@dataclass(frozen=True)
class Job:
    """What to do to one input."""

    source: Path
    output: Path
    settings: JobSettings
    layout: Layout
    canvas: Canvas = "union"

    @property
    def kind(self) -> Kind:
        return kind_of(self.settings)

    @property
    def inputs(self) -> list[Path]:
        return [self.source, *filter(None, [self.settings.weights])]

    def open(self) -> Stack:
        axes = self.layout.axes or getattr(self.settings, "axes", None)
        return open_stack(self.source, self.kind, Layout.of(**self.layout.model_dump() | {"axes": axes}))


def axes_of(stack: Stack) -> str | None:
    """Return the axes to tell the core. Given none, it checks whether the frames are really A-lines."""
    return None if stack.guessed else stack.axes


def fit_stack(stack: Stack, settings: JobSettings, progress: Progress | None = None) -> Any:
    """Return the `LineFit` or `SectionFit` of a stack from `open_stack`."""
    options = settings.model_dump() | {"axes": axes_of(stack), "progress": progress}
    if isinstance(settings, LineSettings):
        return pr.fit_lines(stack.data, **options)
    return pr.fit_sections(stack.data, pixel_sizes=stack.pixel_sizes(), **options)


def summary(stack: Stack, fit: Any) -> str:
    """Return the fit's summary, with the files of a folder's failed images named."""
    names = list(stack.parts)
    if not (fit.failed and names and max(fit.failed) < len(names)) or set(stack.axes[1:]) - set("YXCS"):
        return str(fit.summary())
    more = f" and {len(fit.failed) - 10} more" if len(fit.failed) > 10 else ""
    return f"{fit.summary()} Look at {', '.join(names[index] for index in fit.failed[:10])}{more}."


def save(stack: Stack, fit: Any, output: Path, *, canvas: Canvas = "union", **options: Any) -> None:
    """Write the fit applied to the stack, and the fit beside it. The options are those of `fit.apply`."""
    with saving(stack, fit, output, canvas, options.get("progress")) as out:
        fill(out, stack, fit, canvas, **options)


def fill(out: Output, stack: Stack, fit: Any, canvas: Canvas, **options: Any) -> None:
    if kind_of(fit.settings) == "sections":
        options["canvas"] = canvas
    fit.apply(stack.data, axes=axes_of(stack), out=out, **options)


def as_fitted(settings: JobSettings) -> dict[str, Any]:
    """Return the options of `fit.apply` for the very data that was fitted."""
    return {"same_scan": True, "device": settings.device} if isinstance(settings, LineSettings) else {}


@contextmanager
def saving(stack: Stack, fit: Any, output: Path, canvas: Canvas, progress: Progress | None) -> Iterator[Output]:
    """Yield the array to fill. It replaces what is at `output`, so `check_output` must have passed."""
    if kind_of(fit.settings) == "sections":
        shape = fit.output_shape(stack.data, axes=axes_of(stack), canvas=canvas)
        like = _on_reference(stack, fit.reference)
    else:
        shape, axes = stack.data.shape, fit.recording_of(stack.data, axes_of(stack)).axes
        like = stack.renamed(axes) if "A" in axes else stack  # the core may have found A-lines
    images = stack.data if isinstance(stack.data, list) else [stack.data]
    dtype = np.result_type(*{image.dtype for image in images})
    remove_leftovers(output)
    remove_leftovers(fit_path(output))
    with (
        atomic(fit_path(output)) as beside,
        writing(output, shape, dtype, like, overwrite=True, progress=progress) as out,
    ):
        fit.save(beside)
        yield out


def _on_reference(stack: Stack, reference: int) -> Stack:
    """Sections of different pixel sizes end up on the reference's grid."""
    parts = list(stack.parts.values())
    return replace(stack, spacing={**parts[reference].spacing, **stack.spacing}) if reference < len(parts) else stack
