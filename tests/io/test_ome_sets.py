"""Recordings in several OME-TIFF files, laid out as the OME-TIFF specification, Bruker and Micro-Manager do."""

import numpy as np
import pytest
import tifffile

import napari_pamreg as pr
from napari_pamreg.io.recordings import files_of, recordings

VALUES = np.random.default_rng(0).integers(0, 4000, (3, 2, 20, 24), dtype=np.uint16)
same = np.testing.assert_array_equal


def image(files, step=0.5):
    """Describe an image whose planes lie in the files of a (T, C) table."""
    planes = "".join(
        f'<TiffData FirstT="{t}" FirstC="{c}" IFD="0"><UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
        for (t, c), name in np.ndenumerate(files)
    )
    times, channels = np.shape(files)
    sizes = f'SizeX="24" SizeY="20" SizeZ="1" SizeC="{channels}" SizeT="{times}" PhysicalSizeX="{step}"'
    named = "".join(f'<Channel Name="Ch{c + 1}"/>' for c in range(channels))
    return f'<Image><Pixels DimensionOrder="XYCZT" Type="uint16" {sizes}>{named}{planes}</Pixels></Image>'


def xml(name, body):
    return f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{name}">{body}</OME>'


def save(path, values, body):
    tifffile.imwrite(path, values, description=xml(path.name, body), metadata=None)


def bruker(folder, holder):
    """Write one recording, whose XML is in every file, in the first, or in a companion file."""
    files = [[f"T_Cycle00001_Ch{c}_00000{t}.ome.tif" for c in (1, 2)] for t in (1, 2, 3)]
    master = {"every": None, "first": files[0][0], "companion": "T.companion.ome"}[holder]
    for at, name in np.ndenumerate(files):
        body = image(files) if master in (None, name) else f'<BinaryOnly MetadataFile="{master}" UUID="urn:uuid:m"/>'
        save(folder / name, VALUES[at], body)
    if holder == "companion":
        (folder / master).write_text(xml("m", image(files)))
    return sorted(folder.glob("*.tif"))


@pytest.mark.parametrize("holder", ["every", "first", "companion"])
def test_one_recording_is_read_from_its_folder_or_any_file_and_listed_once(tmp_path, holder):
    paths = bruker(tmp_path, holder)
    for path in (tmp_path, paths[0], paths[-1]):
        stack = pr.read(path)
        assert (stack.axes, stack.channels, stack.spacing) == ("TCYX", ("Ch1", "Ch2"), {"X": 0.5})
        same(stack.data, VALUES)
    ((first, files),) = recordings(paths).items()
    assert (first, sorted(files)) == (paths[0], sorted(tmp_path.iterdir()))


def test_without_its_companion_a_folder_is_refused_and_a_file_says_so(tmp_path):
    paths = bruker(tmp_path, "companion")
    (tmp_path / "T.companion.ome").unlink()
    with pytest.raises(pr.PamregError, match="several channels"):
        pr.read(tmp_path)
    with pytest.warns(UserWarning, match="T.companion.ome is missing"):
        same(pr.read(paths[0]).data, VALUES[0, 0])


@pytest.mark.parametrize("describes_all", [False, True])
def test_a_folder_of_several_images_in_several_files_each(tmp_path, describes_all):
    sets = [[[f"s{section}_C{c}.ome.tif" for c in (0, 1)]] for section in range(3)]
    for (section, _, c), name in np.ndenumerate(sets):
        save(tmp_path / name, VALUES[section, c], "".join(map(image, sets if describes_all else [sets[section]])))
    stack = pr.read(tmp_path)
    assert (stack.axes, stack.names) == ("ICYX", ("s0_C0.ome.tif", "s1_C0.ome.tif", "s2_C0.ome.tif"))
    same(stack.data, VALUES)
    assert len(recordings(sorted(tmp_path.iterdir()))) == 3


@pytest.mark.parametrize("others", [[], [0, 1]])
def test_one_file_of_a_set_has_its_own_metadata_even_when_renamed(tmp_path, others):
    body = "".join(image([[f"{at}.ome.tif"]], step=at + 1) for at in range(3))
    for at in [*others, 2]:
        save(tmp_path / f"{at}.ome.tif", VALUES[at, 0], body)
    stack = pr.read((tmp_path / "2.ome.tif").rename(tmp_path / "third.ome.tif"))
    assert (stack.spacing, stack.variables) == ({"X": 3}, ())
    same(stack.data, VALUES[2, 0])


def test_a_damaged_or_absent_file_is_a_recording_of_its_own(tmp_path):
    (tmp_path / "a.tif").write_bytes(b"II*\0damaged")
    assert files_of(tmp_path / "a.tif") == [tmp_path / "a.tif"]
    assert files_of(tmp_path / "absent.tif") == [tmp_path / "absent.tif"]


def test_micro_managers_pixels_are_counted_by_the_centimetre(tmp_path):
    description = "ImageJ=1.51s\nimages=3\nframes=3\nunit=um\n"
    options = {"resolution": (20000, 20000), "resolutionunit": "centimeter", "photometric": "minisblack"}
    tifffile.imwrite(tmp_path / "a.tif", VALUES[:, 0], description=description, metadata=None, **options)
    assert pr.read(tmp_path / "a.tif").spacing == pytest.approx({"Y": 0.5, "X": 0.5})
