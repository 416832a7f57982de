"""Axes and pixel sizes are the same in napari as on the command line, and a doubt about them is a question."""

import cv2
import numpy as np
import pytest
from scipy.io import savemat

import napari_pamreg as pr
from napari_pamreg.cli.app import run


@pytest.fixture
def volume(recording):
    return (recording[0, ..., None] * np.sin(np.arange(20))).astype(np.int16)


def choose(user, question, meaning):
    (index,) = [k for k in range(question.choice.count()) if meaning in question.choice.itemText(k)]
    question.choice.setCurrentIndex(index)
    user.wait()


def test_a_matlab_volume_is_asked_about_and_the_answer_holds_in_every_widget(user, viewer, volume, tmp_path):
    savemat(tmp_path / "scan.mat", {"rf": volume})
    viewer.open(tmp_path / "scan.mat", plugin="napari-pamreg")
    panel = user.open("Correct lines")
    assert not panel.picker.question.isHidden() and not panel.run_button.isEnabled()
    assert user.names == ["scan"]

    choose(user, panel.picker.question, "A-lines")
    user.press(panel, "Correct lines")
    result = np.moveaxis(viewer.layers["scan corrected"].data, 0, -1)
    np.testing.assert_array_equal(result, pr.correct_lines(volume, axes="YXA"))
    assert "--axes=YXA" in user.copy(panel, "Copy as command")
    assert user.cells(user.open("Vessel continuity").table)


def test_three_planes_can_be_frames_or_channels_and_four_are_frames(user, viewer, recording):
    viewer.add_image(recording[:3])
    panel = user.open("Correct lines")
    for meaning, axes in [("channels", "CYX"), ("frames", "TYX")]:
        choose(user, panel.picker.question, meaning)
        user.press(panel, "Correct lines")
        assert panel.run.fit.axes == axes
    panel.picker.choose([viewer.add_image(recording)])
    user.wait()
    assert panel.picker.question.isHidden() and panel.run_button.isEnabled()


def test_a_batch_asks_too(user, volume, tmp_path):
    savemat(tmp_path / "scan.mat", {"rf": volume})
    panel = user.open("Batch")
    panel.add([tmp_path / "scan.mat"])
    panel.folder.value = tmp_path / "out"
    user.press(panel, "Run", fails=True)
    assert "--" not in panel.opener.note.text() != ""
    choose(user, panel.question, "A-lines")
    user.press(panel, "Run")
    assert pr.read(tmp_path / "out/scan.ome.tif").axes == "YXA"


def test_a_folder_of_sections_is_saved_as_the_command_saves_it(user, sample, tmp_path):
    for index, zoom in enumerate([1.5, 1, 1]):
        image = cv2.resize(sample.sections[index], None, fx=zoom, fy=zoom)
        pr.write(tmp_path / f"in/s{index}.ome.tif", image, spacing={"Y": 3 / zoom, "X": 3 / zoom})
    panel = user.open("Align sections")
    panel.form.set({"features": "sift", "reference": 1})
    user.press(panel, "Open a folder…", tmp_path / "in")
    user.press(panel, "Align sections")
    user.press(panel, "Save result…", tmp_path / "widget.ome.tif")
    output = tmp_path / "command.ome.tif"
    assert run(["sections", str(tmp_path / "in"), "-o", str(output), "--features=sift", "--reference=1"]) == 0
    saved, written = pr.read(tmp_path / "widget.ome.tif"), pr.read(output)
    assert (saved.axes, saved.spacing) == (written.axes, written.spacing) == ("ZYX", {"Y": 3, "X": 3})
    np.testing.assert_array_equal(saved.data, written.data)
