import csv

import numpy as np
import pytest
from PIL import Image

import napari_pamreg as pr


def test_every_sample_reads_as_expected(shared_data):
    with (shared_data / "formats/expected.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        stack = pr.read(shared_data / "formats" / row["file"], as_stored=True)
        found = (stack.axes, " ".join(map(str, stack.data.shape)), stack.data.dtype.name)
        assert found == (row["axes"], row["shape"], row["dtype"]), row["file"]
        tolerance = 1e-3 if "decoder" in row["note"] else 1e-7
        assert stack.data.sum(dtype=float) == pytest.approx(float(row["sum"]), rel=tolerance), row["file"]
        steps = map(float, f"{row['pixel_size_um']} {row['z_step_um']}".split())
        assert stack.spacing == pytest.approx(dict(zip("YXZ", steps, strict=False)), rel=1e-4), row["file"]


def test_samples_come_out_as_they_are_meant_to_be_seen(shared_data):
    def both(name):
        return (pr.read(shared_data / "formats" / name, as_stored=stored).data for stored in (True, False))

    stored, seen = both("exif_orientation_6.jpg")
    np.testing.assert_array_equal(seen, np.rot90(stored, -1))
    stored, seen = both("miniswhite_1bit.tif")
    np.testing.assert_array_equal(seen, ~stored)
    stored, seen = both("float32_miniswhite.tif")
    np.testing.assert_array_equal(seen, -stored)
    _, seen = both("palette_lzw.tif")
    with Image.open(shared_data / "formats/palette_lzw.tif") as image:
        np.testing.assert_array_equal(seen, np.asarray(image.convert("RGB")))
    stored, seen = both("imagej_zyx_anisotropic_pixels.tif")  # a lookup table does not change measured values
    np.testing.assert_array_equal(seen, stored)


def test_all_series_of_an_ome_file_can_be_reached(shared_data):
    path = shared_data / "formats/ome_multiseries_cyx_calibrated.ome.tif"
    assert sum(int(pr.read(path, variable=name).data.sum()) for name in pr.read(path).variables) == 1010018


def test_real_folders(shared_data):
    assert list(pr.read(shared_data / "em", lazy=True).parts) == [f"{at}.png" for at in range(30)]
    nissl = pr.read(shared_data / "nissl", lazy=True)
    assert (type(nissl.data), len(nissl.data), nissl.axes) == (list, 80, "IYXS")
