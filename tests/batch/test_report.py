"""What the report pictures."""

import numpy as np

import napari_pamreg as pr
from napari_pamreg.core.sections.phantoms import sample_sections


def test_a_break_is_pictured_with_side_views_and_the_quality(tmp_path):
    brain = sample_sections(3, 192, contrast="mri", thickness=0.1, degrees=12).sections.clip(0, 1)
    speckle = np.random.default_rng(0).random((50, 50)).repeat(4, 0).repeat(4, 1)
    for index, image in enumerate([*brain, speckle[:192, :192], speckle[5:197, 3:195]]):
        pr.write(tmp_path / f"in/s{index}.tif", np.uint8(255 * image))
    (row,) = pr.run_batch([tmp_path / "in"], tmp_path / "out", pr.SectionSettings(features="sift"))
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "After: the break between sections 2 and 3" in page and "After: side view" in page
    assert page.count("<circle") == row.flagged == 1
