"""Masks, repairs and the order of a folder's files, and what `apply` makes of the file that it is given."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_pamreg as pr
from napari_pamreg.core.sections.names import orders_by_number

same = np.testing.assert_array_equal


@pytest.fixture(scope="module")
def block():
    return pr.sample_sections(6, 160, degrees=5)


def save_folder(folder, names, images):
    Path(folder).mkdir()
    for name, image in zip(names, images, strict=True):
        Image.fromarray(image).save(f"{folder}/{name}.png")


@pytest.mark.parametrize(
    ("names", "others"),
    [
        (["s1.nd2", "s2.nd2", "s10.nd2"], []),
        (["slide1_s1", "slide1_s2", "slide2_s1"], []),
        (["1_s3", "2_s2", "3_s1"], []),  # the same series from its other end
        (["7_s104_10x.tif", "8_s004_10x.tif", "8_s200_10x.tif"], [[1, 0, 2]]),
        (["a", "b2", "c1"], []),
    ],
)
def test_another_order_needs_a_number_that_counts_the_sections(names, others):
    assert orders_by_number(names) == [[0, 1, 2], *others]


@pytest.mark.parametrize("counts_last", [True, False])
def test_the_pixels_decide_which_number_counts_and_masks_follow(pamreg, block, counts_last):
    shuffled = [3, 0, 5, 1, 4, 2]
    names = [f"{other}_s{k}" if counts_last else f"{k}_scan{other}" for k, other in enumerate(shuffled)]
    save_folder("series", names, block.sections)
    with pytest.warns(UserWarning, match=f"ordered in 2 ways.*taken: {names[0]}.png, {names[1]}.png"):
        stack = pr.read("series")
    same(stack.data, block.sections)

    masks = [np.full((160, 160), k + 1, np.uint8) for k in range(6)]  # whose pixels cannot tell
    save_folder("masks", [f"{name}_mask" for name in names], masks)
    pamreg("sections series -o out.tif --features sift")
    pamreg("apply out.tif.pamreg masks -o masks.npy --labels")
    assert np.load("masks.npy").max((1, 2)).tolist() == [1, 2, 3, 4, 5, 6]


def test_a_mask_file_decides_what_is_matched(pamreg, scene):
    halves = [np.hstack([scene[20 - k : 180 - k, :70], scene.T[20 + k : 180 + k, :120]]) for k in (0, 6)]
    save_folder("series", ["s1", "s2"], halves)
    left = np.zeros((80, 95), np.uint8)
    left[:, :33] = 255
    pr.write("left.tif", left)
    pr.write("right.tif", ~left)
    for flag in ("--mask left.tif", "--ignore right.tif"):
        pamreg(f"sections series -o out.tif --features sift --reference 0 --overwrite {flag}")
        np.testing.assert_allclose(pr.load_fit("out.tif.pamreg").map_points(1, [80, 35]), [74, 35], atol=0.5)
    assert "is an input" in pamreg("sections series -o left.tif --mask left.tif --overwrite", status=1)


def test_repairs_survive_a_rerun_over_the_fit_that_holds_them(pamreg, sections):
    save_folder("series", ["s1", "s2", "s3"], sections)
    pamreg("sections series -o out.tif --features sift")
    pr.load_fit("out.tif.pamreg").repair(exclude=[2]).save("out.tif.pamreg")
    text = pamreg("sections series -o out.tif --features sift --model affine --repairs out.tif.pamreg --overwrite")
    assert "Excluded: 2" in text and "affine" in text


def test_apply_recognises_a_mask_or_asks(pamreg, frames):
    pamreg("lines scan.tif -o out.tif --lag 1.5")
    mask = np.zeros_like(frames)
    mask[:, 10:30, 5:40], mask[:, 35:55, 20:60] = 50, 200
    pr.write("mask.tif", mask, axes="TYX")
    assert "taken for a mask" in pamreg("apply out.tif.pamreg mask.tif -o moved.tif")
    assert set(np.unique(pr.read("moved.tif").data)) == {0, 50, 200}
    assert "JPEG" in pamreg("apply out.tif.pamreg mask.tif -o lossy.ome.tif --compression jpeg", status=1)

    pr.write("dots.tif", np.uint8(frames > 200) * 255 * np.uint8(np.indices(frames.shape).sum(0) % 2), axes="TYX")
    assert "--labels, and if not, --no-labels" in pamreg("apply out.tif.pamreg dots.tif -o soft.tif", status=1)
    pamreg("apply out.tif.pamreg dots.tif -o soft.tif --no-labels")
    assert len(np.unique(pr.read("soft.tif").data)) > 2


@pytest.mark.parametrize(("same_scan", "said"), [("yes", False), ("no", True)])
def test_apply_says_which_geometry_it_took(pamreg, frames, same_scan, said):
    pamreg("lines scan.tif -o out.tif")
    text = pamreg(f"apply out.tif.pamreg scan.tif -o again.tif --same-scan {same_scan} --device cpu")
    assert ("typical" in text) == said
    same(pr.read("again.tif").data, pr.load_fit("out.tif.pamreg").apply(frames, same_scan=not said))


def test_nothing_fitted_writes_nothing(pamreg):
    pr.write("blank.tif", np.zeros((4, 64, 64), np.uint8), axes="TYX")
    assert "nothing was written" in pamreg("lines blank.tif -o out.tif", status=1)
    assert not list(Path().glob("out*"))


def test_a_folder_that_was_written_can_be_aligned_again(pamreg, sections):
    save_folder("series", ["s1", "s2", "s3"], sections)
    pamreg("sections series -o first --features sift")
    assert "Placed 3 of 3" in pamreg("sections first -o second.tif --features sift --model affine")
