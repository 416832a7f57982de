import numpy as np
import pytest
from qtpy.QtCore import Qt

import napari_pamreg as pr
from napari_pamreg.widgets.sections.series import LEFT_OUT, ORDER, Z


def enter(user, field, text):
    field.selectAll()
    user.qtbot.keyClicks(field, text)
    user.qtbot.keyClick(field, Qt.Key.Key_Return)
    user.wait()


def test_boxes_are_corrected_ordered_and_split(user, viewer, sample, tmp_path):
    slides = np.array([np.hstack(sample.sections[:2]), np.hstack(sample.sections[2:])])
    viewer.add_image(slides, name="box", scale=(1, 3, 3), translate=(0, 40, -9), axis_labels=tuple("ZYX"))
    panel = user.open("Split slides")
    user.press(panel, "Find sections")
    shapes, found = viewer.layers["box boxes"], pr.find_sections(slides)
    assert panel.boxes.boxes == found and "4 sections on 2 slides: 2, 2." in panel.note.text()

    panel.form.set({"start": "top-right"})
    assert panel.boxes.boxes == [found[index] for index in (1, 0, 3, 2)]
    user.wait()
    user.click_row(panel.table, 3)
    user.press(panel, "Earlier")
    assert viewer.dims.current_step[0] == 1 and shapes.features["number"].tolist() == [0, 1, 3, 2]

    user.click_row(panel.table, 1)
    shapes.remove_selected()
    shapes.add_rectangles([[0, -0.5, -0.5], [0, -0.5, 191.5], [0, 191.5, 191.5], [0, 191.5, -0.5]])
    user.wait()
    wanted = [found[1], (0, 0, 0, 192, 192), found[2], found[3]]
    assert panel.boxes.boxes == wanted

    (tmp_path / "cut").mkdir()
    user.press(panel, "Save sections…", tmp_path / "cut")
    np.testing.assert_array_equal(pr.read(tmp_path / "cut").data[1], sample.sections[0])
    user.click_row(panel.table, 2)
    shapes.selected_data = set(panel.boxes.ranks[2:])
    user.press(panel, "Join")
    assert [box.slide for box in panel.boxes.boxes] == [0, 0, 1]
    user.press(panel, "Load boxes…", tmp_path / "cut.boxes.csv")
    assert panel.boxes.boxes == wanted

    user.press(panel, "Split")
    aligning = user.open("Align sections")
    np.testing.assert_array_equal(aligning.source.data[1], sample.sections[0])
    assert user.cells(aligning.series.table)[2][1] == "box2_s002"


@pytest.fixture
def panel(user, sample, tmp_path):
    for number, section in zip((1, 2, 3, 6), sample.sections, strict=True):
        pr.write(tmp_path / "brain" / f"s{number}.tif", section)
    panel = user.open("Align sections")
    panel.form.set({"features": "sift", "reference": 0})
    user.press(panel, "Open a folder…", tmp_path / "brain")
    return panel


def test_the_table_is_edited_saved_and_loaded(user, viewer, panel, sample, tmp_path):
    series, marks = panel.series, viewer.add_points([(1, 50, 60)])
    assert "4 sections span 6 planes" in series.note.text()
    enter(user, series.pixel_size, "0,5")
    enter(user, series.thickness, "10")
    assert viewer.layers["brain"].scale.tolist() == marks.scale.tolist() == [10, 0.5, 0.5]

    series.table.item(3, Z).setText("deep")
    user.wait()
    assert panel.status.message.tone == "error" and series.table.item(3, Z).text() == "60"
    for row, column, text in [(3, Z, "50"), (0, ORDER, "1")]:
        series.table.item(row, column).setText(text)
        user.wait()
    series.table.item(2, LEFT_OUT).setCheckState(Qt.CheckState.Checked)
    user.wait()
    np.testing.assert_array_equal(viewer.layers["brain"].data, sample.sections)
    np.testing.assert_array_equal(panel.source.data, sample.sections[[1, 0, 3]])
    assert panel.source.stack.planes == (0, 1, 4)

    shown = user.cells(series.table)
    user.press(panel, "Save table…", tmp_path / "series.csv")
    viewer.layers.clear()
    user.press(panel, "Load table…", tmp_path / "series.csv")
    assert user.cells(series.table) == shown
    series.table.item(2, LEFT_OUT).setCheckState(Qt.CheckState.Unchecked)
    user.wait()
    np.testing.assert_array_equal(panel.source.data, sample.sections[[1, 0, 2, 3]])


def test_one_click_takes_the_suggested_order(user, viewer):
    sections = pr.sample_sections(7, 128, seed=6, degrees=12).sections
    viewer.add_image(sections[[0, 1, 4, 3, 2, 5, 6]], axis_labels=tuple("ZYX"))
    panel = user.open("Align sections")
    panel.form.set({"features": "sift"})
    user.press(panel, "Align sections")
    assert "cutting order" in panel.quality.order.text()
    user.press(panel, "Take the suggested order")
    assert not panel.quality.order.text()
    np.testing.assert_array_equal(panel.run.source.data, sections)


def test_the_volume_is_built_saved_and_shown_in_3d(user, viewer, panel, tmp_path):
    user.press(panel, "Align sections")
    assert "2 gaps" in panel.series.note.text()
    enter(user, panel.series.pixel_size, "2")
    enter(user, panel.series.thickness, "10")
    panel.volume.form.set({"gaps": "fill", "tissue_only": True})
    user.press(panel, "Save volume…", tmp_path / "volume.ome.tif")
    saved = pr.read(tmp_path / "volume.ome.tif")
    assert len(saved.data) == 6 and saved.spacing == {"Z": 10, "Y": 2, "X": 2}

    user.press(panel, "Show in 3D")
    (model,) = [layer for layer in viewer.layers if layer.visible]
    assert viewer.dims.ndisplay == 3 and model.scale[0] == 10
    assert ((model.data > 0) == (saved.data > 0)).mean() > 0.97
    user.press(panel, "Back to 2D")
    assert model not in viewer.layers and viewer.layers["brain aligned"].visible

    for _ in range(2):
        user.press(panel, "Build volume")
    assert sum("volume" in name for name in user.names) == 1
    np.testing.assert_array_equal(viewer.layers["brain volume"].data, saved.data)


def test_a_field_is_shown_where_it_lies(user, viewer):
    sharp = pr.sample_sections(1, 512).sections[0]
    section = viewer.add_image(sharp[::2, ::2], name="section", scale=(4, 4), translate=(100, 0))
    field = viewer.add_image(np.rot90(sharp[200:320, 140:260]), name="field")
    panel = user.open("Split slides")
    panel.field.section.choose([section])
    user.press(panel, "Place field")
    placed = viewer.layers["field in section"]
    assert placed.data is field.data
    np.testing.assert_allclose(placed.data_to_world((119, 0)), section.data_to_world((100, 70)), atol=1)
