"""Training from files."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import napari_pamreg as pr
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Box, LazyArray, slices
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.series import Section, as_series
from napari_pamreg.io.layout import Layout
from napari_pamreg.jobs.finding import find_inputs
from napari_pamreg.jobs.opening import open_stack


def train_lines(sources: Sequence[Path], output: Path, layout: Layout, progress: Progress, **options: Any) -> str:
    """Train on recordings, and on those in folders. Return a summary."""
    if not (paths := find_inputs(sources, "lines", layout, output)):
        raise PamregError("The folders given hold no files that can be read.")
    with ExitStack() as files:
        stacks = [files.enter_context(open_stack(path, "lines", layout)) for path in paths]
        return str(pr.train_lines(stacks, output, progress=progress, **options).summary())


def train_sections(sources: Sequence[Path], output: Path, layout: Layout, progress: Progress, **options: Any) -> str:
    """Fine-tune on the sections of all the stacks and folders. Return a summary."""
    with ExitStack() as files:
        stacks = [files.enter_context(open_stack(path, "sections", layout)) for path in sources]
        sections = [section for stack in stacks for section in as_series(stack).sections]
        axes = "ZYXS" if all(section.is_rgb for section in sections) else "ZYXC"
        losses = pr.train_sections(list(map(_Planar, sections)), output, axes=axes, progress=progress, **options)
    return f"The loss went from {losses[0]:.4f} to {losses[-1]:.4f} in {len(losses)} steps."


class _Planar(LazyArray):
    """A section of any stack as (Y, X, channels), so that sections of several stacks make one list."""

    def __init__(self, section: Section) -> None:
        super().__init__((*section.shape, section.channels), section.data.dtype)
        self.section = section

    def read(self, box: Box) -> np.ndarray:
        rows, columns, channels = slices(box)
        return self.section.read(rows, columns)[..., channels]
