"""Overlays follow the pixels, and lie on the layer whatever the order of its axes."""

import numpy as np
import pytest
import zarr

import napari_pamreg as pr
from napari_pamreg.viewer import edits

BOX = np.array([(10.2, 20.2), (10.2, 90.2), (70.2, 90.2), (70.2, 20.2)])


@pytest.mark.parametrize("kind", ["small", "large", "zarr"])
def test_an_edit_in_place_is_shown_without_being_announced(kind, user, viewer, recording, monkeypatch):
    monkeypatch.setattr(edits, "MOST_PIXELS", 2**22 if kind == "small" else 2**14)
    data = recording.copy()
    data[:, 40:82, 55:68] = 200
    data = zarr.array(data) if kind == "zarr" else data
    viewer.add_image(data, visible=False)  # so that napari does not even redraw it
    panel = user.open("Correct lines")
    user.press(panel, "Correct lines")
    index, before = panel.frame.index, viewer.layers["lines overlay"].data
    data[index, 61, 61] = 4000
    user.until(lambda: "edited after the run" in panel.live.note.text())
    assert viewer.layers["lines overlay"].data[50:72, 61].max() > 200 > before[50:72, 61].max()
    user.press(panel, "Correct lines")
    assert panel.live.note.text().startswith(f"Frame {index}")


def test_scores_and_sections_follow_an_edit_too(user, viewer, recording, sample):
    layer = viewer.add_image(recording.copy())
    panel = user.open("Vessel continuity")
    layer.data[:] = pr.correct_lines(recording)
    layer.refresh()
    user.wait()
    assert user.cells(panel.table)[0][1] == f"{pr.vci(layer.data[panel.readout.frame.index]):.3f}"

    layer = viewer.add_image(sample.sections.copy())
    panel = user.open("Align sections")
    panel.picker.choose([layer])
    user.wait()
    before = viewer.layers["sections overlay"].data
    layer.data[:] = layer.data[:, ::-1].copy()
    layer.refresh()
    user.wait()
    assert (
        np.abs(viewer.layers["sections overlay"].data - before[::-1].astype(int)).mean()
        < 2
        < np.abs(before - before[::-1].astype(int)).mean()
    )


@pytest.mark.parametrize("axes", ["YXT", "XTY", "TXY"])
def test_overlays_and_rois_suit_any_order_of_axes(axes, user, viewer, recording, tmp_path):
    frames = recording[:, :, :112]
    order = ["TYX".index(letter) for letter in axes]
    scale = np.array([1, 2, 0.5])[order]
    layer = viewer.add_image(
        frames.transpose(order), axis_labels=tuple(axes), scale=scale, translate=(3, 4, 5), rgb=False
    )
    panel = user.open("Correct lines")
    assert {axes[axis] for axis in viewer.dims.displayed} == {"Y", "X"}
    panel.overlay.setCurrentText("hot")
    panel.switch.flip()
    viewer.dims.set_current_step(axes.index("T"), 3)
    user.wait()
    overlay = viewer.layers["lines overlay"]
    for find, colour in [(np.argmax, 255), (np.argmin, 0)]:
        pixel = np.array([3, *np.unravel_index(find(frames[3]), frames[3].shape)])[order]
        assert list(overlay.get_value(layer.data_to_world(pixel), world=True)) == [colour] * 3

    (tmp_path / "rois.csv").write_text("name,y,x\n" + "".join(f"box,{y},{x}\n" for y, x in BOX))
    panel = user.open("Vessel continuity")
    user.press(panel, "Load ROIs…", tmp_path / "rois.csv")
    inside = layer.data_to_world(np.array([3, 65, 85])[order])
    assert viewer.layers["ROIs"].get_value(inside, world=True)[0] == 0
    assert user.cells(panel.table)[1][:2] == ["box", f"{pr.vci(frames[3], BOX):.3f}"]


def test_after_a_volume_is_corrected_its_rois_are_measured_on_it_and_not_on_its_pictures(user, viewer):
    volume = viewer.add_image(pr.sample_volume(48).data, axis_labels=tuple("YXA"))
    lines = user.open("Correct lines")
    low, high = (f"{end(pr.fit_lines(volume.data, axes='YXA').lag):.1f}" for end in (np.min, np.max))
    assert f"from {low} to {high} px" in user.press(lines, "Correct lines")
    lines.overlay.setCurrentText("hot")
    user.wait()
    assert f"lag {low} to {high} px" in lines.live.note.text()
    panel = user.open("Vessel continuity")
    before, after = user.cells(panel.table)[0][1:3]
    assert panel.picker.layers == (volume,) and float(after) > float(before)
