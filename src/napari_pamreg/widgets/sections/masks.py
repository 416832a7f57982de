"""The part of Align sections in which the user paints what to fit and what to ignore."""

from functools import partial

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap

from napari_pamreg.viewer.sections import blank_mask
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.job import OFF, JobPanel
from napari_pamreg.widgets.common.parts import Fold, labelled
from napari_pamreg.widgets.common.picker import LayerPicker

KINDS = {  # by the argument of `fit_sections`: the label, the colour and the meaning
    "mask": ("Fit only", "lime", "Only what is painted here is matched. A section with no paint is matched whole."),
    "ignore": ("Ignore", "red", "What is painted here, such as a fold, a bubble or a label, is not matched."),
}
BRUSH = 0.05  # of a section's side


class MaskFold(Fold):
    def __init__(self, panel: JobPanel) -> None:
        pickers, rows = {}, []
        for name, (label, _, hint) in KINDS.items():
            pickers[name] = LayerPicker(panel.viewer, (Labels,), hint, optional=True)
            paint = panel.button("Paint", hint, partial(self.paint, name), lambda: panel.source)
            rows.append(labelled(label, pickers[name], paint))
        super().__init__("Masks", *rows)
        self.panel, self.pickers = panel, pickers
        self._layers: tuple = ()  # that the chosen masks are for

    def refresh(self) -> None:
        is_other_source = (layers := self.panel.picker.layers) != self._layers
        self._layers = layers
        for picker in self.pickers.values():
            picker.sync()
            if is_other_source:
                picker.setCurrentIndex(0)

    def chosen(self) -> dict[str, Source]:
        return {name: Source.of(picker.layers) for name, picker in self.pickers.items() if picker.layers}

    def paint(self, name: str) -> None:
        """Hand the user a brush, in the chosen layer or a new one."""
        picker, source, (label, colour, _) = self.pickers[name], self.panel.source, KINDS[name]
        assert source
        if not picker.layers:
            data, grid = blank_mask(source)
            colours = DirectLabelColormap(color_dict={None: colour, 0: "transparent"})
            layer = self.panel.viewer.add_labels(data, name=label.lower(), colormap=colours, **grid.options())
            layer.brush_size = max(1, round(BRUSH * np.max(data.shape[-2:])))
            picker.choose([layer])
        self.panel.overlay.setCurrentText(OFF)  # it would hide the section as it lies
        self.panel.viewer.layers.selection.active = picker.layers[0]
        picker.layers[0].mode = "paint"
