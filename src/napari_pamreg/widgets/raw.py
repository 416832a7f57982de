"""The Open raw file widget, for what a rig writes."""

from collections.abc import Mapping
from pathlib import Path

from magicgui.types import FileDialogMode
from napari import Viewer

from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import read
from napari_pamreg.io.variables import SeveralArraysError
from napari_pamreg.viewer.files import add_stack
from napari_pamreg.widgets.common.forms import path_edit
from napari_pamreg.widgets.common.layouts import LayoutForm
from napari_pamreg.widgets.common.panel import Panel
from napari_pamreg.widgets.common.parts import Fold, Table, labelled

Listing = Mapping[str, tuple[int, ...]]
OF_PULSES = "sampling_rate", "sound_speed", "wavelengths", "turns", "photodiode_samples", "photodiode_channel"
BLANKS = {"sampling_rate": "MHz", "photodiode_samples": "none", "photodiode_channel": "none"}


class RawPanel(Panel):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer)
        hint = "A headerless .dat or .bin, or a MATLAB, HDF5, TDMS or image file."
        self.file, self.reading = path_edit(FileDialogMode.EXISTING_FILE, hint), LayoutForm(self)
        self.file.changed.connect(self._forget_arrays)
        self.arrays = Table(["Array", "Shape"], wide=0)
        self.arrays.cellClicked.connect(lambda line, _: self.attempt(self._open_array, line))
        self.arrays.hide()
        self._names: list[str] = []
        form = self.reading.form
        for name, hint in BLANKS.items():
            form.controls[name].native.setPlaceholderText(hint)
        form.controls["sound_speed"].native.setSuffix(" m/s")
        self.lay_out(
            labelled("File", self.file.native),
            form.rows("shape", "dtype", "axes"),
            self.main_button("Open", "Add the file as a layer.", self.open, lambda: self.file.line_edit.value),
            self.arrays,
            self.reading.buttons,
            Fold("A-lines and wavelengths", form.rows(*OF_PULSES)),
            Fold("More settings", form.other_rows()),
        )

    def open(self) -> None:
        path, layout = Path(self.file.line_edit.value).expanduser(), self.reading.form.value()

        def work(progress: Progress) -> Stack | Listing:
            try:
                stack = read(path, layout)
            except SeveralArraysError as error:
                return error.choices
            names = tracked(stack.variables, progress, "Listing the images")
            return {name: read(path, layout, variable=name, lazy=True).data.shape for name in names} or stack

        def done(found: Stack | Listing) -> None:
            if isinstance(found, Stack):
                layer = add_stack(self.viewer, found, path, layout)
                doubt = " Its axes are a guess: name them under Axes, such as TYX or YXA." * found.guessed
                doubt += "".join(f" {remark}" for remark in found.remarks)
                self.say(f"Opened {layer.name}, {_size(layer.data.shape)}.{doubt}", "warning" if doubt else "plain")
            else:
                self._list_arrays(found)
                self.say(f"Which array of {path.name} is the image? Click it.", "warning")

        self.start(work, done)

    def _list_arrays(self, listing: Listing) -> None:
        self._names = list(listing)
        self.arrays.fill([(name, _size(shape)) for name, shape in listing.items()])
        self.arrays.setVisible(bool(listing))

    def _forget_arrays(self) -> None:
        if self._names:  # a choice from the list was about that file
            self.reading.form.set({"variable": None})
        self._list_arrays({})
        self.poke()

    def _open_array(self, line: int) -> None:
        self.reading.form.set({"variable": self._names[line]})
        self.open()


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))
