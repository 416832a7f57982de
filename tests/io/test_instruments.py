"""Slides, CZI, LIF, MRC and bioio, on generated files. ND2 has no writer, so only a real file tests it."""

import struct
import sys
from datetime import timedelta
from types import SimpleNamespace

import dask.array
import numpy as np
import pytest
import tifffile

import napari_pamreg as pr
from napari_pamreg.viewer.reader import layer_data, read_layers

RNG = np.random.default_rng(0)
SLIDE = RNG.integers(0, 255, (260, 2200, 3), dtype=np.uint8)
PLANES = RNG.integers(0, 4000, (3, 2, 20, 24), dtype=np.uint16)
same = np.testing.assert_array_equal


def save_svs(path, picture):
    pytest.importorskip("openslide")
    options = {"tile": (128, 128), "compression": "zlib", "metadata": None}
    with tifffile.TiffWriter(path) as file:
        file.write(picture, description="Aperio Image Library v12\n|AppMag = 20|MPP = 0.25", **options)
        file.write(picture[::4, ::4], **options)
    return path


def test_a_slide_is_lazy_with_its_pyramid_and_pixel_size(tmp_path):
    with pr.read(save_svs(tmp_path / "a.svs", SLIDE), lazy=True) as stack:
        assert (stack.axes, stack.spacing) == ("YXS", {"Y": 0.25, "X": 0.25})
        same(stack.data[100:200:3, 2000:, 1:], SLIDE[100:200:3, 2000:, 1:])
        same(stack.levels[0][10:, 300:], SLIDE[40::4, 1200::4])


def test_a_folder_of_slides_is_a_series_and_one_layer_with_a_pyramid(tmp_path):
    for name, picture in {"s10.svs": SLIDE[:200, :400], "s9.svs": SLIDE[:, :300]}.items():
        save_svs(tmp_path / name, picture)
    with pr.read(tmp_path, lazy=True) as stack:
        assert (stack.names, stack.pixel_sizes()) == (("s9.svs", "s10.svs"), [(0.25, 0.25)])
        (full, quarter), options, _ = layer_data(stack, "slides")
        assert (full.shape, options["multiscale"]) == ((2, 260, 400, 3), True)
        same(quarter[1, :50], SLIDE[:200:4, :400:4])
    tifffile.imwrite(tmp_path / "overview.tif", PLANES[0, 0])
    with pytest.warns(UserWarning, match="not s10.svs"):
        pr.read(tmp_path)


def test_czi_scenes_channels_and_steps(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for scene, channel in np.ndindex(3, 2):
            file.write(PLANES[scene, channel, ..., None], (100 * scene, -7), {"C": channel}, scene=scene)
        file.write_metadata(channel_names={0: "DAPI", 1: "GFP"}, scale_x=5e-7, scale_y=2.5e-7)
    first = pr.read(tmp_path / "a.czi")
    assert (first.axes, first.channels, len(first.variables)) == ("CYX", ("DAPI", "GFP"), 3)
    assert first.spacing == pytest.approx({"Y": 0.25, "X": 0.5})
    same(pr.read(tmp_path / "a.czi", variable="2").data, PLANES[2])
    for path in (tmp_path / "a.czi", tmp_path):
        same(pr.read(path, variable="all").data, PLANES)
    assert len(read_layers(str(tmp_path / "a.czi"))) == 3
    with pytest.raises(pr.PamregError, match="no single image named '3'"):
        pr.read(tmp_path / "a.czi", variable="3")


def test_a_large_czi_is_rgb_and_has_a_pyramid(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    picture = SLIDE[:4, :514].repeat(8, 0).repeat(8, 1)[:, :4109]
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        file.write(picture[..., ::-1].copy())
    stack = pr.read(tmp_path / "a.czi")
    same(stack.data, picture)
    assert len(stack.levels) == 3
    same(stack.levels[-1], SLIDE[:4, :513])


def save_lif(path, values):
    """Write a (Z, C, Y, X) image: an XML header, then one block of samples."""
    strides = dict(zip((3, 0, 2, 1), zip(values.shape, values.strides, strict=True), strict=True))
    count, stride = strides.pop(0)
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="65535" LUTName="{name}" '
        f'BytesInc="{at * stride}" BitInc="0" NameOfMeasuredQuantity="" Unit="" IsLUTInverted="0"/>'
        for at, name in enumerate(["Green", "Red"][:count])
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{code}" NumberOfElements="{size}" Origin="0" Length="{(size - 1) * code}e-6" '
        f'Unit="m" BytesInc="{stride}" BitInc="0"/>'
        for code, (size, stride) in strides.items()
    )
    described = (
        f"<ImageDescription><Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>"
    )
    memory = f'<Memory Size="{values.nbytes}" MemoryBlockID="MemBlock_1"/>'
    element = f'<Element Name="Series001"><Data><Image>{described}</Image></Data>{memory}</Element>'
    project = f'<Element Name="a"><Children>{element}</Children></Element>'
    xml = f'<LMSDataContainerHeader Version="2">{project}</LMSDataContainerHeader>'
    header = struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 34, 0x2A, values.nbytes, 0x2A, 10) + "MemBlock_1".encode("utf-16-le")
    path.write_bytes(header + block + values.tobytes())
    return path


def test_lif_channels_and_steps(tmp_path):
    pytest.importorskip("liffile")
    stack = pr.read(save_lif(tmp_path / "a.lif", PLANES))
    assert (stack.axes, stack.channels) == ("ZCYX", ("Green", "Red"))
    assert stack.spacing == pytest.approx({"Z": 3, "Y": 2, "X": 1})
    same(stack.data, PLANES)


def test_mrc_steps_and_imods_unsigned_bytes(tmp_path):
    mrcfile = pytest.importorskip("mrcfile")
    mrcfile.write(tmp_path / "a.mrc", SLIDE[:3, :8].view(np.int8), voxel_size=(10, 20, 500))
    stack = pr.read(tmp_path / "a.mrc")
    assert (stack.axes, stack.data.dtype) == ("ZYX", np.int8)
    assert stack.spacing == pytest.approx({"Z": 0.05, "Y": 0.002, "X": 0.001})
    with (tmp_path / "a.mrc").open("r+b") as file:
        file.seek(152)
        file.write(b"IMOD" + bytes(4))
    same(pr.read(tmp_path / "a.mrc").data, SLIDE[:3, :8], strict=True)


def test_a_layout_makes_a_rigs_file_headerless_whatever_its_ending(tmp_path):
    PLANES[0, 0].tofile(tmp_path / "scan.rec")
    same(pr.read(tmp_path / "scan.rec", shape=(20, 24), dtype="uint16").data, PLANES[0, 0])


def without(monkeypatch, *libraries):
    for name in ("slide", "nd2", "bioio"):
        monkeypatch.delitem(sys.modules, f"napari_pamreg.io.filetypes.{name}", raising=False)
    for library in libraries:
        monkeypatch.setitem(sys.modules, library, None)


@pytest.mark.parametrize(
    ("name", "packages"), [("a.ndpi", "openslide-python openslide-bin"), ("a.nd2", "nd2"), ("a.dv", "bioio bioio-dv")]
)
def test_a_missing_reader_gives_the_install_command(tmp_path, monkeypatch, name, packages):
    without(monkeypatch, "openslide", "nd2", "bioio")
    (tmp_path / name).touch()
    with pytest.raises(pr.PamregError, match=f"pip install {packages}$"):
        pr.read(tmp_path / name)


def test_a_bioio_plugin_reads_what_we_cannot(tmp_path, monkeypatch):
    image = SimpleNamespace(
        scenes=("left", "right"),
        set_scene=lambda at: setattr(image, "dask_data", dask.array.from_array(PLANES[at, None, :, None])),
        dims=SimpleNamespace(order="TCZYX"),
        physical_pixel_sizes=SimpleNamespace(Z=1, Y=0.5, X=None),
        channel_names=["a", "b"],
        time_interval=timedelta(0),
        resolution_levels=(0,),
        set_resolution_level=lambda level: None,
    )
    without(monkeypatch)
    monkeypatch.setitem(sys.modules, "bioio", SimpleNamespace(BioImage=lambda path: image))
    monkeypatch.setitem(sys.modules, "bioio.plugins", SimpleNamespace(get_plugins=lambda use_cache: {".xyz": []}))
    (tmp_path / "a.XYZ").touch()
    stack = pr.read(tmp_path / "a.XYZ", variable="right")
    del sys.modules["napari_pamreg.io.filetypes.bioio"]
    assert (stack.axes, stack.spacing, stack.channels) == ("CYX", {"Y": 0.5}, ("a", "b"))
    same(stack.data, PLANES[1])
