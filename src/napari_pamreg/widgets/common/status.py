"""What a widget says: messages, and the progress of its job."""

import logging

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QProgressBar, QPushButton, QSizePolicy, QWidget

from napari_pamreg.core.errors import PamregError, describe, with_option_names
from napari_pamreg.widgets.common.parts import column, label_of, row

COLOURS = {"plain": "", "warning": "color: #b87900", "error": "color: #e5534b"}
STEPS = 1000


class Message(QLabel):
    """Wrapped text that is never read as markup, and takes no room while empty."""

    def __init__(self, text: str = "", tone: str = "plain") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)  # for long paths
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.tone = ""
        self.say(text, tone)

    def say(self, text: str, tone: str = "plain") -> None:
        if tone != self.tone:
            self.tone = tone
            self.setStyleSheet(COLOURS[tone])
        self.setText(text)
        if not text or self.parent():
            self.setVisible(bool(text))

    def reserve_lines(self, count: int) -> None:
        """Keep room for text that changes often, so that what is under it does not jump."""
        self.setMinimumHeight(count * self.fontMetrics().lineSpacing() + 4)
        self.setAlignment(Qt.AlignmentFlag.AlignTop)

    def fail(self, error: Exception) -> None:
        if not isinstance(error, PamregError | OSError | MemoryError):
            logging.getLogger(__name__).error("Unexpected error", exc_info=error)
        self.say(in_our_words(describe(error)), "error")


def in_our_words(message: str) -> str:
    """Name the control where a message names an option."""
    return with_option_names(message, label_of)


class Footer(QWidget):
    """The foot of a widget: its latest message, a bar and Cancel while it works, and the device."""

    def __init__(self) -> None:
        super().__init__()
        self.message, self.device = Message(), Message()
        self.bar, self.cancel = QProgressBar(), QPushButton("Cancel")
        self._busy = row(self.bar, self.cancel, stretch=0)
        column(self.message, self._busy, self.device, into=self)
        self._busy.hide()

    def begin(self, text: str) -> None:
        self.message.say(text)
        self.bar.setRange(0, 0)
        self._busy.show()

    def advance(self, report: tuple[int, int, str]) -> None:
        done, total, stage = report
        self.message.say(stage)
        self.bar.setRange(0, STEPS)
        self.bar.setValue(STEPS * done // max(1, total))

    def show_device(self, name: str) -> None:
        from napari_pamreg.core.device import device_notice, pick_device  # only widgets with a device need torch

        text, notice = f"Device: {str(pick_device(name)).upper()}", device_notice(name)
        self.device.say(f"{text}. {notice}" if notice else text, "warning" if notice else "plain")

    def end(self) -> None:
        self._busy.hide()
