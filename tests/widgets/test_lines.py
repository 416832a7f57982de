import shlex

import dask.array as da
import numpy as np
import zarr
from qtpy.QtCore import Qt

import napari_pamreg as pr
from napari_pamreg.cli.app import run
from napari_pamreg.viewer import scratch

PLACE = {"scale": (2, 0.5, 0.25), "translate": (10, -7, 30), "units": ("s", "um", "um")}


def disagreement(viewer):
    picture = viewer.layers["lines overlay"].data.astype(float)
    return np.abs(picture[..., 0] - picture[..., 1]).mean()


def test_a_run_equals_the_api_and_keeps_the_look_and_the_place(user, viewer, recording):
    affine = np.array([[1, 0, 0, 0], [0, 0.8, 0.6, 5], [0, -0.6, 0.8, 9], [0, 0, 0, 1]])
    raw = viewer.add_image(recording, name="raw", colormap="magma", contrast_limits=(50, 3000), affine=affine, **PLACE)
    panel = user.open("Correct lines")
    assert "Lines are columns" in user.press(panel, "Correct lines")

    result, overlay = viewer.layers["raw corrected"], viewer.layers["lines overlay"]
    np.testing.assert_array_equal(result.data, pr.correct_lines(recording))
    assert raw.data is recording and raw.visible
    assert (result.colormap.name, result.contrast_limits, result.units) == ("magma", [50, 3000], raw.units)
    np.testing.assert_allclose(result.data_to_world((1, 20, 90)), raw.data_to_world((1, 20, 90)))
    np.testing.assert_allclose(overlay.data_to_world((20, 90)), raw.data_to_world((1, 20, 90))[1:])
    assert panel.status.device.text().startswith("Device: ")

    panel.form.set({"method": "geometry"})
    user.press(panel, "Correct lines")
    assert user.names == ["raw", "raw corrected", "lines overlay"]
    np.testing.assert_array_equal(result.data, pr.correct_lines(recording, method="geometry"))


def test_the_preview_follows_the_key_the_slider_and_the_settings(user, viewer, recording, qtbot):
    viewer.add_image(recording, **PLACE)
    panel = user.open("Correct lines")
    after = disagreement(viewer)
    qtbot.keyClick(viewer.window._qt_viewer, Qt.Key.Key_W)
    user.wait()
    assert not panel.switch.is_after and disagreement(viewer) > 2 * after

    for index in (0, 1, 2, 3):  # without waiting, so that requests pile up
        viewer.dims.set_current_step(0, index)
        panel.update_now()
    user.wait()
    np.testing.assert_array_equal(panel.frame.after, pr.correct_lines(recording[3]))

    panel.lag.value = -5
    user.wait()
    panel.lag_fold.expand(False)
    np.testing.assert_allclose(panel.lag_fold.along.curves[""], -5, atol=1e-3)
    assert len(panel.lag_fold.across.curves[""]) == 64

    panel.overlay.setCurrentText("hot")
    user.wait()
    red, green, blue = np.moveaxis(viewer.layers["lines overlay"].data, -1, 0)
    assert (red >= green).all() and (green >= blue).all() and (red > blue).any()

    for order, count in [((1, 0, 2), 1), ((0, 1, 2), 2)]:  # seen from the side, it makes way
        viewer.dims.order = order
        user.wait()
        assert len(viewer.layers) == count

    viewer.layers.remove("lines overlay")
    user.wait()
    assert panel.overlay.currentText() == "off" and len(viewer.layers) == 1


def test_a_blank_frame_is_reported_and_a_click_goes_to_it(user, viewer, recording):
    frames = recording.copy()
    frames[3] = 200
    viewer.add_image(frames, **PLACE)
    panel = user.open("Correct lines")
    assert "1 of 4 frames failed" in user.press(panel, "Correct lines")
    assert panel.status.message.tone == "warning"
    viewer.show()
    panel.lag_fold.expand(False)
    user.wait()
    user.click_plot(panel.lag_fold.confidence, 3)
    assert viewer.dims.current_step[0] == 3 and "Frame 3 failed" in panel.live.note.text()


def test_channels_share_a_fit_and_the_overlay_shows_the_one_on_the_slider(user, viewer, recording):
    data = np.stack([recording, recording // 2], 1)
    viewer.add_image(data, name="raw", axis_labels=tuple("TCYX"))
    panel = user.open("Correct lines")
    user.press(panel, "Correct lines")
    viewer.dims.current_step = 2, 1, 0, 0
    user.wait()
    expected = pr.correct_lines(data, axes="TCYX")
    np.testing.assert_array_equal(viewer.layers["raw corrected"].data, expected)
    np.testing.assert_array_equal(panel.frame.after, expected[2, 1])


def test_a_fit_is_applied_saved_and_loaded(user, viewer, recording, tmp_path):
    labels = viewer.add_labels((recording > 900).astype(np.uint8) * 7, name="mask")
    raw = viewer.add_image(recording, name="raw")
    panel = user.open("Correct lines")
    user.press(panel, "Correct lines")
    user.press(panel, "Apply")
    fit = pr.fit_lines(recording)
    np.testing.assert_array_equal(viewer.layers["mask corrected"].data, fit.apply(labels.data, labels=True))

    user.press(panel, "Save fit…", tmp_path / "scan")
    panel.picker.choose([viewer.add_image(recording[:2], name="later")])
    user.press(panel, "Load fit…", tmp_path / "scan.pamreg")
    np.testing.assert_array_equal(viewer.layers["later corrected"].data, fit.apply(recording[:2]))
    assert "load_fit" in user.copy(panel, "Copy as Python")

    (tmp_path / "bad.pamreg").write_text("not a fit")
    assert "damaged" in user.press(panel, "Load fit…", tmp_path / "bad.pamreg", fails=True)

    painted = viewer.layers["mask corrected"]
    painted.paint((0, 5, 5), 9)
    panel.picker.choose([raw])
    user.press(panel, "Correct lines")
    assert painted in viewer.layers and painted.data[0, 5, 5] == 9


def test_copied_code_and_command_repeat_the_run(user, viewer, recording, tmp_path):
    path = tmp_path / "it's a scan & more.ome.tif"
    pr.write(path, recording, axes="TYX")
    (layer,) = viewer.open(path, plugin="napari-pamreg")
    panel = user.open("Correct lines")
    panel.form.set({"method": "geometry", "lag": -1.5})
    user.press(panel, "Correct lines")
    expected = viewer.layers[f"{layer.name} corrected"].data

    exec(user.copy(panel, "Copy as Python"), names := {})
    np.testing.assert_array_equal(names["result"].data, expected)
    words = shlex.split(user.copy(panel, "Copy as command").replace("\\", "/"))
    assert run(words[1:]) == 0
    np.testing.assert_array_equal(pr.read(words[4]).data, expected)

    layer.data, layer.name = recording[::-1], "a'\"<b>"  # no longer what the file holds
    user.press(panel, "Correct lines")
    exec(user.copy(panel, "Copy as Python"), names := {"viewer": viewer})
    np.testing.assert_array_equal(names["result"], panel.result.levels[0])
    assert "input.tif" in user.copy(panel, "Copy as command")


def test_a_saved_result_has_its_metadata_and_never_replaces_the_input(user, viewer, recording, tmp_path):
    data, path = np.stack([recording[:2], recording[2:]], 1), tmp_path / "scan.ome.tif"
    pr.write(path, data, axes="TCYX", spacing={"Y": 2, "X": 3}, channels=["532", "558"])
    viewer.open(path, plugin="napari-pamreg")
    panel = user.open("Correct lines")
    user.press(panel, "Correct lines")
    assert "is an input" in user.press(panel, "Save result…", path, fails=True)
    np.testing.assert_array_equal(pr.read(path).data, data)

    user.press(panel, "Save result…", tmp_path / "out.ome.tif")
    saved = pr.read(tmp_path / "out.ome.tif")
    assert (saved.axes, saved.spacing, saved.channels) == ("TCYX", {"Y": 2, "X": 3}, ("532", "558"))
    np.testing.assert_array_equal(saved.data, pr.load_fit(tmp_path / "out.ome.tif.pamreg").apply(data))


def test_a_lazy_pyramid_is_corrected_on_disk_a_piece_at_a_time(user, viewer, recording, monkeypatch):
    monkeypatch.setattr(scratch, "LARGEST_LAZY_IN_MEMORY", 0)
    lazy = da.from_array(recording, (1, 128, 128))
    viewer.add_image([lazy, lazy[:, ::2, ::2]], name="raw", contrast_limits=(0, 4000))
    panel = user.open("Correct lines")
    user.press(panel, "Correct lines")
    full, half = viewer.layers["raw corrected"].data
    assert isinstance(full, zarr.Array)
    np.testing.assert_array_equal(full[:], pr.correct_lines(recording))
    np.testing.assert_array_equal(half[:], full[:, ::2, ::2])


def test_bad_input_is_a_sentence_and_adds_no_layer(user, viewer, recording):
    panel = user.open("Correct lines")
    assert not panel.run_button.isEnabled()
    viewer.add_image(recording[:, :8, :8], name="tiny")
    assert "too small" in user.press(panel, "Correct lines", fails=True)
    assert "too small" in panel.live.note.text() and user.names == ["tiny"]

    panel.picker.choose([viewer.add_image(recording, name="raw")])
    user.wait()
    panel.form.set({"method": "paper"})
    assert "needs weights" in user.press(panel, "Correct lines", fails=True)
    assert user.names == ["tiny", "raw"]


def test_training_plots_its_loss_and_its_weights_are_used(user, viewer, recording, tmp_path):
    viewer.add_image(recording[:, :64, :64])
    panel = user.open("Correct lines")
    panel.training.form.set({"method": "paper", "steps": 3, "width": 4})
    assert "Trained for 3 steps" in user.press(panel, "Train…", tmp_path / "own.safetensors")
    assert len(panel.training.loss.curves[""]) == 3
    user.press(panel, "Correct lines")
    assert panel.run.fit.settings.weights == tmp_path / "own.safetensors"


def test_a_real_frame_is_mended(user, viewer, shared_data):
    viewer.open(shared_data / "two-photon" / "rows.npy")
    panel = user.open("Correct lines")
    assert "Lines are rows" in user.press(panel, "Correct lines")
    after = disagreement(viewer)
    panel.switch.flip()
    user.wait()
    assert disagreement(viewer) > 2 * after
