"""Bringing back the layers that a saved fit was made from."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from napari.components import ViewerModel
from napari.layers import Layer

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.volume.table import Row, SeriesTable
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import read
from napari_pamreg.io.layout import Layout
from napari_pamreg.jobs.results import is_result_of
from napari_pamreg.jobs.sources import ELSEWHERE, SourceFile, sources_of
from napari_pamreg.viewer.axes import file_of
from napari_pamreg.viewer.files import add_stack, path_of


class Reopened(NamedTuple):
    file: SourceFile
    stack: Stack


def reopened(fit: Fit, saved: Path, moved_to: Path | None) -> list[Reopened]:
    """Read the sources of a saved fit as they were read for it. `moved_to` is where it, or one of several, is now."""
    files = sources_of(saved)
    if moved_to and len(files) > 1:
        folder = moved_to if moved_to.is_dir() else moved_to.parent
        files = [file._replace(path=folder / file.path.name) for file in files]
    elif moved_to:
        files = [SourceFile(moved_to, files[0].layout if files else Layout())]
    if not files:
        raise PamregError(f"{saved.name} does not say what it was made from.")
    for path, _ in files:
        if not path.exists():
            where = "on another drive or in a home folder" if path.parent.name == ELSEWHERE else f"not in {path.parent}"
            raise PamregError(f"{saved.name} was made from {path.name}, which is {where}.")
        if is_result_of(fit, path):
            raise PamregError(f"{path} is the result of this fit, and not what it was made from.")
    return [Reopened(file, _as_fitted(read(*file), fit)) for file in files]


def _as_fitted(stack: Stack, fit: Fit) -> Stack:
    """The fit knows the axes that a file does not name, and which of a folder's files were taken in what order."""
    if isinstance(fit, LineFit) and stack.guessed and len(stack.axes) == len(fit.axes):
        return stack.renamed(fit.axes)
    names = fit.names if isinstance(fit, SectionFit) else ()
    if names and names != tuple(stack.parts) and set(names) <= set(stack.parts):
        arranged, step = SeriesTable(tuple(map(Row, names))).arranged(stack), stack.spacing.get(stack.axes[0])
        return replace(arranged, spacing={**arranged.spacing, arranged.axes[0]: step}) if step else arranged
    return stack


def layer_for(viewer: ViewerModel, source: Reopened) -> Layer:
    """Return the layer that shows the source already, or add one."""
    (path, layout), stack = source
    for layer in viewer.layers:
        shown, place = file_of(layer), path_of(layer)
        is_read_alike = (layer.metadata.get("layout") or Layout()) == layout
        if shown and place and place.resolve() == path.resolve() and is_read_alike and shown.notes() == stack.notes():
            return layer
    return add_stack(viewer, stack, path, layout)
