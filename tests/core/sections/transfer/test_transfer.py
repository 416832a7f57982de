import copy
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import binary_erosion

import napari_pamreg as pr
from napari_pamreg.core.lazy import LazyArray, extent
from napari_pamreg.core.sections.transfer.chain import on_grid

pytestmark = pytest.mark.filterwarnings("ignore:A section is in pieces", "ignore:Outlines that crossed")
MARKS = np.array([(60.0, 70.0), (130.0, 80.0), (100.0, 140.0)])
OUTER = [[40, 40], [150, 40], [150, 150], [40, 150], [40, 40]]
HOLE = [[60, 60], [60, 90], [90, 90], [90, 60], [60, 60]]


def feature(kind, coordinates, **properties):
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}


def test_points_land_where_the_truth_has_them(elastic_fit, distorted):
    moved = elastic_fit.transfer(MARKS, source=0, target=2)
    np.testing.assert_allclose(moved, distorted.map_points(0, MARKS, 2), atol=0.7)
    np.testing.assert_allclose(elastic_fit.transfer(moved, 2, 0), MARKS, atol=1e-3)
    on_canvas = elastic_fit.transfer(MARKS.tolist(), 0)
    np.testing.assert_allclose(on_canvas, elastic_fit.map_points(0, MARKS) - elastic_fit.origin())
    np.testing.assert_allclose(elastic_fit.transfer(on_canvas, "canvas", 2), moved, atol=1e-3)


@pytest.mark.parametrize(("source", "target"), [(0, 2), (2, 0), (0, 1), (1, 0)])
def test_an_image_goes_where_its_points_go(any_fit, coordinates, source, target):
    drawn = any_fit.transfer(coordinates, source, target, axes="CYX", labels=True)
    shown = np.argwhere(drawn[0] > 0)
    assert len(shown) > 0.6 * 192**2
    wanted = any_fit.unmap_points(source, any_fit.map_points(target, shown))
    astray = np.abs(drawn[:, *shown.T].T - 1000 - wanted).max(1) > 0.53  # it takes the nearest pixel
    assert astray.sum() <= 192 / 8 * len(any_fit.mended)  # within an eighth of a pixel of a seam, either piece


def test_a_gap_in_the_target_shows_nothing_twice(torn_fit):
    drawn = torn_fit.transfer(np.ones((192, 192), np.uint8), 1, 0, labels=True)
    assert not drawn[40:150, 104:108].any() and drawn[60:130, 60:95].all() and drawn[60:130, 118:140].all()


def test_labels_keep_their_values_and_cover_the_targets_own(elastic_fit, distorted):
    moved = elastic_fit.transfer(distorted.labels[0] * 50, source=0, target=2)
    assert set(np.unique(moved)) == {0, 50, 100, 150} and (moved == distorted.labels[2] * 50).mean() > 0.98


def test_the_canvas_gets_what_apply_gives_and_a_section_gets_itself(elastic_fit, distorted):
    image = distorted.sections[0]
    np.testing.assert_array_equal(elastic_fit.transfer(image, 0), elastic_fit.apply(distorted.sections)[0])
    np.testing.assert_array_equal(elastic_fit.transfer(image, 0, 0), image)


def test_another_resolution_gives_the_target_at_that_resolution(elastic_fit, distorted, coordinates):
    large = np.zeros((3, 576, 576), np.uint8)
    moved = elastic_fit.transfer(MARKS * 3 + 1, 0, 2, sections=large)
    np.testing.assert_allclose(moved, elastic_fit.transfer(MARKS, 0, 2) * 3 + 1, atol=1e-3)
    image = pr.Stack(np.indices((576, 576), np.float32), "CYX", {"Y": 0.5, "X": 0.5}, ("y", "x"))
    drawn = elastic_fit.transfer(image, 2, 0, labels=False)
    assert (drawn.data.shape, drawn.spacing, drawn.channels) == ((2, 576, 576), image.spacing, ("y", "x"))
    np.testing.assert_allclose(drawn.data[:, *(MARKS * 3 + 1).astype(int).T].T, moved, atol=0.1)


def test_a_huge_image_is_read_and_written_a_tile_at_a_time(elastic_fit):
    class Watched(LazyArray):
        largest = 0

        def read(self, box):
            Watched.largest = max(Watched.largest, np.prod(extent(box)))
            return np.ones(extent(box), self.dtype)

        def write(self, box, values):
            self.read(box)

    image = Watched((192 * 12,) * 2, np.uint8)
    elastic_fit.transfer(image, 0, 2, labels=True, out=Watched(image.shape, np.uint8))
    assert 0 < Watched.largest < 1400**2


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 90), st.integers(1, 90), st.floats(0, 3.14), st.floats(-20, 60))
def test_a_mapping_on_a_grid_follows_bends_and_tears(height, width, angle, offset):
    def mapping(points):
        return (
            points + 3 * np.sin(points[:, ::-1] / 15) + 9 * (points @ [np.sin(angle), np.cos(angle)] > offset)[:, None]
        )

    y, x = np.arange(height) - 7, np.arange(width) + 3
    exact = mapping(np.stack(np.meshgrid(y, x, indexing="ij"), -1).reshape(-1, 2)).T.reshape(2, height, width)
    np.testing.assert_allclose(on_grid(mapping, y, x), exact, atol=0.05)


def test_edges_bend_with_the_field_and_stay_as_they_are_without_one(elastic_fit, fit):
    (outline,) = elastic_fit.transfer([MARKS], 0, 2)
    along = np.linspace(MARKS, np.roll(MARKS, 1, 0), 200).reshape(-1, 2)
    exact = shapely.points(elastic_fit.transfer(along, 0, 2))
    assert shapely.distance(shapely.LinearRing(outline), exact).max() < 0.1
    assert shapely.distance(shapely.LinearRing(elastic_fit.transfer(MARKS, 0, 2)), exact).max() > 1
    (path,) = elastic_fit.transfer([MARKS], 0, 2, closed=False)
    np.testing.assert_allclose(path[[0, -1]], elastic_fit.transfer(MARKS[[0, -1]], 0, 2))
    np.testing.assert_allclose(fit.transfer([MARKS], 0, 2), [fit.transfer(MARKS, 0, 2)])


def test_geojson_keeps_all_but_its_coordinates(any_fit):
    cell = feature("Polygon", [HOLE], objectType="cell", measurements={"Area": 1.5})
    cell |= {"nucleusGeometry": {"type": "Polygon", "coordinates": [HOLE], "isEllipse": True}}
    region = feature("MultiPolygon", [[OUTER, HOLE]], name="é", classification={"name": "Tumor"}, childObjects=[cell])
    features = [region | {"id": "a"}, feature("MultiPoint", [[70.5, 60.5]]), {"type": "Feature", "geometry": None}]
    before = {"type": "FeatureCollection", "features": features}
    untouched = copy.deepcopy(before)
    region, point, empty = any_fit.transfer(before, 0, 2)["features"]
    assert before == untouched and empty == features[2]
    (cell,) = region["properties"].pop("childObjects")
    assert (region["id"], region["properties"]) == ("a", {"name": "é", "classification": {"name": "Tumor"}})
    assert cell["properties"] == {"objectType": "cell", "measurements": {"Area": 1.5}}
    assert cell["nucleusGeometry"] == cell["geometry"] and cell["geometry"]["coordinates"] != [HOLE]
    np.testing.assert_allclose(
        point["geometry"]["coordinates"], any_fit.transfer(MARKS[:1], 0, 2)[:, ::-1] + 0.5, atol=0.01
    )


@pytest.mark.parametrize(("source", "target"), [(0, 2), (2, 0)])
def test_a_polygon_with_a_hole_covers_what_its_mask_does(any_fit, source, target):
    def mask(geometry):
        y, x = np.indices((192, 192)) + 0.5  # QuPath's pixel centres
        return shapely.contains_xy(shapely.geometry.shape(geometry), x, y)

    polygon = {"type": "Polygon", "coordinates": [OUTER, HOLE]}
    moved = any_fit.transfer(polygon, source, target)
    assert shapely.geometry.shape(moved).is_valid
    differs = mask(moved) != any_fit.transfer(mask(polygon), source, target)
    differs[:, 98:116] &= not (target == 0 and any_fit.mended)  # an outline spans the gap
    assert differs.sum() < 25 and not binary_erosion(differs).any()


def test_an_outline_that_a_tear_makes_cross_itself_is_mended(torn_fit):
    bow = {"type": "Polygon", "coordinates": [[[90, 80], [111, 80], [111, 81], [90, 81], [90, 80]]]}
    shapes = [
        copy.deepcopy(bow) | {"coordinates": (np.array(bow["coordinates"]) + np.array([k, 0])).tolist()}
        for k in range(-9, 9)
    ]
    with pytest.warns(UserWarning) as said:
        moved = torn_fit.transfer(shapes, 0, 2)
    assert all(shapely.geometry.shape(each).is_valid for each in moved)
    assert "joined straight across" in str(said[0].message) and "crossed themselves" in str(said[1].message)


def test_rounds_merge_into_named_channels(fit, sample):
    grey = sample.sections.mean(-1).astype(np.uint16)
    markers = [("DAPI", "CD3"), ("DAPI", "CD8", "Ki67"), (), (), (), ()]
    rounds = [
        pr.Stack(np.stack([image + k for k in range(len(names))]), "CYX", {"Y": 2, "X": 2}, names)
        if names
        else pr.Stack(image, "YX", {"Y": 2, "X": 2})
        for image, names in zip(grey, markers, strict=True)
    ]
    merged = replace(fit, names=tuple(f"r{k}.ome.tif" for k in range(6))).merge(rounds, target="r1")
    assert merged.channels == ("r0 DAPI", "CD3", "r1 DAPI", "CD8", "Ki67", "r2", "r3", "r4", "r5")
    assert (merged.axes, merged.spacing) == ("CYX", {"Y": 2, "X": 2})
    np.testing.assert_array_equal(merged.data[2:5], rounds[1].data)
    np.testing.assert_array_equal(merged.data[1], fit.transfer(grey[0] + 1, 0, 1))


def test_brightfield_stains_merge_in_colour(fit, sample):
    merged = fit.merge(sample.sections)
    assert merged.axes == "CYXS" and merged.channels[1] == "section 1"
    np.testing.assert_array_equal(merged.data, fit.apply(sample.sections))


def test_failure_and_doubt_are_never_silent(failed_fit, sample):
    with pytest.raises(pr.PamregError, match="Section 0 could not be placed: it is blank"):
        failed_fit.transfer(MARKS, 2, 0)
    with pytest.warns(UserWarning, match="Section 1 is doubtful: few matches"):
        failed_fit.transfer(MARKS, 1, 2)
    with pytest.warns(UserWarning, match="3 of 3 points lie outside"):
        failed_fit.transfer(MARKS * 10, 2, 3)
    with pytest.warns(UserWarning, match="Section [01]"):
        assert failed_fit.merge(sample.sections).channels[0] == "section 0 (not placed)"


@pytest.mark.parametrize(
    ("data", "source", "message"),
    [
        (MARKS, 6, "no section 6"),
        (MARKS, "HE", "No section is named HE"),
        (np.zeros((5, 3)), 0, r"\(y, x\) pairs"),
        ([[1, np.nan]], 0, "not a number"),
        (np.zeros((190, 193)), 0, "190 × 193 pixels, but section 0 is 192 × 192"),
        (np.zeros((384, 500)), 0, "384 × 500 pixels"),
        (pr.Stack(np.zeros((6, 192, 192)), "ZYX"), 0, "all 6 sections"),
        ({"type": "Polygon", "coordinates": [1, 2]}, 0, "not GeoJSON"),
    ],
)
def test_bad_input_names_the_cause(fit, data, source, message):
    with pytest.raises(pr.PamregError, match=message):
        fit.transfer(data, source, 1)


def test_the_landmark_error_is_in_micrometres(fit, failed_fit):
    pairs = [
        (0, MARKS, 3, fit.transfer(MARKS, 0, 3) + np.array([3, 0])),
        (4, MARKS, 3, fit.transfer(MARKS, 4, 3) + np.array([0, 1])),
    ]
    first, _, total = pr.score_landmarks(pairs, fit, pixel_sizes=0.5)
    assert (first["median_after"], total["mean_after"], total["points"]) == pytest.approx((1.5, 1, 6))
    assert first["worst_before"] == pytest.approx(np.hypot(*(pairs[0][3] - MARKS).T).max() / 2)
    sections = pr.Stack(np.zeros((6, 192, 192)), "ZYX", {"Y": 4, "X": 2})
    rows = pr.score_landmarks(pairs, fit, sections=sections)
    assert [row["worst_after"] for row in rows] == pytest.approx([12, 2, 12]) and rows[0]["unit"] == "µm"
    rows = pr.score_landmarks(pairs, failed_fit)
    assert np.isnan([row["median_after"] for row in rows]).tolist() == [True, False, True] and rows[0]["unit"] == "px"
