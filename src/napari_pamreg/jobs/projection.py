"""From a file of A-lines to the files of its pictures, with no corrected volume in between."""

from dataclasses import dataclass
from pathlib import Path

from napari_pamreg.core.echoes.pictures import Pictures
from napari_pamreg.core.echoes.settings import FigureSettings
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.projection import corrected_pictures, fit_and_project, raw_pictures
from napari_pamreg.core.lines.recording import SMALLEST
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.loading import load_fit
from napari_pamreg.core.naming import named
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import fit_path
from napari_pamreg.jobs.opening import open_stack
from napari_pamreg.jobs.picture_files import PictureFiles
from napari_pamreg.jobs.picture_writing import write_pictures
from napari_pamreg.jobs.results import is_result_of
from napari_pamreg.jobs.sources import SourceFile, save_fit
from napari_pamreg.jobs.writing import claiming


@dataclass(frozen=True)
class Projection:
    source: Path
    output: Path
    layout: Layout
    settings: LineSettings
    scales: FigureSettings
    saved: Path | None = None  # a fit to use, in place of a new one
    corrects: bool = True
    overwrite: bool = False

    def run(self, progress: Progress | None = None) -> tuple[list[Path], str]:
        """Return the files that were written, and what was done to the lines."""
        inputs = [
            self.source,
            *(path for path in [self.saved, *dict(self.settings).values()] if isinstance(path, Path)),
        ]
        with claiming(self.output, inputs, overwrite=self.overwrite) as snapshot:
            PictureFiles.of(self.output).check(inputs, overwrite=self.overwrite)
            with open_stack(self.source, "lines", self.layout) as stack:
                fit, pictures = self._pictures(named(stack, None, "lines"), progress)
            snapshot.check_unchanged()
            written = write_pictures(
                self.output, pictures, overwrite=self.overwrite, progress=progress, **dict(self.scales)
            )
            if fit:
                save_fit(fit, fit_path(self.output), [SourceFile(self.source, self.layout)])
                return [*written, fit_path(self.output)], fit.summary()
        gated = f" The first {pictures.pulse.gate} samples of each A-line are left out." * bool(pictures.pulse.gate)
        return written, f"The lines are not corrected.{gated}"

    def _pictures(self, stack: Stack, progress: Progress | None) -> tuple[LineFit | None, Pictures]:
        if self.saved:
            fit = self._loaded(self.saved).suited_to(stack)
            return fit, corrected_pictures(stack, fit, progress, gate=self.settings.gate)
        if self.corrects and min(stack.data.shape[stack.axes.index(letter)] for letter in "YX") >= SMALLEST:
            return fit_and_project(stack, self.settings, progress)
        return None, raw_pictures(stack, self.settings.gate, progress)

    def _loaded(self, path: Path) -> LineFit:
        if not self.corrects:
            raise PamregError("Give the fit option or the no_correct option, not both.")
        if not isinstance(fit := load_fit(path), LineFit):
            raise PamregError(f"{path} is a {fit.KIND}, but A-lines need a {LineFit.KIND}.")
        if is_result_of(fit, self.source):
            raise PamregError(f"{self.source} is the result of this fit already. Leave out the fit option.")
        return fit
