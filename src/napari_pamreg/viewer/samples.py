"""The generated images under File > Open Sample."""

from napari_pamreg.core.lines.alines.phantom import sample_volume
from napari_pamreg.core.lines.scanner import sample_recording
from napari_pamreg.core.sections.phantoms import sample_sections
from napari_pamreg.core.stack import Stack
from napari_pamreg.viewer.reader import LayerData, layer_data

COUNT = 12  # the same for frames and sections, so that they share a slider when shown side by side


def lines_sample() -> list[LayerData]:
    return [layer_data(Stack(sample_recording(COUNT), "TYX", {"Y": 2.0, "X": 2.0}), "vessels")]


def volume_sample() -> list[LayerData]:
    return [layer_data(sample_volume(), "A-lines")]


def sections_sample() -> list[LayerData]:
    sample = sample_sections(COUNT)
    return [layer_data(Stack(sample.sections, sample.axes, {"Y": 2.5, "X": 2.5}), "sections")]
