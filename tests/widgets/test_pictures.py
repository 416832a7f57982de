"""A volume of A-lines in Correct lines."""

import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.viewer.reader import layer_data

PICTURES = ["scan depth (µm)", "scan amplitude", "scan depth-coloured"]


@pytest.fixture(scope="module")
def volume():
    return pr.sample_volume(96)


@pytest.fixture(scope="module")
def expected(volume):
    return pr.project(volume, pr.fit_lines(volume))


def add(viewer, stack):
    data, options, _ = layer_data(stack, "scan")
    return viewer.add_image(data, **options)


def test_a_corrected_volume_is_shown_by_its_pictures_and_they_can_be_saved(user, volume, expected, tmp_path):
    add(user.viewer, volume)
    panel = user.open("Correct lines")
    assert "laser rings" in user.press(panel, "Correct lines")
    assert user.names == ["scan", "scan corrected", *PICTURES]
    depth, amplitude, _ = (user.viewer.layers[name] for name in PICTURES)
    np.testing.assert_allclose(amplitude.data, expected.amplitude, atol=0.1)
    assert depth.colorbar.visible
    assert tuple(depth.scale) == (4, 4)

    panel.pictures.rig.set({"sampling_rate": 500})
    panel.form.set({"gate": 70})
    user.press(panel, "Correct lines")
    assert user.names == ["scan", "scan corrected", *PICTURES]
    assert 70 * 3.08 < depth.contrast_limits[0] < depth.contrast_limits[1] < 128 * 3.08

    user.press(panel, "Save pictures…", tmp_path / "scan_amplitude.ome.tif")
    np.testing.assert_array_equal(pr.read(tmp_path / "scan_depth.ome.tif").data, depth.data)
    assert (tmp_path / "scan_figure.png").exists()


@pytest.mark.parametrize("axes", ["TAYX", "TYXA"])
def test_a_series_gets_pictures_alone_that_follow_the_time_slider(axes, user, volume, expected):
    series = pr.Stack(np.stack([volume.data // 2, volume.data]), "TYXA").reordered(axes)
    user.viewer.add_image(series.data, name="scan", axis_labels=tuple(axes))
    panel = user.open("Correct lines")
    user.press(panel, "Pictures only")
    assert user.names == ["scan", "scan depth (samples)", *PICTURES[1:]]
    assert "sampling rate" in panel.pictures.live.note.text()
    for frame, depth in [(0, 0), (1, 127)]:
        user.viewer.dims.set_point([0, axes.index("A")], [frame, depth])
        shown = user.viewer.layers["scan amplitude"]._slice.image.raw
        assert np.abs(shown - expected.amplitude * (frame + 1) / 2).mean() < 5


def test_frames_have_no_such_controls(user, recording):
    user.viewer.add_image(recording)
    assert user.open("Correct lines").pictures.isHidden()
