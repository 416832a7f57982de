from pathlib import Path

import numpy as np
import pytest
from napari.components import ViewerModel
from npe2 import PluginManifest
from PIL import Image
from scipy.io import savemat

import napari_pamreg as pr
from napari_pamreg.io import formats
from napari_pamreg.io.paths import FORMATS, INSTRUMENTS
from napari_pamreg.viewer.reader import get_reader

DATA = np.random.default_rng(0).integers(0, 255, (5, 2, 20, 24), dtype=np.uint8)


def opened(path):
    viewer = ViewerModel()
    return [viewer.add_image(data, **options) for data, options, _ in get_reader(str(path))(str(path))]


@pytest.mark.parametrize("largest_loaded", [0, 2**20])
def test_a_layer_keeps_axes_scale_units_and_channel_names(tmp_path, monkeypatch, largest_loaded):
    monkeypatch.setattr(formats, "LARGEST_LOADED", largest_loaded)
    pr.write(tmp_path / "a.ome.tif", DATA, axes="ZCYX", spacing={"Z": 4, "Y": 2, "X": 3}, channels=["HbO", "Hb"])
    (layer,) = opened(tmp_path / "a.ome.tif")
    assert (layer.name, layer.axis_labels, list(layer.scale)) == ("a [HbO, Hb]", tuple("ZCYX"), [4, 1, 2, 3])
    assert [str(unit) for unit in layer.units] == ["micrometer", "pixel", "micrometer", "micrometer"]
    assert layer.metadata["channels"] == ("HbO", "Hb")
    np.testing.assert_array_equal(layer.data[3], DATA[3])


def test_each_array_of_a_file_is_a_layer_with_its_plane_last(tmp_path):
    savemat(tmp_path / "scan.mat", {"volume": DATA[:, 0].T, "map": DATA[0, 0]})
    found = {layer.name: (layer.data.shape, layer.rgb) for layer in opened(tmp_path / "scan.mat")}
    assert found == {"scan: volume": ((5, 24, 20), False), "scan: map": ((20, 24), False)}


def test_a_folder_of_mixed_images_is_one_layer_that_keeps_the_originals(tmp_path):
    Image.fromarray(DATA[0, 0, :10]).save(tmp_path / "1.png")
    Image.fromarray(DATA[:3, 0].T).save(tmp_path / "2.png")
    (layer,) = opened(tmp_path)
    assert (layer.data.shape, layer.rgb) == ((2, 24, 24, 3), True)
    np.testing.assert_array_equal(layer.data[0, :10, :, 1], layer.metadata["stack"].data[0])


def test_every_real_stack_opens(shared_data):
    paths = [path for path in (shared_data / "formats").iterdir() if get_reader(str(path))]
    assert len(paths) == 21
    assert all(opened(path) for path in paths)


@pytest.mark.parametrize("name", ["photo.png", "photo.jpg", "a.npy", "a.csv", "a.dat", "a.bin"])
def test_other_files_are_left_to_other_readers(tmp_path, name):
    (tmp_path / name).touch()
    assert get_reader(str(tmp_path / name)) is None
    assert get_reader([str(tmp_path / name)] * 2) is None


def test_a_complex_array_is_named_in_a_warning_and_the_others_open(tmp_path):
    savemat(tmp_path / "scan.mat", {"rf": DATA[0, 0] * 1j, "mask": DATA[0, 0]})
    with pytest.warns(UserWarning, match="rf in .* complex"):
        assert [layer.name for layer in opened(tmp_path / "scan.mat")] == ["scan: mask"]


def test_the_manifest_lists_every_instruments_ending():
    readers = PluginManifest.from_file(Path(pr.__file__).with_name("napari.yaml")).contributions.readers
    (reader,) = [each for each in readers if "*.tif" in each.filename_patterns]
    assert {f"*{ending}" for ending, kind in FORMATS.items() if kind in INSTRUMENTS} <= set(reader.filename_patterns)
