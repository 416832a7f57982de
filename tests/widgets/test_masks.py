"""Masks that guide a fit, and masks that a fit is applied to."""

import numpy as np
import pytest
from qtpy.QtWidgets import QMessageBox

import napari_pamreg as pr
from napari_pamreg.viewer import sections

PLACE = {"scale": (5, 0.5, 0.5), "translate": (10, -7, 30)}


@pytest.fixture
def two_halves(sample):
    """Three crops in which the left half moves down and the right half, which is larger, moves up."""
    tissue = np.tile(sample.sections[0, 50:140, 50:140], (3, 3)) * np.linspace(0.6, 1, 270)[:, None]
    return np.stack([np.hstack([tissue[20 - k : 220 - k, :90], tissue.T[20 + k : 220 + k, :140]]) for k in (0, 4, 8)])


@pytest.mark.parametrize(("kind", "columns"), [("mask", np.s_[:0.37]), ("ignore", np.s_[0.37:])])
def test_painting_decides_what_is_matched(user, viewer, two_halves, kind, columns, monkeypatch, tmp_path):
    monkeypatch.setattr(sections, "LARGEST_MASK", 128)  # as for a slide, which is painted on a coarser layer
    viewer.add_image(two_halves, name="raw", axis_labels=tuple("ZYX"), **PLACE)
    panel = user.open("Align sections")
    panel.form.set({"features": "sift", "reference": 0})
    panel.masks.paint(kind)
    layer = viewer.layers.selection.active
    assert layer.mode == "paint" and layer.data.shape == (3, 100, 115)
    layer.data[..., slice(*(end and round(115 * end) for end in (columns.start, columns.stop)))] = 1
    user.press(panel, "Align sections")
    np.testing.assert_allclose(panel.run.fit.map_points(2, [100, 45]), [92, 45], atol=0.5)

    assert "Save the fit" in user.press(panel, "Copy as Python", fails=True)
    user.press(panel, "Save fit…", tmp_path / "fit.pamreg")
    exec(user.copy(panel, "Copy as Python"), names := {"viewer": viewer})
    np.testing.assert_array_equal(names["result"], viewer.layers["raw aligned"].data)

    panel.masks.pickers[kind].setCurrentText("none")
    user.press(panel, "Align sections")
    assert panel.run.fit.map_points(2, [100, 160])[0] > 100


def test_a_mask_in_an_image_layer_gains_no_values_and_a_doubt_is_asked(user, viewer, sample, monkeypatch):
    mask = (sample.sections > 0.3).astype(np.uint8) * 200
    mask[:, 60:120, 60:120] = 90
    outline = np.zeros_like(mask)
    outline[:, 90] = 255
    targets = [viewer.add_image(image, name=name) for name, image in [("mask", mask), ("outline", outline)]]
    viewer.add_image(sample.sections)
    panel = user.open("Align sections")
    panel.form.set({"features": "sift"})
    user.press(panel, "Align sections")
    asked = []
    monkeypatch.setattr(QMessageBox, "question", lambda *a: asked.append(a[2]) or QMessageBox.StandardButton.Yes)
    for layer in targets:
        panel.target.choose([layer])
        user.press(panel, "Apply")
    user.press(panel, "Align sections")
    assert len(asked) == 1 and "outline" in asked[0]
    for layer in targets:
        assert set(np.unique(viewer.layers[f"{layer.name} aligned"].data)) == set(np.unique(layer.data))
    assert set(np.unique(panel.run.fit.apply(pr.Stack(mask, "ZYX")).data)) == {0, 90, 200}
