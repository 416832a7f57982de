"""Asking what an image's axes are, where its file does not say and a guess could give a wrong result."""

from collections.abc import Mapping

from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QWidget

from napari_pamreg.widgets.common.parts import Choice, column, labelled
from napari_pamreg.widgets.common.status import Message


class AxesQuestion(QWidget):
    """It takes no room while there is nothing to ask."""

    answered = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.note, self.choice = Message(), Choice("What the image holds. The letters are in the order of its axes.")
        self.choice.setPlaceholderText("choose")
        self.choice.currentIndexChanged.connect(lambda: self.answered.emit(self.choice.currentData()))
        self._readings: Mapping[str, str] = {}
        column(self.note, labelled("It holds", self.choice), into=self)
        self.hide()

    def ask(self, readings: Mapping[str, str], answer: str | None, subject: str = "This image") -> None:
        """Offer each choice of axes with its meaning in words. None hides the question."""
        with QSignalBlocker(self.choice):
            if readings != self._readings:
                self._readings = readings
                self.choice.clear()
                for axes, meaning in readings.items():
                    self.choice.addItem(f"{meaning} ({axes})", axes)
            self.choice.setCurrentIndex(self.choice.findData(answer))
        self.note.say("" if answer else f"{subject} does not say what its axes are. Choose what it holds.", "warning")
        self.setVisible(bool(readings))
