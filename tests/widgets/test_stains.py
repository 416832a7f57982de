import numpy as np
import pytest
import shapely
from qtpy.QtWidgets import QFileDialog

import napari_pamreg as pr
from napari_pamreg.viewer.reader import read_layers

PLACE = {"scale": (5, 0.5, 0.5), "translate": (10, -7, 30), "units": ("um", "um", "um")}
MARKS = np.array([(60.0, 70.0), (130.0, 80.0), (100.0, 140.0)])
RINGS = [[[40, 40], [150, 40], [150, 150], [40, 150], [40, 40]], [[60, 60], [90, 60], [90, 90], [60, 60]]]


def open_panel(user, model):
    panel = user.open("Align sections")
    panel.form.set({"features": "sift", "reference": 1, "model": model})
    return panel


def choose(user, panel, start, end):
    user.wait()
    panel.stains.start.choose(start)
    panel.stains.end.choose(end)


def test_layers_and_files_go_from_one_section_of_a_stack_to_another(user, viewer, sample, tmp_path, monkeypatch):
    raw = viewer.add_image(sample.sections, name="raw", **PLACE)
    panel = open_panel(user, "elastic")
    user.press(panel, "Align sections")
    fit = panel.run.fit

    viewer.add_shapes(ndim=3, name="about to be drawn on the aligned sections")
    user.wait()
    assert panel.stains.start.place is None

    viewer.add_points(np.c_[[0, 0, 2], MARKS], name="cells", features={"area": [1, 2, 3]}, **PLACE)
    choose(user, panel, 0, 3)
    assert "1 of 3 lie on other sections" in user.press(panel, "Transfer")
    moved = viewer.layers["cells on section 3"]
    np.testing.assert_allclose(moved.data, np.c_[[3, 3], fit.transfer(MARKS[:2], 0, 3)])
    assert moved.features["area"].tolist() == [1, 2] and viewer.dims.point[0] == 25
    assert raw.visible and not viewer.layers["raw aligned"].visible

    viewer.add_labels(sample.labels, name="ducts", **PLACE)
    choose(user, panel, 0, 3)
    user.press(panel, "Transfer")
    moved = viewer.layers["ducts on section 3"]
    np.testing.assert_array_equal(moved.data[0], fit.transfer(sample.labels[0], 0, 3, labels=True))
    np.testing.assert_allclose(moved.data_to_world((0, 5, 5)), raw.data_to_world((3, 5, 5)))
    user.press(panel, "Save transferred…", tmp_path / "ducts.ome.tif")
    np.testing.assert_array_equal(pr.read(tmp_path / "ducts.ome.tif").data, moved.data[0])

    properties = {"name": "lesion", "classification": {"name": "Tumor", "color": [200, 0, 0]}}
    drawn = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": RINGS}, "properties": properties}
    pr.write_geojson(tmp_path / "a.geojson", drawn)
    choose(user, panel, 0, 2)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(tmp_path / "a.geojson"), ""))
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "b.geojson"), ""))
    user.button(panel, "Transfer a file…").click()
    user.wait()
    assert pr.read_geojson(tmp_path / "b.geojson") == fit.transfer(drawn, 0, 2)

    panel.stains.picker.choose([viewer.layers["a on section 2"]])  # and back again, as a layer
    choose(user, panel, 2, 0)
    user.press(panel, "Transfer")
    user.press(panel, "Save transferred…", tmp_path / "c.geojson")
    (back,) = pr.read_geojson(tmp_path / "c.geojson")["features"]
    assert back["properties"] == {"objectType": "annotation", **properties}
    there, here = (shapely.geometry.shape(each["geometry"]) for each in (back, drawn))
    assert len(there.interiors) == 1 and shapely.hausdorff_distance(there, here) < 0.15

    assert "leave out the elastic deformation" in user.press(panel, "Export matrices…", tmp_path / "matrices.csv")
    panel.export.kind.setCurrentText("QuPath affine")
    assert "off, by up to" in user.press(panel, "Export…", tmp_path / "qupath")
    assert panel.status.message.tone == "warning" and len(list((tmp_path / "qupath").iterdir())) == 4
    y, x = fit.transfer(MARKS[0], 0, 1)
    (tmp_path / "pairs.csv").write_text(f"section,y,x,onto,onto_y,onto_x\n0,60,70,1,{y + 4},{x}\n")
    user.press(panel, "Landmark error…", tmp_path / "pairs.csv")
    assert user.cells(panel.export.table)[-1][3] == "2.0 µm"


@pytest.mark.parametrize("is_colour", [True, False])
def test_stains_in_a_layer_each_are_shown_and_saved_merged(user, viewer, sample, tmp_path, is_colour):
    grey = (255 * sample.sections[:2] / sample.sections.max()).clip(0).astype(np.uint8)
    images = np.stack([grey] * 3, -1) if is_colour else grey
    layers = [viewer.add_image(images[k], name=name, translate=(0, 300 * k)) for k, name in enumerate(["HE", "Ki67"])]
    panel = open_panel(user, "rigid")
    viewer.layers.selection = layers
    user.press(panel, "Use selected layers")
    user.press(panel, "Align sections")
    fit = panel.run.fit

    viewer.add_shapes([MARKS + np.array([0, 300])], shape_type="polygon", name="lesion")
    choose(user, panel, 0, 0)
    assert "lie outside" in user.press(panel, "Transfer")
    choose(user, panel, 1, 0)
    user.press(panel, "Transfer")
    np.testing.assert_allclose(viewer.layers[-1].data, [fit.transfer(MARKS, 1, 0)], atol=0.01)

    choose(user, panel, 0, 1)
    user.press(panel, "Show each stain")
    first, second = viewer.layers[-5:-3]  # under the three layers of shapes
    np.testing.assert_array_equal([first.data, second.data], [fit.transfer(images[0], 0, 1), images[1]])
    assert first.rgb == is_colour and list(first.data_to_world((0, 0))) == [0, 300] and not layers[1].visible
    user.press(panel, "Save merged…", tmp_path / "merged.ome.tif")
    names = [options["name"] for _, options, _ in read_layers(str(tmp_path / "merged.ome.tif"))]
    assert names == (["HE", "Ki67"] if is_colour else ["merged [HE, Ki67]"])
