"""What is to be done to one file."""

from dataclasses import dataclass
from pathlib import Path

from napari_pamreg.core.fit import JobSettings
from napari_pamreg.core.settings import ApplySettings, Canvas
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.layout import Layout
from napari_pamreg.jobs.opening import open_stack


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    settings: JobSettings
    layout: Layout
    canvas: Canvas = "union"

    @property
    def inputs(self) -> list[Path]:
        """The files that decide the result: the source, and any that a setting names, such as weights."""
        return [self.source, *(value for _, value in self.settings if isinstance(value, Path))]

    @property
    def applying(self) -> ApplySettings:
        """How the fit is applied to the very data that it was made from."""
        return ApplySettings(canvas=self.canvas, same_scan="yes", device=self.settings.device)

    def open(self) -> Stack:
        axes = self.layout.axes or getattr(self.settings, "axes", None)
        return open_stack(self.source, self.settings.job, self.layout.but(axes=axes))
