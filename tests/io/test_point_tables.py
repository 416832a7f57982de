import numpy as np
import pytest

import napari_pamreg as pr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("id,X,Y,Mean,,Mean\n007,20,10.5,-3.20,a,1e-3\n", "id,X,Y,Mean,,Mean\n007,22.0000,11.5000,-3.20,a,1e-3\n"),
        ("Cells\ny;x;area\n10,5;20;-1,5\n", "Cells\ny;x;area\n11,5000;22,0000;-1,5\n"),
        ("y;x\n10.5;20\n", "y;x\n11.5000;22.0000\n"),
        ("y,x,note\n10.5,20,=1+1\n10.5,20,'=2\n", "y,x,note\n11.5000,22.0000,'=1+1\n11.5000,22.0000,'=2\n"),
        ("index,axis-0,axis-1,axis-2\n0,3,10.5,20\n", "index,axis-0,axis-1,axis-2\n0,3,11.5000,22.0000\n"),
        ("Centroid X px\tCentroid Y px\n20.5\t11\n", "Centroid X px\tCentroid Y px\n22.5000\t12.0000\n"),
        ("Centroid X µm,Centroid Y µm\n41,5.5\n", "Centroid X µm,Centroid Y µm\n45.0000,6.0000\n"),
    ],
)
def test_only_the_points_of_a_table_change(tmp_path, before, after):
    (tmp_path / "a.csv").write_text(before, "utf-8")
    table = pr.read_points(tmp_path / "a.csv")
    points = table.points((0.5, 2))
    np.testing.assert_allclose(points[0], (10.5, 20))
    table.write(tmp_path / "b.csv", points + np.array([1, 2]), (0.5, 2))
    assert (tmp_path / "b.csv").read_text("utf-8-sig") == after


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("row,column\n1,2\n", "columns y, x"),
        ("y,x\n1,2\n3,\n", "line 3: column x needs a number"),
        ("Centroid X µm,Centroid Y µm\n1,2\n", "pixel size is unknown"),
        ("index,shape-type,vertex-index,axis-0,axis-1\n0,line,0,1,2\n", "shapes, not points"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    with pytest.raises(pr.PamregError, match=message):
        pr.read_points(tmp_path / "a.csv").points()


@pytest.mark.parametrize(("content", "message"), [(b'{"type": "Feat', "damaged"), (b'{"a": 1}', "not GeoJSON")])
def test_other_json_is_refused(tmp_path, content, message):
    (tmp_path / "a.geojson").write_bytes(content)
    with pytest.raises(pr.PamregError, match=message):
        pr.read_geojson(tmp_path / "a.geojson")
