"""The Batch and Open raw file widgets."""

import shlex

import h5py
import numpy as np

import napari_pamreg as pr
from napari_pamreg.cli.app import run
from napari_pamreg.jobs.job import Job


def states(user, panel):
    return {name: state for name, state, *_ in user.cells(panel.table)}


def test_a_batch_with_the_widgets_settings_is_cancelled_resumed_and_opened(
    user, viewer, recording, gated, tmp_path, monkeypatch
):
    (inputs := tmp_path / "in").mkdir()
    for name in ("a", "b"):
        pr.write(inputs / f"{name}.tif", recording[:2], axes="TYX")
    (inputs / "c.tif").write_bytes(b"II*\0 cut short")
    panel = user.open("Batch")
    assert "is not open" in user.press(panel, "Use the interactive widget's settings", fails=True)
    user.open("Correct lines").form.set({"method": "geometry", "lag": 2})
    user.press(panel, "Use the interactive widget's settings")
    user.press(panel, "Add folder…", inputs)
    assert "folder to save to" in user.press(panel, "Run", fails=True)
    panel.folder.value = tmp_path / "out"

    gate, open_job = gated(recording), Job.open
    gate.open.clear()
    monkeypatch.setattr(Job, "open", lambda job: (job.source.stem == "b" and gate[0], open_job(job))[1])
    panel.run_button.click()
    user.until(lambda: gate.reached.is_set() and states(user, panel).get("b") == "0%")
    assert "1 of 3 files finished, about" in panel.status.message.text()
    panel.status.cancel.click()
    gate.open.set()
    user.wait()
    assert states(user, panel) == {"a": "done", "b": "waiting", "c": "waiting"}

    assert "1 failed" in user.press(panel, "Resume", fails=True)
    assert list(states(user, panel).items()) == [("c", "failed"), ("a", "unchanged"), ("b", "done")]
    assert user.button(panel, "Open the report").isEnabled()
    user.click_row(panel.table, 0)
    assert "c.tif" in panel.opener.note.text() and not viewer.layers
    for line in (1, 2):
        user.click_row(panel.table, line)
    assert "a" not in user.names
    np.testing.assert_array_equal(viewer.layers["b"].data, pr.correct_lines(recording[:2], method="geometry", lag=2))


def test_a_batch_of_sections(user, sample, tmp_path):
    pr.write(tmp_path / "block.tif", sample.sections[:2], axes="ZYX")
    panel = user.open("Batch")
    panel.job.setCurrentText("Align sections")
    panel.form.set({"features": "sift"})
    panel.canvas.setCurrentText("reference")
    panel.ending.setCurrentText(".npy")
    panel.add([tmp_path / "block.tif"])
    panel.folder.value = tmp_path / "out"
    assert user.press(panel, "Run").startswith("1 done")
    assert np.load(tmp_path / "out" / "block.npy").shape == (2, 192, 192)


def test_a_raw_file_opens_by_a_saved_layout(user, viewer, recording, tmp_path):
    (path := tmp_path / "scan.dat").write_bytes(b"head" + np.moveaxis(recording, 0, -1).astype(">u2").tobytes())
    panel = user.open("Open raw file")
    panel.file.value = path
    assert "Give Shape and Dtype" in user.press(panel, "Open", fails=True)
    panel.reading.form.set({"shape": "128,128,4", "dtype": "uint16", "axes": "YXT", "byte_order": "big"})
    message = user.press(panel, "Open", fails=True)
    assert "131,076" in message and "131,072" in message

    panel.reading.form.set({"header_bytes": 4, "x_step": 5, "y_step": 5})
    user.press(panel, "Save layout…", tmp_path / "rig.json")
    panel.reading.form.set({"shape": None, "header_bytes": 0})
    user.press(panel, "Load layout…", tmp_path / "rig.json")
    user.press(panel, "Open")
    np.testing.assert_array_equal(viewer.layers["scan"].data, recording)
    assert list(viewer.layers["scan"].scale) == [1, 5, 5]

    lines = user.open("Correct lines")
    user.press(lines, "Correct lines")
    words = shlex.split(user.copy(lines, "Copy as command").replace("\\", "/"))
    assert run(words[1:]) == 0
    np.testing.assert_array_equal(pr.read(words[4]).reordered("TYX").data, viewer.layers["scan corrected"].data)


def test_several_arrays_are_listed_and_the_clicked_one_opens(user, viewer, recording, tmp_path):
    with h5py.File(tmp_path / "rig.h5", "w") as file:
        file["<b>dark"], file["signal"] = recording[0], recording[1, :64]
    panel = user.open("Open raw file")
    panel.file.value = tmp_path / "rig.h5"
    assert "Which array" in user.press(panel, "Open") and not viewer.layers
    assert user.cells(panel.arrays) == [["<b>dark", "128 × 128"], ["signal", "64 × 128"]]
    user.click_row(panel.arrays, 1)
    np.testing.assert_array_equal(viewer.layers["rig: signal"].data, recording[1, :64])
