import shlex

import cv2
import dask.array as da
import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.cli.app import run
from napari_pamreg.core.sections.transforms import move
from napari_pamreg.viewer.grid import Grid

PLACE = {"scale": (5, 0.5, 0.5), "translate": (10, -7, 30), "units": ("um", "um", "um")}
MARKS = np.array([(60.0, 70.0), (130.0, 80.0), (100.0, 140.0)])


def open_panel(user):
    panel = user.open("Align sections")
    panel.form.set({"features": "sift", "reference": 1})
    return panel


def error(fit, sample, index):
    return np.abs(fit.map_points(index, MARKS) - sample.map_points(index, MARKS, fit.reference)).max()


def disagreement(viewer):
    picture = viewer.layers["sections overlay"].data.astype(float)
    return np.abs(picture[..., 0] - picture[..., 1]).mean()


@pytest.fixture
def panel(user, viewer, sample):
    viewer.add_image(sample.sections, name="raw", colormap="cyan", **PLACE)
    panel = open_panel(user)
    assert "Placed 4 of 4" in user.press(panel, "Align sections")
    user.slide(3)
    return panel


def test_a_run_equals_the_api_and_can_be_reviewed(user, viewer, panel, sample):
    fit, raw, result = panel.run.fit, viewer.layers["raw"], viewer.layers["raw aligned"]
    np.testing.assert_array_equal(result.data, pr.align_sections(sample.sections, features="sift", reference=1))
    np.testing.assert_allclose(result.data_to_world((2, 0, 0)), raw.data_to_world((2, *fit.origin())))
    assert result.colormap.name == "cyan" and result.units == raw.units

    after = disagreement(viewer)
    panel.switch.flip()
    user.wait()
    assert disagreement(viewer) > 2 * after and "Section 3 in green, on 2" in panel.live.note.text()

    panel.switch.flip()
    panel.matches.setChecked(True)
    user.wait()
    matches, dots = fit.matches(2, 3), viewer.layers["matches"]
    place = raw.data_to_world((3, *fit.map_points(3, matches.moving[0])))[1:]
    np.testing.assert_allclose(dots.data_to_world(dots.data[0]), place, atol=1e-3)
    assert f"{matches.inliers.sum()} inliers" in panel.legend.text() and "SIFT" in panel.legend.text()
    np.testing.assert_array_equal(dots.face_color[:, 1] > 0.5, matches.inliers)

    viewer.show()
    user.wait()
    user.click_plot(panel.quality.plot, 0)
    assert viewer.dims.current_step[0] == 0
    user.click_row(panel.quality.table, 0)
    assert viewer.dims.current_step[0] == fit.quality.argmin()

    panel.side.expand(False)
    for plane, width in [("XZ", result.data.shape[2]), ("YZ", result.data.shape[1])]:
        panel.side.plane.setCurrentText(plane)
        user.wait()
        before, after = (picture.image.image[:, 60:-60, 0].astype(float) for picture in panel.side.pictures)
        assert panel.side.pictures[1].image.image.shape[:2] == (4, width)
        assert before.std(0).mean() > 2 * after.std(0).mean()


def test_images_labels_and_points_follow_the_fit_and_its_repairs(user, viewer, panel, sample):
    raw = viewer.layers["raw"]
    labels = viewer.add_labels(sample.labels, name="mask", **PLACE)
    fine = viewer.add_image(sample.sections.repeat(2, 1).repeat(2, 2), name="fine")
    world = [raw.data_to_world((3, *mark)) for mark in MARKS]
    points = viewer.add_points(world, name="cells", features={"id": [4, 5, 6]}, text="id", units=raw.units)
    for layer in (labels, fine, points):
        panel.target.choose([layer])
        user.press(panel, "Apply")
    count = len(viewer.layers)
    for _ in range(2):
        fit = panel.run.fit
        np.testing.assert_array_equal(viewer.layers["mask aligned"].data, fit.apply(sample.labels, labels=True))
        assert Grid.of(viewer.layers["mask aligned"]) == Grid.of(viewer.layers["raw aligned"])
        assert viewer.layers["fine aligned"].data.shape == fit.output_shape(fine.data)
        moved = [raw.data_to_world((3, *mark)) for mark in fit.map_points(3, MARKS)]
        np.testing.assert_allclose(viewer.layers["cells aligned"].data, moved, atol=1e-6)
        assert list(viewer.layers["cells aligned"].text.values) == ["4", "5", "6"]
        user.slide(3)
        user.press(panel, "Flip")
    np.testing.assert_array_equal(points.data, world)
    assert len(viewer.layers) == count


def test_exclude_flip_and_undo(user, viewer, panel):
    first = viewer.layers["raw aligned"].data.copy()
    assert "Excluded: 3" in user.press(panel, "Exclude")
    user.press(panel, "Include")
    assert panel.run.fit.excluded == []
    user.press(panel, "Flip")
    assert panel.run.fit.flipped == [3]

    exec(user.copy(panel, "Copy as Python"), names := {"viewer": viewer})
    np.testing.assert_array_equal(names["result"], viewer.layers["raw aligned"].data)
    assert "Save the fit" in user.press(panel, "Copy as command", fails=True)

    for _ in range(3):
        user.press(panel, "Undo")
    np.testing.assert_array_equal(viewer.layers["raw aligned"].data, first)
    assert not user.button(panel, "Undo").isEnabled()


def test_a_repair_draws_only_what_is_looked_at_and_leaves_no_trace_in_the_table(user, viewer, panel, monkeypatch):
    def lines():
        table = panel.quality.table
        return [(table.item(at, 2).text(), table.rowHeight(at), table.columnSpan(at, 0)) for at in range(4)]

    monkeypatch.setattr("napari_pamreg.viewer.sections.LARGEST_AFTER_REPAIR", 0)
    first, before = viewer.layers["raw aligned"].data, lines()
    user.press(panel, "Exclude")
    assert panel.quality.table.rowCount() == 5  # with the reason
    user.press(panel, "Undo")
    assert lines() == before
    shown = viewer.layers["raw aligned"].data
    assert not isinstance(shown, np.ndarray)
    np.testing.assert_array_equal(shown, first)


def test_a_drag_and_then_point_pairs_move_a_section(user, viewer, panel, sample):
    start = panel.run.fit.map_points(3, MARKS)
    user.press(panel, "Drag")
    lifted = viewer.layers.selection.active
    assert lifted.mode == "transform" and not viewer.layers["sections overlay"].data[..., 1].any()
    lifted.affine = [[1, 0, 25], [0, 1, -20], [0, 0, 1]]  # too far off for matching to pull it back
    user.press(panel, "Solve again")
    fit = panel.run.fit
    assert fit.status[3] == "manual" and lifted not in viewer.layers
    np.testing.assert_allclose(fit.map_points(3, MARKS), start + np.array([50, -40]), atol=0.5)

    user.press(panel, "Click pairs")
    clicks, pair = viewer.layers.selection.active, panel.pair
    assert "3 on the left, and 2 on the right" in panel.live.note.text()
    assert not pair.moving[:, round(pair.divide) :].any() and not pair.fixed[:, : round(pair.divide)].any()
    to_layer = Grid.of(viewer.layers["raw"]).plane().onto(Grid.of(clicks))
    left, right = (move(to_layer, each) for each in (fit.map_points(3, MARKS), start + 1 + pair.shift))
    clicks.add(left[0])
    assert "in pairs" in user.press(panel, "Solve again", fails=True)
    clicks.add([right[0], right[1], left[1], left[2], right[2]])
    user.press(panel, "Solve again")
    assert panel.run.fit.status[3] == "placed" and error(panel.run.fit, sample, 3) < 1

    user.press(panel, "Drag")
    user.press(panel, "Discard")
    assert user.names == ["raw", "raw aligned", "sections overlay"]


def test_several_layers_of_different_pixel_sizes(user, viewer, sample, tmp_path):
    images = [sample.sections[0], sample.sections[1], cv2.resize(sample.sections[2], None, fx=1.5, fy=1.5)]
    layers = [viewer.add_image(image, name=f"s{k}", scale=[576 / len(image)] * 2) for k, image in enumerate(images)]
    layers[1].translate = 40, -15
    panel = open_panel(user)
    assert "is one image" in user.press(panel, "Align sections", fails=True)
    viewer.layers.selection = layers
    user.press(panel, "Use selected layers")
    assert "Placed 3 of 3" in user.press(panel, "Align sections")
    fit, result = panel.run.fit, viewer.layers["s0 to s2 aligned"]
    found = fit.map_points(2, (MARKS + 0.5) * 1.5 - 0.5)
    np.testing.assert_allclose(found, sample.map_points(2, MARKS, 1), atol=1)
    np.testing.assert_allclose(result.data_to_world((1, 0, 0))[1:], layers[1].data_to_world(fit.origin()))
    exec(user.copy(panel, "Copy as Python"), names := {"viewer": viewer})
    np.testing.assert_array_equal(names["result"], result.data)
    user.press(panel, "Save result…", tmp_path / "saved.ome.tif")
    assert pr.read(tmp_path / "saved.ome.tif").spacing == {}  # the layers have a scale, but no units


def test_a_folder_of_mixed_sizes_with_a_blank_section(user, viewer, sample, tmp_path):
    (folder := tmp_path / "my sections").mkdir()
    for index, image in enumerate((sample.sections.clip(0, 1) * 255).astype(np.uint8)):
        cv2.imwrite(str(folder / f"s{index + 8}.png"), image[: 192 - 4 * index] * (index != 2))
    panel = open_panel(user)
    user.press(panel, "Open a folder…", folder)
    assert user.press(panel, "Align sections") == "Placed 3 of 4 sections. 1 needs a look: see Quality."
    assert panel.status.message.tone == "warning"
    worst, (reason, _, _) = user.cells(panel.quality.table)[:2]
    assert worst == ["2: s10.png", "0.00", "failed"] and "blank" in reason
    user.slide(2)
    assert "blank" not in panel.live.note.text()
    user.slide(3)
    assert "Section 3 in green, on 1" in panel.live.note.text()

    result = viewer.layers["my sections aligned"]
    words = shlex.split(user.copy(panel, "Copy as command").replace("\\", "/"))
    assert run(words[1:]) == 0
    np.testing.assert_array_equal(pr.read(words[4]).data, result.data)

    user.press(panel, "Save result…", tmp_path / "saved.tif")
    np.testing.assert_array_equal(pr.read(tmp_path / "saved.tif").data, result.data)

    panel.target.choose([viewer.add_labels(sample.labels, name="mask")])
    user.press(panel, "Apply")
    assert viewer.layers["mask aligned"].data.shape == result.data.shape


def test_a_saved_fit_aligns_a_lazy_pyramid_at_twice_the_size(user, viewer, panel, sample, tmp_path):
    user.press(panel, "Save fit…", tmp_path / "fit.pamreg")
    fit, fine = panel.run.fit, sample.sections.repeat(2, 1).repeat(2, 2)
    viewer.layers.clear()
    viewer.add_image([da.from_array(level, (1, -1, -1)) for level in (fine, sample.sections)], name="fine")
    user.press(panel, "Load fit…", tmp_path / "fit.pamreg")
    assert viewer.layers["fine aligned"].multiscale
    np.testing.assert_array_equal(viewer.layers["fine aligned"].data[0][:], fit.apply(fine))

    user.slide(3)
    user.press(panel, "Drag")
    viewer.layers.selection.active.translate += 3
    user.press(panel, "Solve again")
    assert error(panel.run.fit, sample, 3) < 1
    user.press(panel, "Save result…", tmp_path / "saved.ome.tif")
    np.testing.assert_array_equal(pr.read(tmp_path / "saved.ome.tif").data, panel.run.fit.apply(fine))


def test_several_sections_are_repaired_in_one_step(user, viewer, panel, sample):
    first, table = panel.run.fit, panel.quality.table
    for line in (table.order.index(2), table.order.index(3)):
        table.item(line, 0).setSelected(True)
    assert "Excluded: 2, 3" in user.press(panel, "Exclude")
    user.press(panel, "Undo")
    panel.repair.sections.setText("2 to 9")
    assert "no section 9" in user.press(panel, "Drag", fails=True)

    panel.repair.sections.setText("0, 3")
    user.press(panel, "Drag")
    viewer.layers.selection.active.affine = [[1, 0, 25], [0, 1, -20], [0, 0, 1]]
    user.press(panel, "Solve again")
    dragged = panel.run.fit
    for index in (0, 3):
        np.testing.assert_allclose(dragged.map_points(index, MARKS) - [50, -40], first.map_points(index, MARKS), atol=1)

    user.press(panel, "Click pairs")
    for index in (3, 0):
        user.slide(index)
        clicks = viewer.layers["point pairs"]
        to_layer = Grid.of(viewer.layers["raw"]).plane().onto(Grid.of(clicks))
        clicks.add(move(to_layer, dragged.map_points(index, MARKS)))
        clicks.add(move(to_layer, first.map_points(index, MARKS) + panel.pair.shift))
    user.press(panel, "Solve again")
    assert max(error(panel.run.fit, sample, index) for index in (0, 3)) < 1
    exec(user.copy(panel, "Copy as Python"), names := {"viewer": viewer})
    np.testing.assert_array_equal(names["result"], viewer.layers["raw aligned"].data)
    user.press(panel, "Undo")
    assert panel.run.fit is dragged


def test_the_overlay_of_pyramids_compares_with_any_section_and_sharpens(user, viewer, sample):
    stripes = 0.6 + 0.4 * (np.arange(3072) // 2 % 2)  # too fine for an overlay of whole sections
    images = [(cv2.resize(each, (3072, 3072)).clip(0, 1) * stripes * 255).astype(np.uint8) for each in sample.sections]
    viewer.layers.selection = [
        viewer.add_image([each, cv2.resize(each, (768, 768), interpolation=3)]) for each in images
    ]
    panel = open_panel(user)
    user.press(panel, "Use selected layers")
    user.press(panel, "Align sections")
    assert viewer.layers[-2].multiscale
    user.slide(1)
    panel.overlay.setCurrentIndex(panel.overlay.count() - 1)
    user.wait()
    assert "Section 1 in green, on 3" in panel.live.note.text()

    viewer.show()
    viewer.scene.camera.center, viewer.scene.camera.zoom = (0, 1536, 1536), 2
    user.until(lambda: "sections overlay, zoomed" in viewer.layers)
    zoomed = viewer.layers["sections overlay, zoomed"]
    (top, left), green = np.rint(zoomed.data_to_world((0, 0))).astype(int), zoomed.data[..., 1]
    truth = images[1][top : top + len(green), left : left + green.shape[1]]
    assert np.corrcoef(green.ravel(), truth.ravel())[0, 1] > 0.98
    viewer.reset_view()
    user.until(lambda: zoomed not in viewer.layers)


def test_repairs_survive_another_model_until_the_user_starts_afresh(user, viewer, panel):
    user.press(panel, "Drag")
    viewer.layers.selection.active.affine = [[1, 0, 25], [0, 1, -20], [0, 0, 1]]
    user.press(panel, "Solve again")
    user.slide(0)
    user.press(panel, "Exclude")
    repaired = panel.run.fit.map_points(3, MARKS)
    panel.form.set({"model": "elastic"})
    user.press(panel, "Align sections")
    assert (panel.run.fit.repaired, panel.run.fit.excluded) == ([3], [0])
    np.testing.assert_allclose(panel.run.fit.map_points(3, MARKS), repaired, atol=3)
    panel.repair.keep.setChecked(False)
    user.press(panel, "Align sections")
    assert (panel.run.fit.repaired, panel.run.fit.excluded) == ([], [])
