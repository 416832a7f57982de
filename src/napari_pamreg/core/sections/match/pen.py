"""Whether the thin lines beside the tissue are pen and coverslip, or are tissue too, as a retina is."""

import itertools
from collections.abc import Iterable, Mapping

import cv2
import numpy as np

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.progress import Stage
from napari_pamreg.core.sections.match.search import Search
from napari_pamreg.core.sections.match.working import WorkingImage, setup_for
from napari_pamreg.core.sections.prepare.marks import lines_on, painted_out
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import swap_xy
from napari_pamreg.core.threads import side_by_side

PROBES = 3  # pairs
CARRIED = 0.75  # of the lines; rings that are drawn by hand around each section overlap by up to about 0.6


def pen_marks(
    images: Mapping[int, np.ndarray], among: Iterable[int], settings: SectionSettings, stage: Stage
) -> dict[int, np.ndarray]:
    """Flag the marks on some of a series' working images. Lines that go where their section goes are none."""
    found = side_by_side(lambda index: (index, lines_on(images[index])), among)
    lines = {}
    for index, own in found:
        stage.check_cancelled()
        if own.any():
            lines[index] = own
    pairs = [pair for pair in itertools.pairwise(images) if all(index in lines for index in pair)]
    probes = (([images[k] for k in pair], [lines[k] for k in pair]) for pair in spread_sample(pairs, PROBES))
    return {} if pairs and all(_go_along(*probe, settings, stage) for probe in probes) else lines


def _go_along(images: list[np.ndarray], lines: list[np.ndarray], settings: SectionSettings, stage: Stage) -> bool:
    def search_on(pair: list[np.ndarray]) -> Search:
        setup = setup_for(pair, settings, stage)
        return Search(WorkingImage(pair[0], None, setup), WorkingImage(pair[1], None, setup), settings)

    if (pose := search_on(list(map(painted_out, images, lines))).firm_pose()) is not None:
        return _overlap(lines[0], lines[1], pose) > CARRIED
    # The rest has no pose of its own. Then the lines must show detail, which ink does not.
    return search_on(images).run() is not None


def _overlap(fixed: np.ndarray, moving: np.ndarray, matrix: np.ndarray) -> float:
    landed = cv2.warpAffine(moving.view(np.uint8), swap_xy(matrix)[:2], fixed.shape[::-1]) > 0
    return float((fixed & landed).sum() / min(fixed.sum(), moving.sum()))
