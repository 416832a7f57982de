"""The examples in the README and the manual run as written. Those of one page share a folder and a namespace."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

import napari_pamreg as pr
from napari_pamreg.cli.app import run
from napari_pamreg.core.lines.scanner import sample_recording
from napari_pamreg.core.sections.phantoms import sample_sections

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(python|sh|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]
SHORT_TRAINING = {"lines": ["--steps", "2"], "sections": ["--samples", "2", "--epochs", "1"]}


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(tmp_path)
    frames, sample = sample_recording(4, 128), sample_sections(3, 160, thickness=0.2)
    for name in ("scan.tif", "scan.ome.tif", "timelapse.tif", "other-channel.tif", "recordings/a.tif"):
        pr.write(name, frames, axes="TYX")
    for index, (section, labels) in enumerate(zip(sample.sections, sample.labels, strict=True)):
        for folder, image in [("slides", section), ("brains/a", section), ("masks", labels)]:
            pr.write(f"{folder}/s{index}.tif", image)
        pr.write(f"full-resolution/s{index}.tif", section.repeat(2, 0).repeat(2, 1))
    pr.write("field.tif", sample.sections[0, 50:110, 40:100].repeat(2, 0).repeat(2, 1))
    volume = (frames[0, ..., None] * np.sin(np.arange(32))).astype(np.int16)
    savemat("scan.mat", {"rf": volume})
    Path("scan.dat").write_bytes(bytes(512) + volume.astype(">i2").tobytes())
    Path("rois.csv").write_text("name,shape_type,vertex,y,x\nvein,rectangle,0,10,20\nvein,rectangle,1,80,110\n")
    Path("cells.csv").write_text("y,x,area\n80,60,12\n")
    Path("pairs.csv").write_text("section,y,x,onto,onto_y,onto_x\n0,80,60,2,82,61\n")
    pr.write_geojson("lesion.geojson", {"type": "Polygon", "coordinates": [[[40, 40], [99, 40], [70, 99], [40, 40]]]})
    pr.fit_lines(frames).save("fit.pamreg")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, users_files):
    namespace = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif "--scheduler" not in code:  # tests/batch runs a cluster of its own
            for line in re.findall(r"^pamreg (.*)", code.replace("\\\n", " "), re.MULTILINE):
                words = shlex.split(line, comments=True)
                if words[0] == "train":
                    words += SHORT_TRAINING["sections" if "sections" in words else "lines"]
                assert run(words) == 0, line
