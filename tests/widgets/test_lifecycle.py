"""Cancelling, removing layers and closing in mid-run, and how the widgets are found and opened."""

import subprocess
import sys
import threading
from importlib.resources import files

import pytest
from npe2 import PluginManifest
from qtpy.QtCore import QCoreApplication, QEvent, Qt

from napari_pamreg.widgets.common.parts import Fold
from napari_pamreg.widgets.demo import start_demo

MANIFEST = PluginManifest.from_file(files("napari_pamreg") / "napari.yaml")


@pytest.fixture(params=["Correct lines", "Align sections"])
def held(request, user, viewer, gated, recording, sample):
    """A widget whose job is waiting for pixels, the array that it waits for, and the job's thread."""
    data = gated(recording if request.param == "Correct lines" else sample.sections)
    viewer.add_image(data, name="raw", contrast_limits=(0, 4000))
    panel = user.open(request.param)
    if "features" in panel.form.controls:
        panel.form.set({"features": "sift"})
    user.wait()
    data.open.clear()
    others = set(threading.enumerate())
    panel.run_button.click()
    user.until(data.reached.is_set)
    assert not panel.run_button.isEnabled()
    (thread,) = [each for each in set(threading.enumerate()) - others if each.name.startswith("pamreg")]
    return panel, data, thread


def test_cancel_leaves_no_result_and_the_next_run_works(user, held):
    panel, data, _ = held
    panel.status.cancel.click()
    data.open.set()
    user.wait()
    assert panel.status.message.text() == "Cancelled." and len(user.names) == 2 and panel.run is None
    user.press(panel, panel.run_button.text())
    assert len(user.names) == 3


def test_removing_the_layer_stops_the_job(user, viewer, held):
    panel, data, _ = held
    viewer.layers.remove("raw")
    data.open.set()
    user.wait()
    assert "layer was removed" in panel.status.message.text() and user.names == []


def test_closing_the_dock_ends_its_thread_and_takes_its_overlay(user, viewer, held):
    panel, data, thread = held
    viewer.window.remove_dock_widget(panel.parent())
    data.open.set()
    user.until(lambda: not thread.is_alive())
    user.slide(1)
    assert user.names == ["raw"]


def test_closing_the_window_ends_the_thread(user, viewer, held):
    _, data, thread = held
    viewer.close()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    data.open.set()
    user.until(lambda: not thread.is_alive())
    assert user.names == []


def test_every_widget_fits_its_dock_and_explains_its_controls(user, viewer):
    viewer.show()
    for widget in MANIFEST.contributions.widgets:
        panel = user.open(widget.display_name)
        folds = panel.findChildren(Fold)
        assert not any(fold.isExpanded() and fold.isVisibleTo(panel) for fold in folds)
        for fold in folds:
            fold.expand(False)
        user.wait()
        assert panel.scroller.widget().minimumSizeHint().width() <= 370, widget.display_name
        assert all(button.toolTip() for button in panel._buttons)
        assert panel.status.message.textFormat() == Qt.TextFormat.PlainText


def test_the_menus_offer_the_widgets():
    menus = {name: [item.command for item in items] for name, items in MANIFEST.contributions.menus.items()}
    assert menus["napari/layers/register"] == ["napari-pamreg.correct_lines", "napari-pamreg.align_sections"]
    assert menus["napari/layers/measure"] == ["napari-pamreg.vessel_continuity"]
    MANIFEST.validate_imports()


def test_opening_a_widget_does_not_wait_for_torch():
    code = "import sys, napari_pamreg.widgets.docks, napari_pamreg.viewer.samples; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_demo_corrects_both_samples_side_by_side(user, viewer, monkeypatch):
    monkeypatch.setattr("napari_pamreg.viewer.samples.COUNT", 2)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    docks = start_demo(viewer)
    user.until(lambda: all(dock.panel for dock in docks))
    user.wait()
    if "could not be downloaded" in docks[0].panel.status.message.text():
        pytest.skip("ResNet50 is not cached")
    lines, sections = viewer.layers["vessels corrected"], viewer.layers["sections aligned"]
    assert lines.extent.world[1, -1] < sections.extent.world[0, -1]
    assert [dock.panel.run.fit.failed for dock in docks] == [[], []]
