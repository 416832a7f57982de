import csv

import numpy as np
import pytest

import napari_pamreg as pr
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
        (b"name,row,column\na,1,2", "needs a header with the columns name, y, x"),
        (b"name,y,x\n\xe9,1,2", "CSV UTF-8"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, content, message):
    (tmp_path / "rois.csv").write_bytes(content)
    with pytest.raises(pr.PamregError, match=message):
        read_rois(tmp_path / "rois.csv")
