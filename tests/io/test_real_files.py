import csv
from importlib.util import find_spec
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from napari.components import ViewerModel
from PIL import Image

import napari_pamreg as pr
from napari_pamreg.cli.app import run
from napari_pamreg.viewer.reader import get_reader


def test_every_sample_reads_as_expected(shared_data):
    for row in rows_of(shared_data / "formats"):
        stack = pr.read(shared_data / "formats" / row["file"], as_stored=True)
        found = (stack.axes, " ".join(map(str, stack.data.shape)), stack.data.dtype.name)
        dtype = "float64" if "class double" in row["note"] else row["dtype"]  # the table has MATLAB's type on disk
        assert found == (row["axes"], row["shape"], dtype), row["file"]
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


def rows_of(folder):
    with (folder / "expected.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert rows
    return rows


def sizes_of(axes, shape):
    return {letter: str(size) for letter, size in zip(axes, shape, strict=True)}


def through_python(path):
    stack = pr.read(path)
    return stack, len(stack.variables) or 1


def through_napari(path):
    layers = get_reader(str(path))(str(path))
    viewer, (data, options, _) = ViewerModel(), layers[0]
    layer = viewer.add_image(data, **options)
    scale = zip(layer.axis_labels, layer.scale, layer.units, strict=True)
    spacing = {letter: step for letter, step, unit in scale if unit == "micrometer"}
    return pr.Stack(np.asarray(data[0] if layer.multiscale else data), layer.metadata["axes"], spacing), len(layers)


def through_the_command(path):
    """A lag of 0 moves nothing, so the output is what the command read."""
    with TemporaryDirectory() as folder:
        output, scenes = f"{folder}/out.ome.tif", len(pr.read(path).variables)
        flags = ["--method=move", "--lag=0", "--lines=rows", "--mirrored=no", *["--variable=0"] * bool(scenes)]
        assert run(["lines", str(path), "-o", output, *flags]) == 0
        return pr.read(output, lazy=False), scenes or 1


@pytest.mark.parametrize("opened", [through_python, through_napari, through_the_command])
def test_instruments_files_read_as_expected(shared_data, opened):
    for row in rows_of(shared_data / "vendor"):
        if row["file"].endswith(".czi") and not find_spec("pylibCZIrw"):
            continue  # it has no wheel for the newest Python
        stack, count = opened(shared_data / "vendor" / row["file"])
        assert sizes_of(stack.axes, stack.data.shape) == dict(size.split("=") for size in row["sizes"].split())
        assert (count, stack.data.dtype) == (int(row["series"]), row["dtype"]), row["file"]
        assert stack.data.sum(dtype=float) == pytest.approx(float(row["sum"]), rel=1e-6), row["file"]
        steps = {"Y": row["pixel_size_um"], "X": row["pixel_size_um"], "Z": row["z_step_um"]}
        assert stack.spacing == pytest.approx({c: float(step) for c, step in steps.items() if step}, rel=1e-5)


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("opened", [through_python, through_napari, through_the_command])
def test_rigs_files_read_as_expected(shared_data, opened):
    for row in filter(lambda row: row["sizes"], rows_of(shared_data / "rigs")):
        stack, _ = opened(shared_data / "rigs" / row["path"])
        sizes = row["sizes"].replace("sections", "I").replace("frames", "T")
        assert dict(size.split("=") for size in sizes.split()).items() <= sizes_of(stack.axes, stack.data.shape).items()
        assert stack.spacing.get("X", 0) == pytest.approx(float(row["pixel_size_um"] or 0)), row["path"]
        if "value is its slice" in row["note"]:
            assert not np.ptp(stack.reordered("ZTYX").data, axis=(1, 2, 3)).any()
        if "S" in stack.axes:
            assert np.abs(stack.data - np.array([200, 80, 150])).max() <= 2


def test_a_truncated_instruments_file_is_refused(shared_data, tmp_path):
    for row in rows_of(shared_data / "vendor"):
        content = (shared_data / "vendor" / row["file"]).read_bytes()
        (tmp_path / row["file"]).write_bytes(content[: len(content) // 8])
        with pytest.raises(pr.PamregError, match=row["file"]):
            pr.read(tmp_path / row["file"])
