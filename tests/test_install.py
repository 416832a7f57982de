"""Both jobs run from an installed copy, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(source, tmp_path):
    if source == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
    elif not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    site = tmp_path / "site"
    pip("install", next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}", "--target", site)
    assert (site / "napari_pamreg" / "napari.yaml").read_text("utf-8").startswith("name: napari-pamreg")

    code = "import napari_pamreg.cli as cli; print(cli.__file__); cli.main()"
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    assert str(site) in subprocess.check_output([sys.executable, "-c", code, "demo", "-o", "pictures"], **options)
    for job in ("lines", "sections"):
        before, after = (cv2.imread(str(tmp_path / "pictures" / f"{job}-{side}.jpg")) for side in ("before", "after"))
        colour = [np.abs(np.diff(picture.astype(float))).mean() for picture in (before, after)]
        assert colour[1] < 0.6 * colour[0]
