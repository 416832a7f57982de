"""The part of Correct lines that shows and saves the pictures of a volume of A-lines."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from weakref import WeakSet

from napari.layers import Layer

from napari_pamreg.core.echoes.pictures import Pictures
from napari_pamreg.core.echoes.settings import DepthSettings, FigureSettings, depth_step
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.projection import corrected_pictures, fit_and_project
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.io.paths import stem
from napari_pamreg.jobs.figure import Scales
from napari_pamreg.jobs.picture_files import PictureFiles
from napari_pamreg.jobs.picture_writing import write_pictures
from napari_pamreg.viewer.files import path_of
from napari_pamreg.viewer.pictures import show_pictures
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_save_image, ask_yes
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.job import OFF, JobPanel
from napari_pamreg.widgets.common.panel import LiveView
from napari_pamreg.widgets.common.parts import Fold, row


@dataclass
class Made:
    source: Source
    axes: str
    pictures: Pictures
    shown_by: tuple[DepthSettings, FigureSettings] | None = None


class PicturesFold(Fold):
    """It shows only for volumes. Each new fit of one gets its pictures unasked."""

    def __init__(self, panel: JobPanel[LineFit]) -> None:
        self.panel, self.live = panel, LiveView(panel)
        self.rig, self.scales = Form(DepthSettings), Form(FigureSettings)
        self._made: dict[tuple[Layer, ...], Made] = {}
        self._seen: WeakSet[LineFit] = WeakSet()
        hint = "Correct the pictures, and keep no corrected volume. That is quicker, and suits a long series."
        only = panel.button("Pictures only", hint, self.make, lambda: panel.source)
        hint = "Write the amplitude and the depth as images, and a figure of both with colour bars."
        save = panel.button("Save pictures…", hint, self.save, lambda: self.made and not self.live.is_busy)
        more = Fold("Depth and colour bars", self.rig.other_rows(), self.scales.other_rows())
        super().__init__("Pictures of A-lines", panel.form.rows("gate"), row(only, save), self.live.note, more)
        self.rig.controls["sampling_rate"].native.setPlaceholderText("MHz")
        self.rig.controls["sound_speed"].native.setSuffix(" m/s")
        for form in (self.rig, self.scales):
            form.changed.connect(panel.poke)
        self.expand(False)

    @property
    def made(self) -> Made | None:
        """The latest pictures of the chosen layer, unless its pixels have been replaced since."""
        source = self.panel.source
        made = self._made.get(source.layers) if source else None
        return made if made and source and source.has_pixels_of(made.source) else None

    def refresh(self) -> None:
        panel, layers = self.panel, self.panel.viewer.layers
        self._made = {key: made for key, made in self._made.items() if all(layer in layers for layer in key)}
        run, made = panel.run, self.made
        self.rig.controls["sound_speed"].enabled = bool(self.rig.controls["sampling_rate"].value)
        is_fitted_volume = run is not None and "A" in run.fit.axes
        self.setVisible(bool(is_fitted_volume or made or (panel.source and "A" in (panel.source.axes or ""))))
        if run and is_fitted_volume and run.fit not in self._seen:
            self._seen.add(run.fit)
            self.live.note.say("Making the pictures…")
            work = partial(corrected_pictures, run.source.stack, run.fit)
            self.live.submit(work, partial(self._receive, run.source, run.fit))
        elif made and not self.live.is_busy:
            self._show(made)

    def make(self) -> None:
        source, settings = self.panel.source, self.panel.form.value()
        assert source and isinstance(settings, LineSettings)

        def done(found: tuple[LineFit, Pictures]) -> None:
            fit, remarks = found[0], source.stack.remarks
            self._receive(source, *found)
            self.panel.say(" ".join([*remarks, fit.summary()]), "warning" if fit.flagged or remarks else "plain")

        self.live.cancel()
        self.panel.start(partial(fit_and_project, source.stack, settings), done, source.layers)

    def save(self) -> None:
        made, scales = self.made, self.scales.value()
        assert made
        origin = path_of(made.source.layers[0]) or Path(re.sub(r"[^\w .-]", "_", made.source.name))
        suggestion = origin.with_name(f"{stem(origin)}_amplitude.ome.tif")
        if not (chosen := ask_save_image(self, "Save the pictures", suggestion)):
            return
        path, pictures = chosen[0], self._in_units(made)
        files = PictureFiles.of(path)
        files.check([path for path in map(path_of, self.panel.viewer.layers) if path], overwrite=True)
        taken = ", ".join(file.name for file in files[1:] if file.exists())  # the dialog asked about the first only
        if taken and not ask_yes(self, "Save the pictures", f"Replace {taken} too?"):
            return
        self.panel.start(
            lambda progress: write_pictures(path, pictures, overwrite=True, progress=progress, **dict(scales)),
            lambda paths: self.panel.say(f"Saved {path}, {paths[1].name} and {paths[2].name}."),
        )

    def _receive(self, source: Source, fit: LineFit, pictures: Pictures) -> None:
        if all(layer in self.panel.viewer.layers for layer in source.layers):
            self._made[source.layers] = made = Made(source, fit.axes, pictures)
            self.panel.overlay.setCurrentText(OFF)  # it would cover them
            self._show(made)
        self.panel.poke()

    def _in_units(self, made: Made) -> Pictures:
        rig = self.rig.value()
        step = depth_step(rig.sampling_rate, rig.sound_speed) or made.pictures.depth_step
        return replace(made.pictures, depth_step=step)

    def _show(self, made: Made) -> None:
        try:
            if (wanted := (self.rig.value(), self.scales.value())) != made.shown_by:
                pictures = self._in_units(made)
                show_pictures(self.panel.viewer, made.source, made.axes, pictures, Scales.of(pictures, wanted[1]))
                made.shown_by = wanted
        except PamregError as error:
            return self.live.note.fail(error)
        step = self._in_units(made).depth_step
        self.live.note.say(f"A sample is {step:.3g} µm deep." if step else "For depths in µm, give the sampling rate.")
