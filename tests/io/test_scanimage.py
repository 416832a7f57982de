import json
import warnings

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_pamreg as pr
from napari_pamreg.io.recordings import recordings

FLYBACK = -1
same = np.testing.assert_array_equal


def save(path, pages, header, first=1, channels=1, **options):
    """Write pages, or for each number a page that is filled with it."""
    software = "\n".join(f"SI.{line.strip()}" for line in header.split(";;"))
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for at, page in enumerate(pages):
            values = np.broadcast_to(page, np.shape(page) or (4, 6)).astype(np.int16)
            description = f"frameNumbers = {first + at // channels}"
            file.write(values, software=software, description=description, metadata=None, **options)
    return path


def numbers(stack, axes):
    """Return each page's number on these axes, some of which the stack may lack."""
    assert set(stack.axes) <= set(axes + "YX")
    letters = stack.axes[:-2] + "".join(letter for letter in axes if letter not in stack.axes)
    values = stack.data[..., 0, 0]
    return values.reshape(values.shape + (1,) * (len(axes) - values.ndim)).transpose(list(map(letters.index, axes)))


@settings(max_examples=60)
@given(
    slices=st.integers(2, 4),
    repeats=st.integers(1, 3),
    flyback=st.none() | st.integers(0, 2),
    channels=st.integers(1, 2),
    count=st.integers(4, 40),
)
def test_depths_never_mix_and_every_frame_is_accounted_for(tmp_path_factory, slices, repeats, flyback, channels, count):
    depths = np.resize([*np.repeat(range(slices), repeats), *[FLYBACK] * (flyback or 0)], count)
    pages = [1000 * depth + 10 * at + c for at, depth in enumerate(depths) for c in range(channels)]
    header = f"""hChannels.channelSave = {"[1;3]" if channels > 1 else 1};; hStackManager.enable = true;;
        hFastZ.enable = true;; hStackManager.stackMode = '{"slow" if flyback is None else "fast"}';;
        hStackManager.actualNumSlices = {slices};; hStackManager.framesPerSlice = {repeats};;
        hStackManager.numFramesPerVolume = {slices * repeats};;
        hStackManager.numFramesPerVolumeWithFlyback = {slices * repeats + (flyback or 0)}"""
    with warnings.catch_warnings(record=True, action="always") as caught:
        stack = pr.read(save(tmp_path_factory.getbasetemp() / "scan.tif", pages, header, channels=channels))
    found = numbers(stack, "ZTC")
    z, _, c = np.indices(found.shape)
    same(found // 1000, z)
    same(found % 10, c)
    assert (np.diff(found, axis=1) > 0).all()
    left_out = np.count_nonzero(depths != FLYBACK) - found[..., 0].size
    assert 0 <= left_out < slices * repeats
    assert [f"so {left_out} of its frames" in str(each.message) for each in caught] == ([True] if left_out else [])


@pytest.mark.parametrize(
    ("header", "axes", "expected"),
    [
        ("hStackManager.enable = false;; hStackManager.numSlices = 3", "T", range(6)),
        ("hStackManager.numSlices = 3;; hStackManager.framesPerSlice = Inf", "T", range(6)),
        (
            "hStackManager.numSlices = 2;; hStackManager.framesPerSlice = 12;; hScan2D.logAverageFactor = 4",
            "ZT",
            [[0, 1, 2], [3, 4, 5]],
        ),
        (
            "hStackManager.numSlices = 2;; hFastZ.enable = true;; hFastZ.numFramesPerVolume = 3",
            "TZ",
            [[0, 1], [3, 4]],
        ),
    ],
)
def test_other_versions_and_settings(tmp_path, header, axes, expected):
    stack = pr.read(save(tmp_path / "scan.tif", range(6), header))
    assert stack.axes == axes + "YX"
    same(stack.data[..., 0, 0], expected)


def test_version_3_keeps_its_settings_in_each_description(tmp_path):
    description = "state.acq.savingChannel1=1\rstate.acq.savingChannel3=1\rstate.acq.frameRate=8\r"
    with tifffile.TiffWriter(tmp_path / "scan.tif") as file:
        for at in range(6):
            file.write(np.full((4, 6), at, np.uint16), description=description, metadata=None)
    stack = pr.read(tmp_path / "scan.tif")
    assert (stack.axes, stack.channels, stack.interval) == ("TCYX", ("Channel 1", "Channel 3"), 0.125)
    same(stack.data[:, 1, 0, 0], [1, 3, 5])
    assert pr.read(tmp_path / "scan.tif", as_stored=True).data.shape == (6, 4, 6)


SPLIT = """hScan2D.logFramesPerFile = 4;; hFastZ.enable = true;; hStackManager.numSlices = 3;;
    hStackManager.zs = [10 15 20];; hRoiManager.scanFrameRate = 30"""


def split(folder, acquisition):
    names = [folder / f"m[1]_{acquisition:05}_{at + 1:05}.tif" for at in range(3)]
    return [save(name, range(4 * at, 4 * at + 4), SPLIT, first=4 * at + 1) for at, name in enumerate(names)]


def test_files_that_continue_one_series_are_one_recording(tmp_path):
    first = split(tmp_path, 1)
    for path in (tmp_path, *first):
        stack = pr.read(path)
        assert (stack.axes, stack.spacing, stack.interval) == ("TZYX", {"Z": 5}, 0.1)
        same(stack.data[..., 0, 0], np.arange(12).reshape(4, 3))
    second = split(tmp_path, 2)
    assert recordings(first + second) == {first[0]: first, second[0]: second}


def test_a_series_with_files_missing_keeps_its_depths_or_is_refused(tmp_path):
    first, second = split(tmp_path, 1), split(tmp_path, 2)
    first[0].unlink()
    with pytest.warns(UserWarning, match="2 of its frames"):
        same(pr.read(first[1]).data[..., 0, 0], [[6, 7, 8], [9, 10, 11]])
    second[1].unlink()
    with pytest.raises(pr.PamregError, match="file 2 is missing"):
        pr.read(second[0])


def test_each_roi_is_an_image_without_the_lines_between_them(tmp_path):
    def roi(name, height, z, is_discrete):
        field = {"pixelResolutionXY": [6, height], "sizeXY": [3, height]}
        return {"name": name, "zs": z, "discretePlaneMode": is_discrete, "scanfields": field}

    rois = [roi("top", 4, 0, True), roi("both", 6, 0, False), roi("deep", 2, 50, True)]
    shallow, deep = [1] * 4 + [0] * 2 + [2] * 6, [3] * 6 + [0] * 2 + [4] * 2 + [0] * 2
    pages = [np.tile(np.array(rows)[:, None], 6) for rows in (shallow, deep)] * 3
    header = """hRoiManager.mroiEnable = true;; hFastZ.enable = true;; hStackManager.numSlices = 2;;
        hStackManager.zs = [0 50];; objectiveResolution = 10"""
    artist = json.dumps({"RoiGroups": {"imagingRoiGroup": {"rois": rois}}})
    path = save(tmp_path / "scan.tif", pages, header, extratags=[(315, "s", 0, artist, False)])
    assert pr.read(path).variables == ("0: top", "1: both", "2: deep")
    top, both, deep = (pr.read(path, variable=name) for name in ("0: top", "both", "2"))
    same(top.data, np.full((3, 4, 6), 1))
    same(deep.data, np.full((3, 2, 6), 4))
    same(both.data, np.broadcast_to([[[2]], [[3]]], (3, 2, 6, 6)))
    assert (both.axes, both.spacing) == ("TZYX", {"Z": 50, "Y": 10, "X": 5})
