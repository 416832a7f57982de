import csv
import itertools

import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.core.roi import region
from napari_pamreg.io.tables import PointPairs, Roi, read_pairs, read_rois, write_csv, write_pairs, write_rois

BOX = np.array([[1.5, 2], [1.5, 1234], [20, 1234], [20, 2]])


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", [{"a": "=1+1", "b": -2.5, "c": "@x", "d": float("nan"), "e": "x;=1+1"}])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1] == ["'=1+1", "-2.5", "'@x", "", "x;'=1+1"]


def test_rois_and_pairs_round_trip(tmp_path):
    names = ["=1+1", "<b>", "'quoted'", "veine, é;=2", "-3"]
    write_rois(tmp_path / "rois.csv", [Roi(name, "ellipse", BOX + at) for at, name in enumerate(names)])
    rois = read_rois(tmp_path / "rois.csv")
    assert [roi.name for roi in rois] == names
    np.testing.assert_array_equal(rois[2].vertices, BOX + 2)
    np.testing.assert_allclose([rois[0].polygon().min(0), rois[0].polygon().max(0)], BOX[[0, 2]])
    write_pairs(tmp_path / "pairs.csv", [PointPairs(3, BOX, 2, -BOX)])
    np.testing.assert_equal(read_pairs(tmp_path / "pairs.csv"), [PointPairs(3, BOX, 2, -BOX)])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffname;shape_type;y;x\r\na;rectangle;1,5;2\r\na;rectangle;20;1.234\r\n;;;\r\n",
        'My ROIs\n\nX, Y, Shape Type, Name, note\n2, 1.5, Rectangle, a\n"1,234", 20, , , wide\n',
        "name\tvertex\ty\tx\na\t2\t20\t1234\na\t0\t1.5\t2\na\t3\t20\t2\na\t1\t1.5\t1234\n",
    ],
)
def test_a_table_edited_in_a_spreadsheet_reads_the_same(tmp_path, text):
    (tmp_path / "rois.csv").write_bytes(text.encode())
    (roi,) = read_rois(tmp_path / "rois.csv")
    np.testing.assert_array_equal(roi.vertices, BOX)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name;y;x\na;1,234;2\na;3;4\na;5;6", "line 2: 1,234 in column y could be"),
        (b"name,y,x\na,1,5,2\na,3,4\na,5,6", "line 2: there are more cells"),
        (b"name,y,x\na,1,2\na,3,\na,5,6", "line 3: column x needs a number"),
        (b"name,y,x\na,1,2\na,3,4", "has 2 vertices"),
        (b"name,y,x\na,0,0\na,0,9\na,9,0\nb,1,1\na,5,5", "line 6: ROI 'a' is also listed above"),
        (b"name,row,column\na,1,2", "needs a header with the columns name, y, x"),
        (b"name,y,x\n\xe9,1,2", "CSV UTF-8"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, content, message):
    (tmp_path / "rois.csv").write_bytes(content)
    with pytest.raises(pr.PamregError, match=message):
        read_rois(tmp_path / "rois.csv")


@pytest.mark.parametrize("kind", ["rectangle", "ellipse", ""])
@pytest.mark.parametrize("order", [(0, *rest) for rest in itertools.permutations((1, 2, 3))])
def test_a_box_is_the_same_in_any_order_of_its_corners(tmp_path, kind, order):
    corners = np.array([(10, 20), (10, 60), (40, 60), (40, 20)])[list(order)]
    (tmp_path / "rois.csv").write_text("name,shape_type,y,x\n" + "".join(f"a,{kind},{y},{x}\n" for y, x in corners))
    area = region(read_rois(tmp_path / "rois.csv")[0].polygon(), (100, 100)).mask.sum()
    assert area == pytest.approx(1200 * (np.pi / 4 if kind == "ellipse" else 1), rel=0.03)


def test_a_turned_or_sheared_box_is_kept(tmp_path):
    boxes = [np.array([(0, 10), (10, 21), (20, 10), (10, 0)]), np.array([(0, 0), (5, 30), (25, 45), (20, 15)])]
    write_rois(tmp_path / "rois.csv", [Roi(str(at), "rectangle", box) for at, box in enumerate(boxes)])
    np.testing.assert_array_equal([roi.vertices for roi in read_rois(tmp_path / "rois.csv")], boxes)


@pytest.mark.parametrize(
    "corners", ["10,10 20,30 50,50 90,70", "10,10 20,20 10,50 20,60", "0,10 10,20 10,0 20,10", "0,0 9,9 " * 3]
)
def test_two_rectangles_of_one_name_are_not_merged(tmp_path, corners):
    rows = "".join(f"a,rectangle,{corner}\n" for corner in corners.split())
    (tmp_path / "rois.csv").write_text("name,shape_type,y,x\n" + rows)
    with pytest.raises(pr.PamregError, match="own name"):
        read_rois(tmp_path / "rois.csv")


@pytest.mark.parametrize("reader", [read_rois, read_pairs])
def test_a_table_with_only_a_header_is_refused(tmp_path, reader):
    (tmp_path / "a.csv").write_text("name,section,y,x,onto,onto_y,onto_x\n,,,\n")
    with pytest.raises(pr.PamregError, match="no rows"):
        reader(tmp_path / "a.csv")
