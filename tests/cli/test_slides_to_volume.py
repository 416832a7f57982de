from pathlib import Path

import numpy as np
import pytest

import napari_pamreg as pr


@pytest.fixture(scope="module")
def sample():
    return pr.sample_sections(4, 128, contrast="mri", thickness=0.1, degrees=8).sections


def test_slides_become_a_volume(pamreg, sample):
    for number, pair in enumerate((sample[:2], sample[2:]), 1):
        pr.write(f"box/slide{number}.tif", np.hstack(pair), spacing={"Y": 2, "X": 2})
    assert "4 sections on 2 slides: 2, 2." in pamreg("split box -o cut")
    assert "exists" in pamreg("split box -o cut", 1) and "no ending" in pamreg("split box -o cut.tif", 1)
    assert pr.read("cut").names == ("slide1_s000", "slide1_s001", "slide2_s002", "slide2_s003")

    header, *rows = Path("cut.boxes.csv").read_text("utf-8-sig").splitlines()
    Path("cut.boxes.csv").write_text("\n".join([header, "slide2.tif,0,0,128,128", rows[0]]))
    pamreg("split box -o two --boxes cut.boxes.csv")
    np.testing.assert_array_equal(pr.read("two").data[0], sample[2])

    Path("cut/001_slide1_s001.tif").unlink()
    assert "Missing: 1." in pamreg("series cut -o series.csv --thickness 7")
    assert "never overwritten" in pamreg("sections series.csv -o cut/000_slide1_s000.tif --overwrite", 1)
    assert "3 sections span 4" in pamreg("sections series.csv -o aligned.ome.tif --features sift")
    assert "4 planes, 7 µm apart" in pamreg("volume aligned.ome.tif -o volume.ome.tif --tissue-only")
    aligned, volume = pr.read("aligned.ome.tif"), pr.read("volume.ome.tif")
    assert volume.spacing == pytest.approx({"Z": 7, "Y": 2, "X": 2}) and not volume.data[1].any()
    kept = volume.data[[0, 2, 3]] > 0
    np.testing.assert_array_equal(volume.data[[0, 2, 3]][kept], aligned.data[kept])
    assert 0.2 < kept.mean() < 0.8


def test_a_table_takes_the_order_and_the_exclusions_of_a_fit(pamreg):
    sections = pr.sample_sections(8, 128, seed=6, degrees=12).sections
    for name, index in enumerate([0, 1, 4, 3, 2, 5, 6, 7]):
        pr.write(f"brain/s{name}.tif", sections[index])
    pr.fit_sections(pr.read("brain"), features="sift").repair(exclude=[7]).save("fit.pamreg")
    pamreg("series brain -o series.csv --thickness 10 --fit fit.pamreg")
    assert [(row.file, row.z) for row in pr.read_series("series.csv").kept] == [
        (f"brain/s{name}.tif", 10 * place) for place, name in enumerate([0, 1, 4, 3, 2, 5, 6])
    ]


def test_a_field_is_placed_by_its_pixel_size(pamreg):
    sharp = pr.sample_sections(1, 512).sections[0]
    pr.write("section.tif", sharp.reshape(256, 2, 256, 2, 3).mean((1, 3)).astype(np.uint8), spacing={"Y": 1, "X": 1})
    pr.write("field.tif", sharp[200:320, 140:260], spacing={"Y": 0.5, "X": 0.5})
    assert "y 129.5, x 99.5" in pamreg("place field.tif section.tif -o field.pamreg")
    np.testing.assert_allclose(pr.load_fit("field.pamreg").map_points(1, (0.5, 0.5)), (100, 70), atol=0.2)
