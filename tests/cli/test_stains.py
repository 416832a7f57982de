from pathlib import Path

import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.core.naming import named

NAMES = ("HE.tif", "CD31.tif", "Ki67.tif")  # not the order of their folder
SQUARE = [[40, 40], [90, 40], [90, 90], [40, 90], [40, 40]]


@pytest.fixture(scope="module")
def fit(sections):
    stack = named([pr.Stack(each, "YX") for each in sections], None, "sections")
    return pr.fit_sections(pr.Stack(stack.data, stack.axes, names=NAMES), features="sift", reference=0)


@pytest.fixture(autouse=True)
def files(pamreg, fit, sections):
    """Ki67 shows what lies 20 rows and 30 columns further on than HE."""
    fit.save("fit.pamreg")
    for name, image in zip(NAMES, sections, strict=True):
        pr.write(f"stains/{name}", image, spacing={"Y": 2, "X": 2})


def test_annotations_points_and_masks_go_onto_another_stain(pamreg):
    geometry = {"type": "Polygon", "coordinates": [SQUARE]}
    pr.write_geojson("a.geojson", [{"type": "Feature", "geometry": geometry, "properties": {"name": "tumour"}}])
    said = pamreg("transfer fit.pamreg a.geojson --source he --target 2 -o b.geojson")
    assert "from section 0 (HE) onto section 2 (Ki67)" in said
    (moved,) = pr.read_geojson("b.geojson")
    np.testing.assert_allclose(moved["geometry"]["coordinates"][0], np.subtract(SQUARE, (30, 20)), atol=0.2)

    Path("a.csv").write_text("Centroid X µm,Centroid Y µm,Class\n100,120,T cell\n", "utf-8")
    assert "--pixel-size" in pamreg("transfer fit.pamreg a.csv --source 0 --target 2 -o b.csv", 1)
    pamreg("transfer fit.pamreg a.csv --source 0 --target 2 -o b.csv --sections stains")
    x, y, kind = Path("b.csv").read_text("utf-8").splitlines()[1].split(",")
    assert (float(x), float(y)) == pytest.approx((40, 80), abs=0.4) and kind == "T cell"

    mask = np.zeros((160, 160), np.uint16)
    mask[40:90, 40:90] = 700
    pr.write("mask.tif", mask, spacing={"Y": 2, "X": 2})
    assert "taken for a mask" in pamreg("transfer fit.pamreg mask.tif --source 0 --target Ki67.tif -o b.ome.tif")
    moved = pr.read("b.ome.tif")
    np.testing.assert_array_equal(moved.data, np.pad(mask[20:, 30:], ((0, 10), (0, 30))))
    assert moved.spacing == {"Y": 2, "X": 2}


def test_what_would_be_wrong_or_lost_is_refused(pamreg):
    Path("a.csv").write_text("y,x\n900,800\n")
    assert "--sections" in pamreg("transfer fit.pamreg a.csv --source 0 -o b.csv", 1)
    assert "End its name in .csv" in pamreg("transfer fit.pamreg a.csv --source 0 -o b.tif", 1)
    assert "is an input" in pamreg("transfer fit.pamreg a.csv --source 0 -o a.csv --overwrite", 1)
    assert "series of sections" in pamreg("transfer fit.pamreg stains --source 0 -o b.tif", 1)
    assert "150 × 160" in pamreg("transfer fit.pamreg stains/Ki67.tif --source 0 -o b.tif", 1)
    assert not list(Path().glob("b.*"))


def test_rounds_merge_in_the_fits_order_or_are_aligned_first(pamreg, fit, sections):
    pamreg("merge stains --fit fit.pamreg -o a.ome.tif")
    merged = pr.read("a.ome.tif")
    assert (merged.channels, merged.spacing) == (("HE", "CD31", "Ki67"), {"Y": 2, "X": 2})
    np.testing.assert_array_equal(merged.data, fit.apply(sections))
    assert "CD31, HE, Ki67" in pamreg("merge stains --features sift --target HE -o b.ome.tif")
    np.testing.assert_array_equal(pr.read("b.ome.tif").data[1], sections[0])
    assert pr.load_fit("b.ome.tif.pamreg").names[0] == "CD31.tif"


def test_exports_and_the_landmark_error(pamreg):
    assert "Wrote 3 files" in pamreg("export fit.pamreg -o out --format qupath --target Ki67")
    matrix = np.array(Path("out/000_HE.qupath.txt").read_text().split(","), float)
    np.testing.assert_allclose(matrix, [1, 0, 30, 0, 1, 20], atol=0.2)
    assert "--overwrite" in pamreg("export fit.pamreg -o out --format qupath", 1)

    Path("pairs.csv").write_text("section,y,x,onto,onto_y,onto_x\n0,60,70,2,43,44\n")
    assert "is 10.0 µm" in pamreg("landmarks fit.pamreg pairs.csv --sections stains -o errors.csv")
    assert "is 5.0 px" in pamreg("landmarks fit.pamreg pairs.csv -o errors.csv --overwrite")
