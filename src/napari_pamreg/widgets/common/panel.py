"""What every widget shares: a scrolling body, a status line, one job at a time, and a live view."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from napari import Viewer
from napari.layers import Layer
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QPushButton, QScrollArea, QVBoxLayout, QWidget

from napari_pamreg.core.progress import Progress
from napari_pamreg.viewer.layers import Aids
from napari_pamreg.widgets.common.parts import SPACING, column, tip
from napari_pamreg.widgets.common.runner import Runner, Value
from napari_pamreg.widgets.common.status import Footer, Message


class LiveView(Runner):
    """Keeps something up to date in the background, and says under it why if it cannot."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.note = Message()
        self._key: object = None
        self.failed.connect(self.note.fail)

    def want(self, key: object, work: Callable[[Progress], Value], done: Callable[[Value], object]) -> None:
        """Do the work, unless the last request had the same key."""
        if key != self._key:
            self._key = key
            self.submit(work, done)

    def reset(self) -> None:
        self._key = None
        self.cancel()
        self.note.say("")


class Panel(QWidget):
    """The base of the widgets.

    Whatever changes in the viewer or in a control calls `poke`. That runs `refresh` once events have
    settled, which brings everything into line with the present state.
    """

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer, self.aids = viewer, Aids(viewer)
        self.status, self.jobs = Footer(), Runner(self)
        self.is_on_top = True  # False while its dock is hidden, or behind another tab
        self._needed: Sequence[Layer] = ()
        self._farewell = ""
        self._buttons: dict[QPushButton, Callable[[], object]] = {}
        self.is_closed = False
        self._pokes = QTimer(self)
        self._pokes.setSingleShot(True)
        self._pokes.timeout.connect(self.update_now)
        self.jobs.progressed.connect(self.status.advance)
        self.jobs.failed.connect(self.status.message.fail)
        self.jobs.cancelled.connect(lambda: self.say(self._farewell))
        self.jobs.settled.connect(self.update_now)
        self.status.cancel.clicked.connect(lambda: self.cancel())
        dims = viewer.dims.events
        self._emitters = viewer.layers.events, dims.point, dims.order, dims.ndisplay
        for emitter in self._emitters:
            emitter.connect(self.poke)

    def lay_out(self, *widgets: QWidget) -> None:
        body, scroller = column(*widgets), QScrollArea()
        body.setContentsMargins(0, 0, SPACING, 0)
        holder = QVBoxLayout(page := QWidget())
        holder.setContentsMargins(0, 0, 0, 0)
        holder.addWidget(body)
        holder.addStretch(1)
        scroller.setWidget(page)
        scroller.setWidgetResizable(True)
        scroller.setFrameShape(QScrollArea.Shape.NoFrame)
        self.scroller, layout = scroller, QVBoxLayout(self)
        layout.setContentsMargins(2 * SPACING, SPACING, SPACING, SPACING)
        layout.addWidget(scroller, 1)
        layout.addWidget(self.status)
        self.update_now()

    def button(
        self, text: str, hint: str, action: Callable[[], object], when: Callable[[], object] = lambda: True
    ) -> QPushButton:
        """Make a button that is enabled `when` it applies and no job runs. Its errors go to the status line."""
        button = QPushButton(text)
        button.setToolTip(tip(hint))
        button.clicked.connect(lambda: self.attempt(action))
        self._buttons[button] = when
        return button

    def main_button(self, *arguments: Any) -> QPushButton:
        button = self.button(*arguments)
        button.setStyleSheet(
            "QPushButton {padding: 7px; font-weight: bold}"
            "QPushButton:enabled {background: #4560c4; color: white}"
            "QPushButton:enabled:hover {background: #5572dc}"
        )
        return button

    def attempt(self, action: Callable[..., object], *arguments: Any) -> None:
        try:
            action(*arguments)
        except Exception as error:
            self.status.message.fail(error)
        self.poke()

    def say(self, text: str, tone: str = "plain") -> None:
        self.status.message.say(text, tone)

    def start(
        self, work: Callable[[Progress], Value], done: Callable[[Value], object], needs: Sequence[Layer] = ()
    ) -> None:
        """Run a job in the background. It is cancelled if a layer that it `needs` is removed."""
        self._needed = needs
        self.status.begin("Starting")
        self.jobs.submit(work, partial(self._finish, done))
        self._enable_buttons()

    def cancel(self, farewell: str = "Cancelled.") -> None:
        self._farewell = farewell
        self.jobs.cancel()
        self.say("Stopping")

    def poke(self, *_: object) -> None:
        if not self.is_closed:
            self._pokes.start(0)

    def update_now(self) -> None:
        if self.is_closed:
            return
        self._pokes.stop()
        if not self.jobs.is_busy:
            self._needed = ()
            self.status.end()
        elif self._has_lost_a_layer():
            self._needed = ()
            self.cancel("Stopped, because its layer was removed.")
        try:
            self.refresh()
        except Exception as error:
            self.status.message.fail(error)
        self._enable_buttons()

    def refresh(self) -> None:
        """Bring the controls and the live view up to date."""

    @property
    def may_overlay(self) -> bool:
        """Whether a flat picture belongs on the canvas. In 3D, or seen from the side, it would be in the way."""
        dims = self.viewer.dims
        return self.is_on_top and sorted(dims.displayed) == [dims.ndim - 2, dims.ndim - 1]

    @property
    def is_idle(self) -> bool:
        """Whether nothing is running or about to."""
        return not (self._pokes.isActive() or any(runner.is_busy for runner in self.findChildren(Runner)))

    def shut_down(self) -> None:
        """Stop all work and take the aids away. Results stay."""
        self.is_closed = True
        self._pokes.stop()
        for emitter in self._emitters:
            emitter.disconnect(self.poke)
        for runner in self.findChildren(Runner):
            runner.close()
        self.aids.clear()

    def _has_lost_a_layer(self) -> bool:
        return any(layer not in self.viewer.layers for layer in self._needed)

    def _finish(self, done: Callable[[Value], object], value: Value) -> None:
        if self._has_lost_a_layer():
            self.say("Stopped, because its layer was removed.")
        else:
            self.say("")
            done(value)

    def _enable_buttons(self) -> None:
        for button, when in self._buttons.items():
            button.setEnabled(not self.jobs.is_busy and bool(when()))


def panels_of(viewer: Viewer) -> list[Panel]:
    """Return the panels that are open in a viewer."""
    return [
        panel
        for dock in viewer.window.dock_widgets.values()
        if isinstance(panel := getattr(dock, "panel", None), Panel)
    ]
