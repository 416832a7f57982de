import errno
import re
import tracemalloc

import numpy as np
import pytest
import tifffile

import napari_pamreg as pr
from napari_pamreg.io import formats, lazy, volumes
from napari_pamreg.io.flat import FlatFile
from napari_pamreg.io.paths import check_output

NAMES = ["out.tif", "out.ome.tif", "out.ome.zarr", "out.npy", "out.mat", "out.nii.gz"]
SIZES = {"T": 2, "Z": 4, "C": 3, "Y": 20, "X": 24, "S": 3, "A": 30, "I": 5, "Q": 3}
same = np.testing.assert_array_equal


def stack_of(axes, dtype="uint16", **sizes):
    data = np.random.default_rng(0).integers(0, 120, [(SIZES | sizes)[letter] for letter in axes]).astype(dtype)
    spacing = {letter: step for letter, step in zip("ZAYX", (2.5, 7.5, 0.5, 0.25), strict=True) if letter in axes}
    channels = ("532 nm", "<b>µ & =1+1", "558 nm") if "C" in axes else ()
    return pr.Stack(data, axes, spacing, channels, 0.125 if "T" in axes else None)


def assert_survives(path, stack):
    pr.write(path, stack)
    found = pr.read(path)
    same(found.data, stack.data, strict=True)
    assert (found.axes, found.channels, found.interval) == (stack.axes, stack.channels, stack.interval)
    assert found.spacing == pytest.approx(stack.spacing)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("axes", ["YX", "TCZYX", "ZYXS", "SYX", "YXA", "TYXA", "IYX", "XYZ", "ZYXC", "QYX"])
def test_pixels_axes_spacing_and_names_survive(tmp_path, name, axes):
    axes = re.sub("[IQ]", "Z", axes) if name == "out.nii.gz" else axes  # a NIfTI's third axis is space
    assert_survives(tmp_path / name, stack_of(axes, "uint8" if "S" in axes else "uint16"))


@pytest.mark.parametrize("name", NAMES)
def test_axes_of_length_one_survive(tmp_path, name):
    assert_survives(tmp_path / name, stack_of("TZYX", T=1, Z=1))


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint32", "int64", "float16", "float32", "float64"])
def test_a_tif_holds_every_type(tmp_path, dtype):
    assert_survives(tmp_path / "out.tif", stack_of("CZYX", dtype))


def test_other_programs_read_the_outputs(tmp_path):
    stack = stack_of("ZCYX")
    for name in NAMES:
        pr.write(tmp_path / name, stack)
    same(np.load(tmp_path / "out.npy"), stack.data)
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        same(file.asarray(), stack.data)
        assert (file.imagej_metadata["spacing"], file.pages.first.resolution) == (2.5, (4, 2))
    with tifffile.TiffFile(tmp_path / "out.ome.tif") as file:
        same(file.asarray(), stack.data)
        assert 'PhysicalSizeZ="2.5"' in file.ome_metadata
    (image,) = pytest.importorskip("ngff_zarr").from_ngff_zarr(str(tmp_path / "out.ome.zarr"), validate=True).images
    same(image.data.compute(), stack.data.swapaxes(0, 1))
    assert image.scale["x"] == 0.25


def test_a_large_plane_gets_a_zarr_pyramid(tmp_path):
    stack = stack_of("ZYX", Y=21, X=4096)
    pr.write(tmp_path / "out.zarr", stack)
    for step, level in zip((2, 4), pr.read(tmp_path / "out.zarr").levels, strict=True):
        same(level[...], stack.data[:, ::step, ::step])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("axes", ["TYXA", "XAY"])
def test_a_large_volume_is_written_and_read_in_strips_with_few_passes(tmp_path, monkeypatch, name, axes):
    stack, reads = stack_of(axes), []
    strips = [(slice(None),) * axes.index("X") + (slice(start, start + 2),) for start in range(0, 24, 2)]
    monkeypatch.setattr(formats, "LARGEST_LOADED", 0)
    monkeypatch.setattr(volumes, "BLOCK", stack.data.nbytes // 2)
    with formats.writing(tmp_path / name, stack.data.shape, stack.data.dtype, stack) as output:
        for strip in strips:
            output[strip] = stack.data[strip]
    data, read = pr.read(tmp_path / name).data, FlatFile.read
    monkeypatch.setattr(FlatFile, "read", lambda self, box: reads.append(box) or read(self, box))
    for strip in strips:
        same(data[strip], stack.data[strip])
    assert len(reads) <= 2 or (name, axes) == ("out.npy", "TYXA")  # there each strip is cheap
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_lookup_table_survives(tmp_path):
    colormap = np.linspace([0, 0, 0], [1, 0, 1], 256)
    pr.write(tmp_path / "out.tif", pr.Stack(stack_of("ZYX", "uint8").data, "ZYX", colormap=colormap))
    np.testing.assert_allclose(pr.read(tmp_path / "out.tif").colormap, colormap, atol=0.004)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_cancel_or_a_full_disk_leaves_the_old_file(tmp_path, name, failure):
    stack = stack_of("TYX")
    pr.write(tmp_path / name, stack)
    with (
        pytest.raises(type(failure)),
        formats.writing(tmp_path / name, stack.data.shape, "uint16", stack, overwrite=True) as output,
    ):
        output[0] = 7
        raise failure
    assert [path.name for path in tmp_path.iterdir()] == [name]
    same(pr.read(tmp_path / name).data, stack.data)


def test_outputs_that_would_cost_a_file_are_refused(tmp_path):
    stack = stack_of("YX")
    for name in ("folder/s1.tif", "in.zarr"):
        pr.write(tmp_path / name, stack)
    (tmp_path / "mine.zarr").mkdir()
    with pytest.raises(pr.PamregError, match="exists"):
        pr.write(tmp_path / "in.zarr", stack)
    for output, source, reason in [
        ("folder/../folder/s1.tif", "folder/s1.tif", "is an input"),
        ("folder/s1.tif", "folder", "part of the input"),
        ("folder/new.tif", "folder", "part of the input"),
        ("in.zarr/0/new.tif", "in.zarr", "part of the input"),
        ("in.zarr", "in.zarr/0", "is an input"),
        ("mine.zarr", "folder", "is a folder"),
    ]:
        with pytest.raises(pr.PamregError, match=reason):
            check_output(tmp_path / output, [tmp_path / source], overwrite=True)


def test_copying_a_file_needs_far_less_memory_than_it_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "PIECE", 2**18)
    data = np.ones((200, 256, 256), np.uint16)
    pr.write(tmp_path / "in.tif", data)
    tracemalloc.start()
    pr.write(tmp_path / "out.ome.tif", pr.read(tmp_path / "in.tif", lazy=True))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 8
    same(pr.read(tmp_path / "out.ome.tif").data, data)


@pytest.mark.parametrize("compression", ["none", "lossless"])
def test_a_piece_may_be_reused_once_it_is_written(compression, tmp_path):
    path, piece = tmp_path / "out.ome.tif", np.zeros((1, 512, 512), np.uint16)
    with pr.writing(path, (6, 512, 512), np.uint16, pr.Stack(None, "TYX"), compression=compression) as out:
        for index in range(6):
            piece[:] = index
            out[index : index + 1] = piece
    with pr.read(path) as stack:
        assert (np.asarray(stack.data) == np.arange(6)[:, None, None]).all()
