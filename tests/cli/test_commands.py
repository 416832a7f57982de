import csv
import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

import napari_pamreg as pr
from napari_pamreg.core.lines.settings import LineSettings, LineTrainingSettings
from napari_pamreg.core.sections.settings import SectionSettings, SectionTrainingSettings
from napari_pamreg.io.tables import Roi, write_rois

same = np.testing.assert_array_equal


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def series(pamreg, sections):
    Path("series").mkdir()
    for name, section in zip(["s1", "s2", "s10"], sections, strict=True):
        Image.fromarray(section).save(f"series/{name}.png")


def test_lines_equals_the_python_call_and_keeps_the_metadata(pamreg, frames):
    stack = pr.Stack(np.stack([frames, frames // 2], 1), "ZCYX", {"Z": 4, "Y": 2, "X": 3}, ("532", "558"))
    pr.write("two.ome.tif", stack)
    assert "Lines are columns" in pamreg("lines two.ome.tif -o new/out.tif")
    found = pr.read("new/out.tif")
    same(found.data, pr.correct_lines(stack.data, axes="ZCYX"), strict=True)
    assert (found.axes, found.spacing, found.channels) == (stack.axes, stack.spacing, stack.channels)
    pamreg("apply new/out.tif.pamreg two.ome.tif -o again.ome.zarr")
    same(pr.read("again.ome.zarr").data, found.data)


def test_a_raw_volume_is_read_by_a_saved_layout(pamreg, frames):
    volume = (frames[0, ..., None] * 50.0 * np.sin(np.arange(20))).astype(">i2")
    Path("scan.dat").write_bytes(bytes(4) + volume.tobytes())
    pamreg("layout -o rig.json --shape -1,72,20 --dtype int16 --byte-order big --header-bytes 4 --axes YXA")
    pamreg("lines scan.dat --layout rig.json --z-step 6 -o out.tif")
    found = pr.read("out.tif")
    same(found.data, pr.correct_lines(volume.astype(np.int16), axes="YXA"))
    assert (found.axes, found.spacing) == ("YXA", {"A": 6})


def test_sections_then_their_labels_and_scores(pamreg, series, sections):
    assert "Placed 3 of 3" in pamreg("sections series -o out.ome.tif --features sift --matrices m.csv --z-step 20")
    fit, found = pr.load_fit("out.ome.tif.pamreg"), pr.read("out.ome.tif")
    same(found.data, pr.align_sections(sections, features="sift"))
    assert (found.axes, found.spacing, len(rows_of(Path("m.csv").read_text()))) == ("ZYX", {"Z": 20}, 3)
    masks = [(section > 128) * np.uint16(700) for section in sections]
    for index, mask in enumerate(masks):
        pr.write(f"masks/{index}.tif", mask)
    pamreg("apply out.ome.tif.pamreg masks -o masks.npy --labels")
    same(np.load("masks.npy"), fit.apply(masks, labels=True))
    rows = rows_of(pamreg("score series --fit out.ome.tif.pamreg"))
    assert [float(row["ncc_after"]) > 0.95 > float(row["ncc_before"]) for row in rows] == [True, True]


def test_sections_of_different_pixel_sizes_land_on_the_references_grid(pamreg, scene):
    pr.write("series/1.tif", scene, spacing={"Y": 1, "X": 1})
    pr.write("series/2.tif", np.asarray(Image.fromarray(scene).resize((300, 300))), spacing={"Y": 2 / 3, "X": 2 / 3})
    pamreg("sections series -o out.tif --features sift --reference 0 --canvas reference")
    found = pr.read("out.tif")
    assert found.spacing == {"Y": 1, "X": 1}
    assert np.corrcoef(found.data.reshape(2, -1))[0, 1] > 0.98


def test_score_gives_the_python_figures_for_each_roi(pamreg, frames):
    box = np.array([[5, 5], [5, 60], [50, 60], [50, 5]])
    write_rois("rois.csv", [Roi("=1+1", "rectangle", box)])
    pamreg("score scan.tif --rois rois.csv -o scores.csv")
    rows = rows_of(Path("scores.csv").read_text("utf-8-sig"))
    assert [row["roi"] for row in rows] == ["'=1+1"] * 3
    assert [float(row["ncc"]) for row in rows] == [row["ncc"] for row in pr.score_lines(frames, rois={"a": box})]


def test_trained_weights_serve_the_next_command(pamreg):
    assert "Trained for 2 steps" in pamreg("train scan.tif -o w.safetensors --method paper --width 4 --steps 2")
    pamreg("lines scan.tif -o out.tif --method paper --weights w.safetensors")
    assert pr.load_fit("out.tif.pamreg").network is not None


def test_section_training_gets_the_sections_of_every_input(pamreg, series, sections, frames, monkeypatch):
    def train_sections(images, output, *, axes, progress, **options):
        for image, expected in zip(images, [*sections, *frames], strict=True):
            same(image[..., 0], expected)
        assert (axes, options) == ("ZYXC", {"epochs": 1})
        return [0.5, 0.25]

    monkeypatch.setattr("napari_pamreg.core.sections.training.train_sections", train_sections)
    assert "0.5000 to 0.2500" in pamreg("train series scan.tif -o w.safetensors --job sections --epochs 1")


def test_a_batch_with_a_bad_file_finishes_the_rest_and_fails(pamreg):
    Path("cut.tif").write_bytes(Path("scan.tif").read_bytes()[:5000])
    assert "1 of 2 files failed" in pamreg("batch lines cut.tif scan.tif -o out --method geometry", status=1)
    assert "1 unchanged" in pamreg("batch lines scan.tif -o out --method geometry")


@pytest.mark.parametrize("name", ["three.npy", "three.tif", "last.npy", "last.mat"])
def test_three_planes_without_axes_name_the_option(pamreg, frames, name):
    np.save("three.npy", frames)
    np.save("last.npy", np.moveaxis(frames, 0, -1))
    savemat("last.mat", {"scan": np.moveaxis(frames, 0, -1)})
    tifffile.imwrite("three.tif", frames, photometric="rgb", planarconfig="separate")
    assert "--axes" in pamreg(f"lines {name} -o out.npy", status=1)
    pamreg(f"lines {name} -o out.npy --method geometry --axes {'TYX' if 'three' in name else 'YXT'}")
    assert pr.load_fit("out.npy.pamreg").frame_shape == (3,)


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("lines absent.tif -o out.tif", 1, "absent.tif does not exist"),
        ("lines scan.tif -o scan.tif --overwrite", 1, "is an input"),
        ("lines absent.tif -o scan.tif", 1, "scan.tif exists"),
        ("lines scan.tif -o out.png", 1, ".ome.zarr"),
        ("lines scan.tif -o scan.tif/out.tif", 1, "scan.tif"),
        ("lines scan.tif -o out.tif --axes YX", 1, "3 letters"),
        ("lines scan.tif -o out.tif --device tpu", 1, "device"),
        ("lines scan.tif -o out.tif --method best", 2, "geometry"),
        ("lines scan.tif", 2, "--output"),
        ("sections . -o out.tif", 1, "part of the input"),
        ("sections scan.tif -o out.tif --reference 9", 1, "0 to 2"),
        ("apply scan.tif scan.tif -o out.tif", 1, "damaged, or is not"),
        ("score scan.tif -o scan.tif --overwrite", 1, "is an input"),
        ("train scan.tif -o w.safetensors --epochs 2", 1, "no such option"),
        ("batch lines scan.tif -o .", 1, "holds inputs"),
    ],
)
def test_bad_input_gets_one_line_and_costs_no_file(pamreg, line, status, cause):
    before = Path("scan.tif").read_bytes()
    assert cause in pamreg(line, status)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"scan.tif": before}


@pytest.mark.parametrize(
    ("command", "model"),
    [
        ("lines", LineSettings),
        ("batch sections", SectionSettings),
        ("train", LineTrainingSettings),
        ("train", SectionTrainingSettings),
    ],
)
def test_every_setting_is_a_flag(pamreg, command, model):
    text = pamreg(f"{command} --help")
    assert all(f"--{name.replace('_', '-')}" in text for name in model.model_fields)
