import gc
import threading

import napari
import numpy as np
import pytest
from napari.settings import NapariSettings
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication, QFileDialog, QPushButton

from napari_pamreg.core.lines.scanner import sample_recording
from napari_pamreg.core.sections.phantoms import sample_sections
from napari_pamreg.widgets.common.panel import panels_of
from napari_pamreg.widgets.docks import PLUGIN

PATIENCE = 90_000  # milliseconds


class User:
    """Works the widgets as a person would, and waits for what follows."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self.monkeypatch = viewer, qtbot, monkeypatch

    def open(self, name):
        dock = self.viewer.window.add_plugin_dock_widget(PLUGIN, name)[1]
        self.until(lambda: dock.panel is not None)
        self.wait()
        return dock.panel

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE)

    def wait(self):
        self.until(lambda: all(panel.is_idle for panel in panels_of(self.viewer)))

    def button(self, panel, text):
        (button,) = [each for each in panel.findChildren(QPushButton) if each.text() == text]
        return button

    def press(self, panel, text, file=None, fails=False):
        """Press a button, choose `file` in its dialog, and return the status line once all is quiet."""
        self.wait()
        for dialog in ("getOpenFileName", "getSaveFileName"):
            self.monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(file), ""))
        self.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(file))
        assert self.button(panel, text).isEnabled()
        self.button(panel, text).click()
        self.wait()
        assert (panel.status.message.tone == "error") == fails, panel.status.message.text()
        return panel.status.message.text()

    def copy(self, panel, text):
        self.press(panel, text)
        return QApplication.clipboard().text()

    def slide(self, index):
        self.viewer.dims.set_current_step(0, index)
        self.wait()

    def click_plot(self, plot, x):
        box = plot.canvas.getViewBox()
        point = plot.canvas.mapFromScene(box.mapViewToScene(QPoint(x, 0).toPointF()))
        self.qtbot.mouseClick(plot.canvas.viewport(), Qt.MouseButton.LeftButton, pos=point)
        self.wait()

    def click_row(self, table, row):
        point = table.visualItemRect(table.item(row, 0)).center()
        self.qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=point)
        self.wait()

    def cells(self, table):
        return [[table.item(r, c).text() for c in range(table.columnCount())] for r in range(table.rowCount())]

    @property
    def names(self):
        return [layer.name for layer in self.viewer.layers]


@pytest.fixture
def viewer(qtbot, monkeypatch):
    """napari's own fixture would reset the developer's saved preferences."""
    monkeypatch.setattr("napari.settings._SETTINGS", NapariSettings(config_path=None))
    # napari collects garbage whenever a layer goes. Among all that is loaded, that takes a third of a second.
    gc.collect()
    gc.freeze()
    viewer = napari.Viewer(show=False)
    yield viewer
    if hasattr(viewer.window, "_qt_window"):
        viewer.close()


@pytest.fixture
def user(viewer, qtbot, monkeypatch):
    return User(viewer, qtbot, monkeypatch)


@pytest.fixture(scope="session")
def recording():
    frames = sample_recording(4, 128)
    frames.flags.writeable = False
    return frames


@pytest.fixture(scope="session")
def sample():
    """Sections that are alike enough for SIFT, which needs no download."""
    found = sample_sections(4, 192, contrast="mri", thickness=0.1, degrees=12)
    found.sections.flags.writeable = False
    return found


class Gated:
    """An array that makes other threads wait while it is shut, so that a test can act in mid-run."""

    def __init__(self, data):
        self.data, self.shape, self.dtype = data, data.shape, data.dtype
        self.ndim, self.size = data.ndim, data.size
        self.open, self.reached = threading.Event(), threading.Event()
        self.open.set()

    def __getitem__(self, key):
        if threading.current_thread() is not threading.main_thread() and not self.open.is_set():
            self.reached.set()
            self.open.wait(PATIENCE / 1000)
        return np.asarray(self.data[key])


@pytest.fixture
def gated():
    made = []
    yield lambda data: made.append(Gated(data)) or made[-1]
    for array in made:
        array.open.set()
