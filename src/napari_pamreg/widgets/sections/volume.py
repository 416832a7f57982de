"""The part of Align sections that makes a volume of the aligned sections."""

import re
from pathlib import Path
from typing import Any
from weakref import ref

from napari.layers import Image

from napari_pamreg.core.sections.volume.settings import VolumeSettings
from napari_pamreg.core.sections.volume.table import SeriesTable
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import write
from napari_pamreg.io.paths import stem
from napari_pamreg.jobs.writing import check_spares_inputs
from napari_pamreg.viewer import volume
from napari_pamreg.viewer.files import path_of
from napari_pamreg.viewer.layers import Result
from napari_pamreg.widgets.common.dialogs import ask_save_image
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.job import OFF, JobPanel
from napari_pamreg.widgets.common.parts import Fold, row
from napari_pamreg.widgets.sections.series import SeriesFold

SHOW, BACK = "Show in 3D", "Back to 2D"


class VolumeFold(Fold):
    def __init__(self, panel: JobPanel[Any], series: SeriesFold) -> None:
        form = Form(VolumeSettings)

        def is_ready() -> bool:
            return bool(panel.result and series.listing)

        hint = "Show only the tissue, at a size that turns smoothly."
        button = panel.button(SHOW, hint, self.switch_3d, lambda: self.view or is_ready())
        build = panel.button("Build volume", "Add it as a layer, at full size.", self.build, is_ready)
        save = panel.button("Save volume…", "Write it at full size.", self.save, is_ready)
        super().__init__("Volume", form.rows("gaps", "even", "trend", "tissue_only"), row(button, build, save))
        self.panel, self.series, self.form, self.button = panel, series, form, button
        self.view: volume.View3D | None = None
        self._built: tuple[ref[Image], str] | None = None  # the latest layer, and the name that it was given

    def refresh(self) -> None:
        viewer = self.panel.viewer
        if self.view and (viewer.dims.ndisplay == 2 or not any(layer in viewer.layers for layer in self.view.layers)):
            self._leave_3d()
        self.button.setText(BACK if self.view else SHOW)
        self.form.controls["trend"].enabled = self.form.controls["even"].value

    def build(self) -> None:
        result, settings, table = self._chosen()
        self._leave_3d()
        self.panel.start(
            lambda progress: volume.built(result, settings, table, progress), lambda stack: self._show(stack, result)
        )

    def save(self) -> None:
        result, settings, table = self._chosen()
        origin = path_of(result.source.layers[0]) or Path(re.sub(r"[^\w .-]", "_", result.source.name))
        if not (chosen := ask_save_image(self, "Save the volume", origin.with_name(f"{stem(origin)}_volume.ome.tif"))):
            return
        path, compression = chosen
        check_spares_inputs(path, [path for path in map(path_of, self.panel.viewer.layers) if path], overwrite=True)

        def work(progress: Any) -> Stack:
            stack = volume.volume_of(result.stack, settings, result.fit, table, progress)
            write(path, stack, compression=compression, overwrite=True, progress=progress)
            return stack

        self.panel.start(work, lambda stack: self.panel.say(" ".join([f"Saved {path}.", *stack.remarks])))

    def switch_3d(self) -> None:
        if self.view:
            return self._leave_3d()
        result, settings, table = self._chosen()

        def done(model: volume.Model) -> None:
            self.view = volume.View3D(self.panel.viewer, model, result.source.name)
            if not model.is_depth_known:
                self.panel.say("Its depth is a guess. Give the pixel size and the thickness to see it true.", "warning")

        self.panel.start(lambda progress: volume.model_of(result, settings, table, progress), done)

    def _chosen(self) -> tuple[Any, VolumeSettings, SeriesTable]:
        assert self.panel.result and self.series.listing
        return self.panel.result, self.form.value(), self.series.listing.table

    def _leave_3d(self) -> None:
        view, self.view = self.view, None
        if view:
            view.close()

    def _show(self, stack: Stack, result: Result) -> None:
        """Replace the latest volume, unless the user has renamed it, and hide what has other planes than it."""
        viewer, (earlier, name) = self.panel.viewer, self._built or (lambda: None, "")
        if (layer := earlier()) is not None and layer in viewer.layers and layer.name == name:
            viewer.layers.remove(layer)
        self.panel.overlay.setCurrentText(OFF)
        for layer in viewer.layers:
            layer.visible = False
        grid = volume.grid_of(stack, result)
        layer = viewer.add_image(
            [stack.data, *stack.levels] if stack.levels else stack.data,
            name=f"{result.source.name} volume",
            rgb=len(stack.axes) > grid.ndim,
            metadata={"axes": stack.axes, "channels": stack.channels},
            **result.source.look | grid.options(),
        )
        self._built = ref(layer), layer.name
        self.panel.say(" ".join(stack.remarks))
