"""The table of a series, as it is saved and as users type it."""

import numpy as np
import pytest

import napari_pamreg as pr

NUMBERS = (4, 9, 19)


@pytest.fixture
def folder(tmp_path):
    for number in NUMBERS:
        pr.write(tmp_path / "brain" / f"s{number:03}.tif", np.full((20, 20 + number), number, np.uint8))
    return tmp_path / "brain"


def typed(folder, text):
    (path := folder.parent / "series.csv").write_text(text, "utf-8")
    return path


def test_a_saved_table_moves_with_its_folder(folder, tmp_path):
    table = pr.SeriesTable.of(pr.read(folder), folder).with_thickness(25).with_pixel_size(0.5)
    pr.write_series(tmp_path / "series.csv", table.reordered([1, 0, 2]).with_row(1, left_out=True))
    (tmp_path / "moved").mkdir()
    for name in ("brain", "series.csv"):
        (tmp_path / name).rename(tmp_path / "moved" / name)
    assert pr.read_series(tmp_path / "moved/series.csv").rows == (
        ("brain/s009.tif", 100, 0.5, False),
        ("brain/s004.tif", 225, 0.5, True),
        ("brain/s019.tif", 475, 0.5, False),
    )
    with pytest.warns(UserWarning, match="span 4 planes"):
        stack = pr.read(tmp_path / "moved/series.csv")
    assert [image[0, 0] for image in stack.data] == [9, 19]
    assert stack.planes == (0, 3) and stack.spacing == {"I": 125, "Y": 0.5, "X": 0.5}


@pytest.mark.parametrize(
    "text",
    [
        "File;Z (µm);Pixel size (µm);Notes\ns019.tif;475;0,5;folded\ns004.tif;100;;\ns009.tif;225;;",
        "Mouse 7\n\nfilename,depth [mm],mpp\nbrain\\S004,0.1,0.5\nbrain\\S009,0.225,0.5\nbrain\\S019,0.475,0.5",
        "order,file,z,pixel size,exclude\n30,s019,475 µm,500 nm,\n10,s004,100 µm,500 nm,FALSE\n"
        ",lost,,,x\n20,s009,225 µm,500 nm,no",
    ],
)
def test_a_typed_table_gives_the_same_series(folder, text):
    stack = pr.read(typed(folder, text))
    assert stack.names == ("s004.tif", "s009.tif", "s019.tif") and stack.planes == (0, 1, 3)
    assert stack.spacing == pytest.approx({"I": 125, "Y": 0.5, "X": 0.5})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file\ns004\ns005", "s005, which is not in"),
        ("file\ns004\ns004", "line 2: s004 is listed more than once"),
        ("file\ns004\ns004.tif", "twice"),
        ("file,order\ns004,1\ns009,1", "two sections have the order 1"),
        ("file,order,z\ns004,1,0\ns009,2,20\ns019,3,10", "order and z disagree"),
        ("file,z\ns004,0\ns009,", "s009 has no z"),
        ("file,z (inch)\ns004,0\ns009,1", "in nm, µm or mm"),
        ("file,pixel size\ns004,1\ns009,2\ns019,", "s019.tif has no pixel size"),
        ("file,left out\ns004,maybe", "line 2: column left_out needs yes or no"),
        ("file,left out\ns004,yes", "Every section"),
        ("y,x\n1,2", "needs a header with the columns file"),
    ],
)
def test_an_ambiguous_table_is_refused(folder, text, cause):
    with pytest.raises(pr.PamregError, match=cause):
        pr.read(typed(folder, text))
