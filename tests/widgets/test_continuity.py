import csv

import numpy as np
import pytest
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import mouse_move_callbacks, mouse_press_callbacks

import napari_pamreg as pr
from napari_pamreg.io.tables import Roi
from napari_pamreg.widgets.lines.continuity import COLUMNS

BOX = np.array([(10.2, 10.2), (10.2, 90.2), (70.2, 90.2), (70.2, 10.2)])
TRIANGLE = np.array([(60.3, 20.3), (120.3, 60.3), (50.3, 120.3)])


def shown(row):
    return [f"{row[column]:.3f}" for column in COLUMNS]


@pytest.fixture
def panel(user, viewer, recording):
    viewer.add_image(recording, name="raw", scale=(1, 0.5, 2), translate=(0, 40, -9), units=("s", "um", "um"))
    user.press(user.open("Correct lines"), "Correct lines")
    panel = user.open("Vessel continuity")
    user.press(panel, "Draw an ROI")
    viewer.layers["ROIs"].add([BOX, BOX, TRIANGLE], shape_type=["rectangle", "ellipse", "polygon"])
    user.slide(2)
    return panel


def test_the_table_the_plot_the_map_and_the_csv_equal_the_api(user, viewer, panel, recording, tmp_path):
    rois = {"whole frame": None, "ROI 1": BOX, "ROI 2": Roi("", "ellipse", BOX).polygon(), "ROI 3": TRIANGLE}
    fit = pr.fit_lines(recording)
    expected = pr.score_lines(recording, fit, rois=rois)
    here = [row for row in expected if row["frame"] == 2]
    assert user.cells(panel.table) == [[row["roi"], *shown(row)] for row in here]
    assert viewer.layers["ROIs"].text.values[0] == "ROI 1: VCI {vci_before:.2f} to {vci_after:.2f}".format(**here[1])

    user.press(panel, "Plot")
    np.testing.assert_allclose(panel.plot.curves["ROI 3"], [r["vci_after"] for r in expected if r["roi"] == "ROI 3"])

    panel.show_map.setChecked(True)
    user.wait()
    local = viewer.layers["local VCI"]
    np.testing.assert_array_equal(local.data, pr.vci_map(fit.apply(recording)[2], relative=True))
    np.testing.assert_allclose(local.data_to_world((3, 4)), viewer.layers["raw"].data_to_world((2, 3, 4))[1:])

    user.press(panel, "Export CSV…", tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open(encoding="utf-8-sig") as file:
        written = [float(row["ssim_after"]) for row in csv.DictReader(file)]
    np.testing.assert_allclose(written, [row["ssim_after"] for row in expected])


def test_the_table_follows_a_drag_before_the_button_is_released(user, viewer, panel):
    shapes, before = viewer.layers["ROIs"], user.cells(panel.table)
    shapes.mode = "select"
    start = np.array(shapes.data_to_world((14, 16)))
    mouse_press_callbacks(shapes, read_only_mouse_event(type="mouse_press", position=start))
    for step in (0, 10):
        event = read_only_mouse_event(type="mouse_move", is_dragging=True, position=start + step)
        mouse_move_callbacks(shapes, event)
    user.wait()
    after = user.cells(panel.table)
    assert after[1] != before[1] and after[2:] == before[2:]


def test_names_stay_text_and_rois_survive_saving_and_deleting(user, viewer, panel, tmp_path):
    for line, name in enumerate(["=1+1", "<b>{x}</b>", "=1+1"], 1):
        panel.table.item(line, 0).setText(name)
        user.wait()
    assert "name of its own" in panel.status.message.text()
    table = user.cells(panel.table)
    assert [cells[0] for cells in table[1:]] == ["=1+1", "<b>{x}</b>", "ROI 3"]
    assert viewer.layers["ROIs"].text.values[1].startswith("<b>{x}</b>: VCI")
    user.press(panel, "Plot")
    assert "&lt;b&gt;" in panel.plot.caption.text()

    user.press(panel, "Save ROIs…", tmp_path / "rois.csv")
    viewer.layers.remove("ROIs")
    user.wait()
    assert len(user.cells(panel.table)) == 1
    user.press(panel, "Load ROIs…", tmp_path / "rois.csv")
    assert user.cells(panel.table) == table

    viewer.layers["ROIs"].selected_data = {0}
    viewer.layers["ROIs"].remove_selected()
    user.wait()
    assert user.cells(panel.table) == [table[0], *table[2:]]


def test_shapes_on_another_grid_are_scored_where_they_are_seen(user, viewer, recording):
    notes = viewer.add_shapes([BOX], features={"note": ["mine"]}, text="note", units=("um", "um"))
    viewer.add_image(recording[0], scale=(2, 4), translate=(100, 0), units=("um", "um"))
    panel = user.open("Vessel continuity")
    assert not panel.shapes.layers and list(notes.text.values) == ["mine"]

    viewer.add_shapes([(BOX * (2, 4) + (100, 0)) / 1000], units=("mm", "mm"), edge_width=0.001)
    user.wait()
    assert user.cells(panel.table)[1][1:3] == [f"{pr.vci(recording[0], BOX):.3f}", ""]
    assert "Run Correct lines" in panel.live.note.text()


def test_axes_named_for_the_correction_hold_for_the_scores(user, viewer, recording):
    viewer.add_image(recording[:2])
    lines = user.open("Correct lines")
    lines.reading.set({"axes": "CYX"})
    user.press(lines, "Correct lines")
    panel = user.open("Vessel continuity")
    user.slide(1)
    expected = pr.score_lines(recording[:2], pr.fit_lines(recording[:2], axes="CYX"))[1]
    assert expected["channel"] == 1 and user.cells(panel.table) == [["whole frame", *shown(expected)]]
