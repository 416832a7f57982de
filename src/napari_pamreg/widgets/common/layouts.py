"""The form of a rig's layout, with its saving and loading."""

from typing import Any

from napari import Viewer

from napari_pamreg.io.layout import Layout
from napari_pamreg.widgets.common.dialogs import ask_open, ask_save
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.panel import Panel
from napari_pamreg.widgets.common.parts import row


def latest_layout(viewer: Viewer) -> tuple[str, Layout] | None:
    """Return the name and the layout of the top layer that Open raw file needed one for."""
    layouts = ((layer.name, layer.metadata.get("layout")) for layer in reversed(viewer.layers))
    return next(((name, each) for name, each in layouts if isinstance(each, Layout) and each != Layout()), None)


class LayoutForm:
    def __init__(self, panel: Panel, **own: Any) -> None:
        self.panel, self.form = panel, Form(Layout, **own)
        self.form.controls["shape"].native.setPlaceholderText("such as 500,400,1024")
        save = panel.button("Save layout…", "Keep these entries for the rig's other files.", self.save)
        self.buttons = row(save, panel.button("Load layout…", "Fill in the entries from a file.", self.load))

    def save(self) -> None:
        layout = self.form.value()
        if path := ask_save(self.panel, "Save the layout", "layout.json"):
            layout.save(path)
            self.panel.say(f"Saved {path}.")

    def load(self) -> None:
        if path := ask_open(self.panel, "Load a layout", "Layouts (*.json)"):
            self.form.set(Layout.load(path).model_dump())
            self.panel.say(f"Loaded {path}.")
