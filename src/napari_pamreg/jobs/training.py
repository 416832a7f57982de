"""Training from files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import napari_pamreg as pr
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Box, LazyArray, slices
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.series import Section, as_series
from napari_pamreg.io.layout import Layout
from napari_pamreg.jobs.inputs import find_inputs, open_stack
from napari_pamreg.jobs.job import axes_of


class _Planar(LazyArray):
    """A section of any stack as (Y, X, channels), so that sections of several stacks make one list."""

    def __init__(self, section: Section) -> None:
        super().__init__((*section.shape, section.channels), section.data.dtype)
        self.section = section

    def read(self, box: Box) -> np.ndarray:
        rows, columns, channels = slices(box)
        return self.section.read(rows, columns)[..., channels]


def train_lines(sources: Sequence[Path], output: Path, layout: Layout, progress: Progress, **options: Any) -> str:
    """Train on recordings, and on those in folders. Return a summary."""
    paths = find_inputs(sources, "lines", layout, output)
    if not (stacks := [open_stack(path, "lines", layout) for path in paths]):
        raise PamregError("The folders given hold no files that can be read.")
    axes = {axes_of(stack) for stack in stacks}
    if len(axes) > 1 and any(each and each.removeprefix("T").lstrip("IZ") != "YX" for each in axes):
        raise PamregError(f"The inputs differ in their axes: {', '.join(sorted({s.axes for s in stacks}))}.")
    images = [stack.data for stack in stacks]
    result = pr.train_lines(images, output, axes=axes.pop() if len(axes) == 1 else None, progress=progress, **options)
    return str(result.summary())


def train_sections(sources: Sequence[Path], output: Path, layout: Layout, progress: Progress, **options: Any) -> str:
    """Fine-tune on the sections of all the stacks and folders. Return a summary."""
    stacks = [open_stack(path, "sections", layout) for path in sources]
    sections = [section for stack in stacks for section in as_series(stack.data, stack.axes).sections]
    axes = "ZYXS" if all(section.is_rgb for section in sections) else "ZYXC"
    losses = pr.train_sections(list(map(_Planar, sections)), output, axes=axes, progress=progress, **options)
    return f"The loss went from {losses[0]:.4f} to {losses[-1]:.4f} in {len(losses)} steps."
