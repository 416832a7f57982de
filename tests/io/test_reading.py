import struct

import h5py
import imagecodecs
import nibabel
import numpy as np
import psutil
import pytest
import tifffile
import zarr
from nptdms import ChannelObject, TdmsWriter
from PIL import Image, ImageOps
from scipy.io import savemat

import napari_pamreg as pr
from napari_pamreg.io.filetypes.tiff import pixels

FRAMES = np.random.default_rng(0).integers(0, 4000, (6, 40, 48), dtype=np.uint16)
same = np.testing.assert_array_equal


def save_hdf5(path, data):
    with h5py.File(path, "w") as file:
        file.create_dataset("scan/frames", data=data, compression="gzip")
        file["scan/rate"] = [1.0, 2.0]


def save_tdms(path, data):
    with TdmsWriter(path) as file:
        for frame in data:
            file.write_segment([ChannelObject("scan", "samples", frame.ravel())])


def save_appended(path, data):
    for frame in data:
        tifffile.imwrite(path, frame, append=True)


SAVERS = {
    "plain.tif": lambda path, data: tifffile.imwrite(path, data, metadata=None),
    "shaped.tif": tifffile.imwrite,
    "imagej.tif": lambda path, data: tifffile.imwrite(path, data, imagej=True),
    "big.ome.tif": lambda path, data: tifffile.imwrite(path, data, bigtiff=True, byteorder=">"),
    "tiled.tif": lambda path, data: tifffile.imwrite(path, data, tile=(16, 16), compression="zlib", metadata=None),
    "appended.tif": save_appended,
    "rows.npy": np.save,
    "columns.npy": lambda path, data: np.save(path, np.asfortranarray(data)),
    "scan.h5": save_hdf5,
    "scan.mat": lambda path, data: savemat(path, {"scan": {"frames": data, "rate": 5}, "note": "hello"}),
    "scan.nii.gz": lambda path, data: nibabel.save(nibabel.Nifti1Image(data, np.eye(4)), path),
    "scan.nii": lambda path, data: nibabel.save(nibabel.Nifti1Image(data, np.eye(4)), path),
    "scan.tdms": save_tdms,
}


def saved(folder, name):
    SAVERS[name](folder / name, FRAMES)
    return folder / name, {"shape": FRAMES.shape} if name.endswith("tdms") else {}


@pytest.mark.parametrize("name", SAVERS)
def test_each_format_reads_whole_and_in_pieces(tmp_path, name):
    path, options = saved(tmp_path, name)
    same(pr.read(path, **options).data, FRAMES, strict=True)
    same(pr.read(path, lazy=True, **options).data[1:5:2, 7, 3::4], FRAMES[1:5:2, 7, 3::4])


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("kept", [0, 0.001, 0.3, 0.7, 0.9])
def test_a_truncated_file_is_refused_and_never_read_short(tmp_path, name, kept):
    path, options = saved(tmp_path, name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(pr.PamregError, match=name) as error:
        pr.read(path, **options)
    assert "\n" not in str(error.value)


def test_a_tiff_that_lost_only_its_metadata_is_refused(tmp_path):
    path, _ = saved(tmp_path, "big.ome.tif")
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(pr.PamregError, match="truncated"):
        pr.read(path)


def test_an_ome_image_spread_over_files_is_read_once(tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{at}" PlaneCount="1"><UUID FileName="{at}.ome.tif">urn:uuid:{at}</UUID></TiffData>'
        for at in range(3)
    )
    pixels = 'DimensionOrder="XYZCT" Type="uint16" SizeX="48" SizeY="40" SizeZ="1" SizeC="1" SizeT="3"'
    for at in range(3):
        xml = f'<OME UUID="urn:uuid:{at}"><Image><Pixels {pixels}>{planes}</Pixels></Image></OME>'
        tifffile.imwrite(tmp_path / f"{at}.ome.tif", FRAMES[at], description=xml, metadata=None, compression="zlib")
    same(pr.read(tmp_path).data, FRAMES[:3])
    (tmp_path / "2.ome.tif").unlink()
    with pytest.raises(pr.PamregError, match="lacks 1 of its 3 planes"):
        pr.read(tmp_path / "0.ome.tif")


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (16, 32), "compression": "zlib", "predictor": True},
        {"tile": (16, 16), "compression": "jpeg"},
        {"tile": (16, 16), "planarconfig": "separate"},
        {"rowsperstrip": 7, "compression": "lzw"},
        {"rowsperstrip": 7, "compression": "zstd", "planarconfig": "separate"},
    ],
)
def test_a_large_compressed_page_is_decoded_by_the_tile(tmp_path, monkeypatch, options):
    monkeypatch.setattr(pixels, "LARGEST_WHOLE_PAGE", 100)
    monkeypatch.delattr(pixels, "_decode")
    colours = FRAMES.astype(np.uint8).reshape(2, 3, 40, 48)
    colours = colours if "planarconfig" in options else np.moveaxis(colours, 1, -1)
    tifffile.imwrite(tmp_path / "a.tif", colours, photometric="rgb", metadata=None, **options)
    lazy, whole = pr.read(tmp_path / "a.tif", lazy=True).data, tifffile.imread(tmp_path / "a.tif")
    for key in [..., np.s_[1, 1:30, 20::9], np.s_[:, ::-17, 33, 2]]:
        same(lazy[key], whole[key])


@pytest.mark.parametrize(
    ("unit", "micrometres"),
    [("micron", 2), ("\\u00B5m", 2), ("nm", 2e-3), ("Microns", 2), ("inch", 50800), ("pixel", None), ("a.u.", None)],
)
def test_a_pixel_size_in_any_unit(tmp_path, unit, micrometres):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES[0], imagej=True, resolution=(0.5, 0.5), metadata={"unit": unit})
    assert pr.read(tmp_path / "a.tif").spacing.get("X") == pytest.approx(micrometres)


def test_a_pyramid_gives_its_levels(tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.ome.tif") as file:
        file.write(FRAMES[0], subifds=1, tile=(16, 16))
        file.write(FRAMES[0, ::2, ::2], subfiletype=1, tile=(16, 16))
    (level,) = pr.read(tmp_path / "slide.ome.tif").levels
    same(level[...], FRAMES[0, ::2, ::2])


def test_a_folder_is_in_natural_order_without_clutter(tmp_path):
    folder = tmp_path / "coupes sériées"
    folder.mkdir()
    for name, frame in zip(["s1.TIF", "S2.tiff", "s10.tif", "s10 é.tif"], FRAMES, strict=False):
        tifffile.imwrite(folder / name, frame)
    for name in ["Thumbs.db", "._s1.tif", ".DS_Store", "notes.txt"]:
        (folder / name).write_bytes(b"clutter")
    same(pr.read(folder).data, FRAMES[:4])


def test_images_of_mixed_sizes_give_a_list(tmp_path):
    images = [FRAMES[0], FRAMES[1, :30], FRAMES[2]]
    for at, image in enumerate(images):
        tifffile.imwrite(tmp_path / "pages.tiff", image, append=True, metadata=None)
        (tmp_path / "folder").mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / "folder" / f"{at}.png")
    for name in ("pages.tiff", "folder"):
        for found, image in zip(pr.read(tmp_path / name).data, images, strict=True):
            same(found, image)


def test_the_files_axes_decide_between_three_frames_and_colour(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES[:3], imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite(tmp_path / "b.tif", FRAMES[:3], photometric="rgb", planarconfig="separate", metadata=None)
    tifffile.imwrite(tmp_path / "c.tif", FRAMES[:3], photometric="rgb", planarconfig="separate")
    found = [(stack.axes, stack.guessed) for stack in (pr.read(tmp_path / f"{name}.tif") for name in "abc")]
    assert found == [("TYX", False), ("SYX", False), ("QYX", True)]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["photo.png", "photo.tif"])
def test_every_orientation_comes_out_upright(tmp_path, name, orientation):
    image = Image.fromarray(FRAMES[0].astype(np.uint8))
    image.getexif()[274] = orientation
    image.save(tmp_path / name, exif=image.getexif())
    same(pr.read(tmp_path / name).data, np.asarray(ImageOps.exif_transpose(image)))


def test_png_palettes_and_deep_colour(tmp_path):
    colours = np.moveaxis(FRAMES[:3], 0, -1).copy()
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(colours))
    same(pr.read(tmp_path / "deep.png").data, colours, strict=True)
    indexed = Image.fromarray(colours.astype(np.uint8)).quantize(8)
    indexed.save(tmp_path / "indexed.png")
    same(pr.read(tmp_path / "indexed.png").data, np.asarray(indexed.convert("RGB")))
    same(pr.read(tmp_path / "indexed.png", as_stored=True).data, np.asarray(indexed))


def test_several_arrays_are_listed(tmp_path):
    savemat(tmp_path / "two.mat", {"forward": FRAMES[0], "volume": FRAMES, "rate": 5.0})
    with pytest.raises(pr.PamregError, match=r"variable option: forward \(40 x 48\), volume \(6 x 40 x 48\)\.$"):
        pr.read(tmp_path / "two.mat")
    same(pr.read(tmp_path / "two.mat", variable="forward").data, FRAMES[0])


def test_hdf5_labels_and_spacing(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = FRAMES
        file["data"].attrs["element_size_um"] = [5, 0.5, 0.25]
        for axis, label in zip(file["data"].dims, "zyx", strict=True):
            axis.label = label
    stack = pr.read(tmp_path / "a.h5")
    assert (stack.axes, stack.spacing) == ("ZYX", {"Z": 5, "Y": 0.5, "X": 0.25})


def test_ome_zarr_0_5(tmp_path):
    axes = [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    level = {"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [50, 4, 4]}]}
    ome = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [level]}]}
    zarr.create_group(tmp_path / "a.zarr", attributes={"ome": ome}).create_array("s0", data=FRAMES)
    stack = pr.read(tmp_path / "a.zarr")
    same(stack.data, FRAMES)
    assert stack.spacing == pytest.approx({"Z": 0.05, "Y": 0.004, "X": 0.004})


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, {}]]))
    with pytest.raises(pr.PamregError, match="pickled"):
        pr.read(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.zarr", "a.tif", "a.bmp", "a.nii"])
def test_a_header_that_claims_terabytes_is_refused_with_the_limit(tmp_path, name):
    path, shape = tmp_path / name, (30000, 30000, 30000)
    if name == "a.npy":
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<u2", "fortran_order": False, "shape": shape})
    elif name == "a.h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("data", shape, "u2", chunks=(1, 64, 64))
    elif name == "a.zarr":
        zarr.create_array(path, shape=shape, dtype="u2")
    elif name == "a.tif":
        tifffile.imwrite(path, FRAMES[0], metadata=None)
        with tifffile.TiffFile(path, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength"):
                file.pages.first.tags[tag].overwrite(3_000_000)
    elif name == "a.bmp":
        Image.new("L", (8, 8)).save(path)
        content = path.read_bytes()
        path.write_bytes(content[:18] + struct.pack("<ii", 3_000_000, 3_000_000) + content[26:])
    else:
        header = nibabel.Nifti1Header()
        header.set_data_shape(shape)
        path.write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(pr.PamregError, match=r"claims [\d.]+ TB .* the limit is"):
        pr.read(path)


@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
@pytest.mark.parametrize(("mode", "photometric"), [("CMYK", "separated"), ("YCbCr", "ycbcr")])
def test_other_colour_spaces_come_out_as_rgb(tmp_path, mode, photometric, planarconfig):
    codes = np.moveaxis(FRAMES[: Image.getmodebands(mode)], 0, -1).astype(np.uint8)
    expected = np.asarray(Image.frombytes(mode, (48, 40), codes.tobytes()).convert("RGB"))
    stored = codes if planarconfig == "contig" else np.moveaxis(codes, -1, 0)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric=photometric, planarconfig=planarconfig)
    stack = pr.read(tmp_path / "a.tif", lazy=True)
    assert stack.axes == "YXS"
    np.testing.assert_allclose(stack.data[3:, :, 1:], expected[3:, :, 1:].astype(int), atol=1)


def test_lab_colours_do_not_pass_for_rgb(tmp_path):
    Image.new("LAB", (8, 8)).save(tmp_path / "a.tif")
    with pytest.raises(pr.PamregError, match="Save it as RGB"):
        pr.read(tmp_path / "a.tif")


@pytest.mark.parametrize("in_struct", [False, True])
def test_matlab_doubles_stay_doubles_when_they_are_stored_as_bytes(tmp_path, in_struct):
    values = FRAMES[0].astype(np.uint8)
    savemat(tmp_path / "a.mat", {"scan": {"image": values} if in_struct else values})
    flags = [struct.pack("<III", 6, 8, code) for code in (9, 6)]  # the array's class: uint8, and double
    (tmp_path / "a.mat").write_bytes((tmp_path / "a.mat").read_bytes().replace(*flags))
    same(pr.read(tmp_path / "a.mat").data, values.astype(float), strict=True)


@pytest.mark.parametrize("kind", ["v5", "struct", "v7.3", "hdf5"])
def test_a_complex_array_is_not_passed_over(tmp_path, kind):
    path, arrays = tmp_path / ("a.h5" if kind == "hdf5" else "a.mat"), {"rf": FRAMES[0] * 1j, "mask": FRAMES[1] > 9}
    if kind in ("v5", "struct"):
        savemat(path, {"scan": arrays} if kind == "struct" else arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(
                arrays | ({"rf": arrays["rf"].view([("real", "f8"), ("imag", "f8")])} if kind == "v7.3" else {})
            )
    with pytest.raises(pr.PamregError, match="several arrays") as error:
        pr.read(path)
    mask, rf = sorted(error.value.choices)
    assert pr.read(path, variable=mask).data.sum() == arrays["mask"].sum()
    with pytest.raises(pr.PamregError, match="complex numbers"):
        pr.read(path, variable=rf)


@pytest.mark.parametrize("name", SAVERS)
def test_no_file_stays_open_once_it_is_loaded_closed_or_refused(tmp_path, name):
    path, options = saved(tmp_path, name)
    loaded = pr.read(path, **options)
    with pr.read(path, lazy=True, **options) as lazy:
        same(lazy.data[1], loaded.data[1])
    with pytest.raises(pr.PamregError) as error:
        pr.read(path, axes="YX", **options)
    assert error.value
    assert str(path) not in [file.path for file in psutil.Process().open_files()]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
def test_pillows_size_guard_stays_on_for_others(tmp_path, monkeypatch, name):
    Image.new("RGB", (48, 40)).save(tmp_path / name)
    pr.read(tmp_path / name)
    assert Image.MAX_IMAGE_PIXELS
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert pr.read(tmp_path / name).data.shape == (40, 48, 3)
    assert Image.MAX_IMAGE_PIXELS == 10
