"""What is to be done to one file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit, JobSettings
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings, Canvas
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import Compression
from napari_pamreg.io.saving import Writer
from napari_pamreg.jobs.fitting import fit_stack, summary
from napari_pamreg.jobs.guides import NO_GUIDES, Guides
from napari_pamreg.jobs.opening import open_stack
from napari_pamreg.jobs.sources import SourceFile
from napari_pamreg.jobs.writing import apply_and_save, check_format, claiming

if TYPE_CHECKING:
    from napari_pamreg.core.echoes.pictures import Pictures


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    settings: JobSettings
    layout: Layout
    canvas: Canvas = "union"
    compression: Compression = "auto"
    overwrite: bool = False
    guides: Guides = NO_GUIDES
    pictures_only: bool = False  # in a batch: the output of a volume of A-lines is its amplitude
    rois: Path | None = None  # in a batch: saved ROIs, to measure in every frame

    @property
    def inputs(self) -> list[Path]:
        """The files that decide the result: the source, the guides, the ROIs, and any that a setting names."""
        named = [*self.guides, self.rois, *dict(self.settings).values()]
        return [self.source, *(value for value in named if isinstance(value, Path))]

    @property
    def sources(self) -> list[SourceFile]:
        return [SourceFile(self.source, self.layout)]

    @property
    def applying(self) -> ApplySettings:
        """How the fit is applied to the very data that it was made from."""
        labels = False if self.settings.job == "lines" else None  # a series of masks can be aligned, too
        return ApplySettings(labels=labels, canvas=self.canvas, same_scan="yes", device=self.settings.device)

    def run(self, progress: Progress | None = None) -> tuple[Fit, str]:
        """Read, fit and write. Return the fit and its summary."""
        check_format(self.output, self.compression)
        with claiming(self.output, self.inputs, overwrite=self.overwrite) as inputs, self.open() as stack:
            fit = self.fit(stack, progress)
            apply_and_save(stack, fit, self.applying, self.output, progress, self.compression, inputs, self.sources)
            return fit, summary(stack, fit)

    def open(self) -> Stack:
        axes = self.layout.axes or getattr(self.settings, "axes", None)
        return open_stack(self.source, self.settings.job, self.layout.but(axes=axes))

    def fit(self, stack: Stack, progress: Progress | None, pictures: "Pictures | None" = None) -> Fit:
        """Fit the stack, or say why there will be no output: a mere copy would pass for a result."""
        if not isinstance(stack.data, list):
            Writer.of(self.output, stack, self.compression)  # refuses pixels that JPEG cannot hold, before the work
        with self.guides.opened(stack) as guides:
            fit = fit_stack(stack, self.settings, progress, **{"pictures": pictures} if pictures else guides)
        if fit.fitted_nothing:
            raise PamregError(f"{self.source} could not be fitted, so nothing was written. {summary(stack, fit)}")
        return fit
