"""A cut through a series, before and after alignment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.sections.canvas import Canvas
from napari_pamreg.core.sections.series import Section
from napari_pamreg.jobs.pictures import stretched_alike

WIDEST = 2048  # pixels of a side view


class Slice(NamedTuple):
    """One section as it lay and on the canvas, each at any resolution, and its shape at the full one."""

    before: Section
    after: Section
    shape: tuple[int, int]


def side_views(
    sections: Sequence[Slice], canvas: Canvas, across: str, share: float, progress: Progress | None
) -> list[np.ndarray]:
    """Return the cut before and after, as RGBA pictures with a row for each section. What a section lacks is clear.

    It runs along the axis `across`, at `share` of the way along the other.
    """
    kept, cut = (1, 0) if across == "X" else (0, 1)
    places = np.zeros((min(WIDEST, canvas.shape[kept]), 2))
    places[:, kept] = np.linspace(0, canvas.shape[kept] - 1, len(places))
    places[:, cut] = round(share * (canvas.shape[cut] - 1))
    rows = [
        (_line(each.before, each.shape, places + canvas.origin), _line(each.after, canvas.shape, places))
        for each in tracked(sections, progress, "Cutting")
    ]
    before, after = np.swapaxes(rows, 0, 1)
    greys = stretched_alike(after, before)[::-1]
    return [
        np.dstack([grey, grey, grey, np.isfinite(view) * np.uint8(255)])
        for view, grey in zip((before, after), greys, strict=True)
    ]


def _line(section: Section, shape: tuple[int, int], places: np.ndarray) -> np.ndarray:
    """Return the mean of the channels at places along a row or a column of the section at its full shape."""
    pixels = np.floor((places + 0.5) * section.shape / shape).astype(int)
    inside, values = ((pixels >= 0) & (pixels < section.shape)).all(1), np.full(len(places), np.nan, np.float32)
    if inside.any():
        low, high = pixels[inside].min(0), pixels[inside].max(0) + 1
        window = section.cropped(low, high).read(slice(None), slice(None)).mean(-1)
        values[inside] = window[tuple((pixels[inside] - low).T)]
    return values
