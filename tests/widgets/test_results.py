"""A result is not moved twice, not replaced once renamed, and not kept in memory once deleted."""

import gc
import weakref

import numpy as np
import pytest
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox

import napari_pamreg as pr
from napari_pamreg.cli.app import run
from napari_pamreg.widgets.common.dialogs import IMAGE_FORMATS
from napari_pamreg.widgets.common.switch import KEY_BINDING

same = np.testing.assert_array_equal


@pytest.fixture
def reply(monkeypatch):
    """Sets the answer to the next questions, and returns the list that they are added to."""
    asked = []

    def answer(button):
        monkeypatch.setattr(QMessageBox, "question", lambda parent, title, text: asked.append(text) or button)
        return asked

    return answer


def test_a_fit_loaded_onto_its_result_layer_goes_to_the_source(user, viewer, recording, reply, tmp_path):
    raw = viewer.add_image(recording, name="raw")
    panel = user.open("Correct lines")
    user.press(panel, "Correct lines")
    user.press(panel, "Save fit…", tmp_path / "fit.pamreg")
    result = viewer.layers["raw corrected"]
    expected, names = result.data.copy(), user.names
    for button, chosen in [(QMessageBox.StandardButton.No, result), (QMessageBox.StandardButton.Yes, raw)]:
        asked = reply(button)
        panel.picker.choose([result])
        user.press(panel, "Load fit…", tmp_path / "fit.pamreg")
        assert "Apply the fit to raw" in asked[-1] and panel.picker.layers == (chosen,) and user.names == names
        same(result.data, expected)


def test_a_fit_loaded_onto_its_result_file_asks_for_the_source(user, viewer, recording, reply, tmp_path, monkeypatch):
    source, output = tmp_path / "scan.ome.tif", tmp_path / "out.ome.tif"
    pr.write(source, recording, axes="TYX")
    assert run(["lines", str(source), "-o", str(output)]) == 0
    assert run(["apply", f"{output}.pamreg", str(output), "-o", str(tmp_path / "twice.tif")]) == 1
    viewer.open(output, plugin="napari-pamreg")
    panel = user.open("Correct lines")
    reply(QMessageBox.StandardButton.Yes)
    chosen = iter([f"{output}.pamreg", str(source)])
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (next(chosen), ""))
    user.button(panel, "Load fit…").click()
    user.wait()
    assert "out corrected" not in user.names
    same(viewer.layers["scan corrected"].data, pr.read(output).data)


def test_a_rerun_leaves_a_renamed_result_alone(user, viewer, recording):
    viewer.add_image(recording, name="raw")
    panel = user.open("Correct lines")
    user.press(panel, "Correct lines")
    kept = viewer.layers["raw corrected"]
    kept.name, pixels = "figure 2", kept.data.copy()
    panel.form.set({"lag": 1})
    for _ in range(2):
        user.press(panel, "Correct lines")
    assert user.names == ["raw", "figure 2", "raw corrected", "lines overlay"]
    same(kept.data, pixels)


@pytest.mark.parametrize("job", ["Correct lines", "Align sections"])
@pytest.mark.parametrize("deleted", [0, 1], ids=["source", "result"])
def test_a_deleted_layers_pixels_are_let_go(user, viewer, recording, sample, job, deleted):
    viewer.add_image((recording if job == "Correct lines" else sample.sections).copy())
    if job == "Correct lines":
        user.open("Vessel continuity")
    panel = user.open(job)
    if job == "Align sections":
        panel.form.set({"features": "sift"})
        panel.side.expand(False)
    user.press(panel, job)
    pixels = weakref.ref(viewer.layers[deleted].data)
    del viewer.layers[deleted]
    user.wait()

    def is_gone():
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
        return pixels() is None

    user.qtbot.waitUntil(is_gone, timeout=5000)
    assert (panel.run is not None) == bool(deleted)  # the fit, with any repairs, outlives its result


def test_the_key_goes_with_the_last_widget_and_a_users_own_binding_stays(user, viewer):
    panels = [user.open(name) for name in ("Correct lines", "Vessel continuity")]
    for panel in panels:
        assert KEY_BINDING in viewer.keymap
        viewer.window.remove_dock_widget(panel.parent().parent())
    assert KEY_BINDING not in viewer.keymap

    viewer.bind_key("W", print)
    viewer.window.remove_dock_widget(user.open("Correct lines").parent().parent())
    assert viewer.keymap[KEY_BINDING] is print


def test_save_result_offers_every_format_under_a_name_from_the_input(user, viewer, sample, tmp_path, monkeypatch):
    for name, image in zip(["s1", "s2"], sample.sections, strict=False):
        pr.write(tmp_path / "brain.1" / f"{name}.tif", np.uint8(255 * image.clip(0, 1)))
    panel = user.open("Align sections")
    panel.form.set({"features": "sift"})
    user.press(panel, "Open a folder…", tmp_path / "brain.1")
    user.press(panel, "Align sections")
    for picked, (suffix, compression) in IMAGE_FORMATS.items():
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda parent, title, name, _, kind=picked: (name, kind))
        user.button(panel, "Save result…").click()
        user.wait()
        saved = pr.read(tmp_path / (f"brain.1_aligned{suffix}" if suffix else "brain_1_aligned"))
        assert saved.names == ("s1.tif", "s2.tif")
        error = np.abs(saved.reordered("ZYX").data - viewer.layers["brain.1 aligned"].data.astype(float)).mean()
        assert 0 < error < 4 if compression == "jpeg" else error == 0


def test_a_fit_loaded_onto_more_channels_can_be_saved_and_opened(user, viewer, recording, tmp_path):
    pr.fit_lines(recording).save(tmp_path / "one.pamreg")
    data = np.stack([recording, recording // 2], 1)
    viewer.add_image(data, name="raw", axis_labels=tuple("TCYX"))
    panel = user.open("Correct lines")
    user.press(panel, "Load fit…", tmp_path / "one.pamreg")
    user.press(panel, "Save fit…", tmp_path / "two.pamreg")
    same(pr.load_fit(tmp_path / "two.pamreg").apply(data), viewer.layers["raw corrected"].data)
