"""The switch between before and after, and its key."""

from napari import Viewer
from napari.utils.key_bindings import coerce_keybinding
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QRadioButton, QWidget

from napari_pamreg.widgets.common.panel import panels_of
from napari_pamreg.widgets.common.parts import row, tip

KEY = "W"  # napari uses B in Labels and Shapes layers, which are where the switch is most wanted

KEY_BINDING = coerce_keybinding(KEY)


class Switch(QWidget):
    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.before, self.after = QRadioButton("Before"), QRadioButton(f"After ({KEY})")
        row(self.before, self.after, into=self)
        self.setToolTip(tip(f"Press {KEY} in the viewer to switch between before and after."))
        self.after.setChecked(True)
        self.after.toggled.connect(self.changed)
        if KEY_BINDING not in viewer.keymap:  # a binding of the user's own stays
            viewer.bind_key(KEY, _flip)

    @property
    def is_after(self) -> bool:
        return self.after.isChecked()

    def offer_after(self, exists: bool) -> None:
        """Rest on Before while there is nothing else, and move to After when that appears."""
        if exists != self.after.isEnabledTo(self):
            (self.after if exists else self.before).setChecked(True)
            self.after.setEnabled(exists)

    def flip(self) -> None:
        (self.before if self.is_after else self.after).setChecked(True)


def release_key(viewer: Viewer) -> None:
    """Give the key back to napari, unless another open widget has a switch."""
    in_use = any(not panel.is_closed and panel.findChild(Switch) for panel in panels_of(viewer))
    if viewer.keymap.get(KEY_BINDING) is _flip and not in_use:
        del viewer.keymap[KEY_BINDING]


def _flip(viewer: Viewer) -> None:
    for panel in panels_of(viewer):
        if panel.is_on_top and (switch := panel.findChild(Switch)) and switch.after.isEnabled():
            switch.flip()
