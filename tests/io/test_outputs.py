"""Tiled TIFF, NIfTI, MATLAB and folders, as other programs see them."""

import tracemalloc
from dataclasses import replace

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat, matlab

import napari_pamreg as pr
from napari_pamreg.core.sections.series import as_series
from napari_pamreg.io import formats, lazy
from napari_pamreg.io.filetypes import matlab as our_matlab
from napari_pamreg.io.filetypes.tiff import packing
from napari_pamreg.io.paths import WRITTEN

RNG = np.random.default_rng(0)
NAMES = ("s9.jpg", "<b>é & =1+1.ome.tif", "../s10.svs")
SECTIONS = pr.Stack(RNG.integers(0, 255, (3, 20, 24, 3), np.uint8), "ZYXS", {"Z": 40, "Y": 2, "X": 3}, names=NAMES)
same = np.testing.assert_array_equal


def slides(count=2):
    blocks = np.random.default_rng(0).integers(0, 255, (count, 17, 65, 3), np.uint8)
    return pr.Stack(blocks.repeat(64, 1).repeat(64, 2)[:, :1030, :4101], "ZYXS", SECTIONS.spacing)


@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif"])
def test_large_planes_are_tiled_compressed_and_have_a_pyramid(tmp_path, name):
    stack = slides(1 if name == "out.tif" else 2)
    with formats.writing(tmp_path / name, stack.data.shape, np.uint8, stack) as output:
        output[...] = stack.data
    with tifffile.TiffFile(tmp_path / name) as file:
        assert file.is_ome and len(file.pages) == len(stack.data)
        assert all(page.aspage().is_tiled and len(page.subifds) == 3 for page in file.pages)
    assert (tmp_path / name).stat().st_size < stack.data.nbytes / 20
    found = pr.read(tmp_path / name)
    assert (found.axes, found.spacing) == (stack.axes, stack.spacing)
    for level, values in enumerate([found.data, *found.levels]):
        same(values, stack.data[:, :: 2**level, :: 2**level])


CUTS = st.builds(slice, *[st.sampled_from([None, 3, 512, 1024, 1027, 2048])] * 2, st.sampled_from([1, 1, 1, 2]))


@settings(max_examples=12)
@given(steps=st.lists(st.tuples(st.sampled_from([0, 1, slice(None)]), CUTS, CUTS, st.booleans()), max_size=5))
def test_a_tiled_file_may_be_filled_in_any_order_refilled_and_read_back(tmp_path_factory, steps):
    path, expected = tmp_path_factory.mktemp("tiled") / "out.tif", np.zeros((2, 1030, 4101), np.uint16)
    ramp = np.add.outer(np.arange(1030), np.arange(4101)).astype(np.uint16)
    with formats.writing(path, expected.shape, np.uint16, pr.Stack(expected, "ZYX")) as out:
        for number, (*key, is_read) in enumerate(steps):
            out[*key] = expected[*key] = ramp[*key[1:]] + number
            assert not is_read or np.array_equal(out[1, 500:600], expected[1, 500:600])
    found = pr.read(path)
    for level, values in enumerate([found.data, *found.levels]):
        assert np.array_equal(values, expected[:, :: 2**level, :: 2**level])
    assert list(path.parent.iterdir()) == [path]


def test_a_slide_is_not_staged_whole_and_a_failed_tile_costs_no_old_file(tmp_path, monkeypatch):
    stack, path = slides(1), tmp_path / "out.tif"
    with formats.writing(path, stack.data.shape, np.uint8, stack) as out:
        lazy.copy(stack.data, out, axes=stack.axes)
        assert sum(file.stat().st_size for file in tmp_path.rglob("*")) < stack.data.nbytes / 5

    def full(*_):
        raise OSError("No space left")

    monkeypatch.setattr(packing.imagecodecs, "deflate_encode", full)
    with pytest.raises(OSError, match="No space"):
        pr.write(path, stack.data[0, :9, :9], compression="lossless", overwrite=True)
    same(pr.read(path).data, stack.data)
    assert list(tmp_path.iterdir()) == [path]


def test_small_planes_get_a_tile_that_just_holds_them(tmp_path):
    frames = RNG.integers(0, 999, (3, 20, 37), np.uint16)
    pr.write(tmp_path / "out.tif", frames, compression="lossless")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert file.pages.first.tile == (48, 48)
        same(file.asarray(), frames)


def test_jpeg_is_by_option_and_only_for_8_bits(tmp_path):
    stack = slides(1)
    pr.write(tmp_path / "out.ome.tif", stack, compression="jpeg")
    with tifffile.TiffFile(tmp_path / "out.ome.tif") as file:
        assert file.pages.first.compression == tifffile.COMPRESSION.JPEG
    assert np.abs(pr.read(tmp_path / "out.ome.tif").data - stack.data.astype(np.int16)).mean() < 3
    with pytest.raises(pr.PamregError, match="only 8-bit"):
        pr.write(tmp_path / "deep.tif", np.zeros((9, 9), np.uint16), compression="jpeg")
    with pytest.raises(pr.PamregError, match="for TIFF"):
        pr.write(tmp_path / "out.npy", SECTIONS, compression="jpeg")


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint32", "float32"])
def test_lossless_compression_by_option(tmp_path, dtype):
    stack = pr.Stack((SECTIONS.data % 7).astype(dtype), "TYXC", channels=("a", "b", "c"))
    pr.write(tmp_path / "out.tif", stack, compression="lossless")
    found = pr.read(tmp_path / "out.tif")
    assert (found.axes, found.channels) == (stack.axes, stack.channels)
    same(found.data, stack.data)


@pytest.mark.parametrize("ending", WRITTEN)
@pytest.mark.parametrize("axes", ["ZYXS", "ZYXC"])
def test_section_names_survive_in_every_format(tmp_path, ending, axes):
    pr.write(tmp_path / f"out{ending}", SECTIONS.renamed(axes))
    found = pr.read(tmp_path / f"out{ending}")
    assert (found.names, found.axes) == (NAMES, axes)
    assert found.spacing == pytest.approx(SECTIONS.spacing)
    same(found.data, SECTIONS.data)


def test_fiji_shows_the_names_and_its_own_are_kept(tmp_path):
    pr.write(tmp_path / "out.tif", SECTIONS)
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert tuple(file.imagej_metadata["Labels"]) == NAMES
    labels = {"axes": "ZYX", "Labels": ["a.png\nnotes", "b.png", "c.png"]}
    tifffile.imwrite(tmp_path / "fiji.tif", SECTIONS.data[..., 0], imagej=True, metadata=labels)
    assert pr.read(tmp_path / "fiji.tif").names == ("a.png", "b.png", "c.png")


def test_nifti_is_a_volume_in_millimetres(tmp_path):
    pr.write(tmp_path / "out.nii.gz", SECTIONS.data[..., 0], axes="IYX", spacing={"I": 40, "Y": 2, "X": 3})
    image = nibabel.load(tmp_path / "out.nii.gz")
    same(np.asarray(image.dataobj), SECTIONS.data[..., 0].T, strict=True)
    assert image.header.get_zooms() == pytest.approx((0.003, 0.002, 0.04))
    assert image.header.get_xyzt_units()[0] == "mm"
    nibabel.save(image.slicer[::2], tmp_path / "halved.nii")  # our notes go along, but are no longer true
    assert pr.read(tmp_path / "halved.nii").spacing == pytest.approx({"X": 6, "Y": 2, "Z": 40})


def test_matlab_has_rows_and_columns_first_in_both_versions(tmp_path, monkeypatch):
    expected = SECTIONS.data.transpose(1, 2, 3, 0)
    pr.write(tmp_path / "small.mat", SECTIONS)
    same(loadmat(tmp_path / "small.mat")["data"], expected, strict=True)
    monkeypatch.setattr(our_matlab, "LARGEST_VERSION_5", 0)
    pr.write(tmp_path / "large.mat", SECTIONS)
    assert matlab.matfile_version(str(tmp_path / "large.mat")) == (2, 0)
    with h5py.File(tmp_path / "large.mat") as file:
        same(file["data"][...].T, expected)
        assert file["data"].attrs["MATLAB_class"] == b"uint8"
    found = pr.read(tmp_path / "large.mat")
    assert (found.axes, found.names) == ("ZYXS", NAMES)
    same(found.data, SECTIONS.data)


def test_a_folders_files_are_named_after_their_sources_and_sort_in_order(tmp_path):
    pr.write(tmp_path / "out", replace(SECTIONS, data=[SECTIONS.data[0], SECTIONS.data[1, :9], SECTIONS.data[2]]))
    files = sorted((tmp_path / "out").glob("*.tif"))
    assert [path.name for path in files] == ["000_s9.tif", "001__b_é & =1+1.tif", "002_.._s10.tif"]
    same(tifffile.imread(files[1]), SECTIONS.data[1, :9])
    assert pr.read(files[2]).spacing == pytest.approx({"Y": 2, "X": 3})


def test_only_an_empty_folder_or_our_own_is_replaced(tmp_path):
    (tmp_path / "out").mkdir()
    pr.write(tmp_path / "out", SECTIONS)
    with pytest.raises(pr.PamregError, match="exists"):
        pr.write(tmp_path / "out", SECTIONS)
    pr.write(tmp_path / "out", replace(SECTIONS, data=SECTIONS.data[:2]), overwrite=True)
    (tmp_path / "out" / "notes.txt").touch()
    with pytest.raises(pr.PamregError, match="other files"):
        pr.write(tmp_path / "out", SECTIONS, overwrite=True)
    assert [path.name for path in sorted((tmp_path / "out").glob("[0n]*"))] == [
        "000_section.tif",
        "001_section.tif",
        "notes.txt",
    ]


@pytest.mark.parametrize("name", ["out.ome.tif", "out.nii", "out.mat", "out"])
def test_large_outputs_are_written_in_bounded_memory(tmp_path, monkeypatch, name):
    stack = slides(4)
    for module, limit in [(formats, "LARGEST_LOADED"), (our_matlab, "LARGEST_VERSION_5"), (lazy, "PIECE")]:
        monkeypatch.setattr(module, limit, 2**20)
    monkeypatch.setattr(packing, "WAITING", 2)
    tracemalloc.start()
    with formats.writing(tmp_path / name, stack.data.shape, np.uint8, stack) as output:
        lazy.copy(stack.data, output)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stack.data.nbytes / 2
    with pr.read(tmp_path / name) as found:
        same(found.data[3, 1000:], stack.data[3, 1000:])


def test_the_sections_of_a_folder_keep_the_levels_of_their_files(tmp_path):
    pr.write(tmp_path / "slides", slides(2))
    with pr.read(tmp_path / "slides", lazy=True) as stack:
        for section, file in zip(as_series(stack).sections, stack.parts.values(), strict=True):
            assert [level.data for level in section.levels] == list(file.levels) != []
        assert not as_series(stack.transposed([0, 2, 1, 3]))[0].levels
