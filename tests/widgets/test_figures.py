"""What is plotted, and what is saved for a figure."""

from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import Image

import napari_pamreg as pr
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.scanner import Scanner

BREATHS = np.array([0, 0, 3, 0, 0, 3])


def test_motion_is_plotted_in_units_and_plots_and_pairs_are_saved(user, viewer, tmp_path):
    rng = np.random.default_rng(0)
    scene = vessels((140, 128), rng)
    frames = np.stack([Scanner(4).scan(scene[6 - breath : 134 - breath], rng) for breath in BREATHS])
    viewer.add_image(frames, scale=(250, 2, 2), units=("ms", "um", "um"))
    panel = user.open("Correct lines")
    panel.form.set({"motion": "rigid"})
    user.press(panel, "Correct lines")
    plot = panel.motion_fold.plots[0]
    np.testing.assert_allclose(plot.curves["y"], 2 * BREATHS, atol=0.2)
    assert plot.caption.text().startswith("Shift (µm) by time (s)") and plot.chart.step == 0.25

    plot.enlarger.click()
    plot.large.item.setXRange(0.4, 0.6)
    user.button(plot.large, "Show all").click()
    assert plot.large.item.viewRange()[0][1] > 1.25
    for name in ("SVG", "PNG"):
        user.monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (str(tmp_path / "plot"), ""))
        user.button(plot.large, f"Save as {name}…").click()
    assert "Shift (µm)" in "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    picture = np.asarray(Image.open(tmp_path / "plot.png"))
    assert picture.shape[1] > 2000 and (picture == (0x3D, 0x9B, 0xE9)).all(-1).any()
    plot.large.close()

    panel.overlay.setCurrentText("off")
    user.press(panel, "Save picture…", tmp_path / "pair.png")
    pair = np.asarray(Image.open(tmp_path / "pair.png"))[-512::4, :, 0]
    assert pr.vci(pair[:, -512::4]) > pr.vci(pair[:, :512:4]) + 0.1
    user.press(panel, "Save movie…", tmp_path / "pair.mp4")
    movie = cv2.VideoCapture(str(tmp_path / "pair.mp4"))
    assert (movie.get(cv2.CAP_PROP_FRAME_COUNT), movie.get(cv2.CAP_PROP_FPS)) == (6, 4)
    movie.release()


def test_an_roi_has_one_colour_and_a_label_of_its_own_and_its_amplitude_is_plotted(user, viewer, recording):
    viewer.add_image(recording, scale=(1, 2, 2), units=("s", "um", "um"))
    panel = user.open("Vessel continuity")
    user.press(panel, "Draw an ROI")
    shapes = viewer.layers["ROIs"]
    shapes.add_rectangles([[[9.5, 9.5], [59.5, 49.5]], [[9.5, 11.5], [99.5, 99.5]]])
    user.press(panel, "Plot")
    panel.quantity.setCurrentText("Mean amplitude")
    means = recording[:, 10:60, 10:50].mean((1, 2))
    np.testing.assert_allclose(panel.plot.curves["ROI 1"], means)
    _, area, mean, _ = user.cells(panel.amounts)[1]
    assert area == "8,000 µm²" and abs(float(mean.replace(",", "")) - means[panel.readout.frame.index]) < 0.6
    assert [text.count("\n") for text in shapes.text.values] == [0, 1]
    assert panel.plot.chart.colour("ROI 1") != panel.plot.chart.colour("ROI 2")

    shapes.edge_color = ["red", "blue"]
    user.wait()
    assert [panel.plot.chart.colour(name) for name in ("ROI 1", "ROI 2")] == ["#ff0000", "#0000ff"]
    assert panel.table.item(2, 0).foreground().color().name() == "#0000ff"
