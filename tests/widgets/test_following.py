"""Following a scan in napari."""

import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.viewer import following


def follow(user, text):
    panel = user.open("Correct lines")
    panel.form.set({"method": "geometry"})
    user.wait()
    user.button(panel, text).click()
    return panel


def stop(user, panel, name, frames):
    user.until(lambda: name in user.names and len(user.viewer.layers[name].data) == len(frames))
    panel.status.cancel.click()
    user.wait()
    assert panel.status.message.text().startswith(f"Stopped. {len(frames)} frames so far.")
    np.testing.assert_array_equal(user.viewer.layers[name].data[:], pr.LiveLines(method="geometry")(frames))


@pytest.mark.parametrize("rig", ["appends", "fills", "replaces"])
def test_a_layer_is_followed(rig, user, viewer, recording):
    start = {"appends": recording[:1], "fills": np.zeros_like(recording), "replaces": recording[0].copy()}[rig]
    layer = viewer.add_image(start, name="scan", scale=(2, 3), colormap="magma", contrast_limits=(0, 4000))
    panel = follow(user, "Follow this layer")
    for index, frame in enumerate(recording):
        if rig == "appends":
            layer.data = recording[: index + 1]
        elif rig == "fills":
            start[index, :, :64] = frame[:, :64]
            user.qtbot.wait(120)  # half a frame is not taken
            start[index] = frame
        else:
            layer.data = frame
        user.until(lambda index=index: panel.following.follower.live.count > index)
    stop(user, panel, "scan live", recording)
    live = viewer.layers["scan live"]
    assert (live.colormap.name, list(live.scale), viewer.dims.current_step[0]) == ("magma", [1, 2, 3], 3)


def test_a_folder_is_followed_past_a_damaged_file(user, viewer, recording, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "QUIET", 0.2)
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(tmp_path / "rig"))
    pr.write(tmp_path / "rig/f2.ome.tif", recording[0], spacing={"Y": 2, "X": 2})
    pr.write(tmp_path / "rig/f10.ome.tif", recording[1], spacing={"Y": 2, "X": 2})
    (tmp_path / "rig/f11.tif").write_bytes(b"II*\0 cut short")
    pr.write(tmp_path / "rig/f3-preview.tif", recording[0, :64])
    panel = follow(user, "Follow a folder…")
    user.until(lambda: "f11.tif" in panel.status.message.text())
    pr.write(tmp_path / "rig/f12.ome.tif", recording[2:], axes="TYX")
    stop(user, panel, "rig live", recording)
    assert list(viewer.layers["rig live"].scale) == [1, 2, 2]
