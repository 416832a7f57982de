"""The scores of ROIs in the frame that is being looked at, as `score_lines` gives them."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from napari_pamreg.core.lines.scores import WHOLE, FrameScorer
from napari_pamreg.core.lines.vci import vci_map
from napari_pamreg.core.roi import region
from napari_pamreg.io.tables import Roi
from napari_pamreg.viewer.lines import Frame

Scores = dict[str, float]
"""By name, such as `vci_before` and `vci_after`."""


class Readout:
    """A frame prepared for scoring. While one ROI is dragged, the scores of the others are remembered."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        planes, valid = {"before": frame.before, "after": frame.after}, frame.fit.valid if frame.fit else None
        self._scorers = {
            when: FrameScorer(plane, frame.rows, valid) for when, plane in planes.items() if plane is not None
        }
        self._scores = lru_cache(1024)(self._score)
        self.local = lru_cache(2)(self._local)

    def plane(self, after: bool) -> np.ndarray:
        return self.frame.after if after and self.frame.after is not None else self.frame.before

    def table(self, rois: Iterable[Roi]) -> list[tuple[str, Scores]]:
        """Return a row for the whole frame, then one for each ROI."""
        outlines = [(roi.name, tuple(map(tuple, roi.polygon()))) for roi in rois]
        return [(name, self._scores(outline)) for name, outline in [(WHOLE, None), *outlines]]

    def _score(self, outline: tuple[tuple[float, float], ...] | None) -> Scores:
        where = region(outline, self.frame.before.shape)
        return {"pixels": float(where.mask.sum())} | {
            f"{name}_{when}": score
            for when, scorer in self._scorers.items()
            for name, score in scorer.over(where).items()
        }

    def _local(self, after: bool, window: int) -> np.ndarray:
        return vci_map(self.plane(after), window, lines="rows" if self.frame.rows else "columns", relative=True)
