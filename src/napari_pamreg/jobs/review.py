"""Scores and before-and-after pictures of a result, from a few of its frames or sections."""

import itertools
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.arrays import Array, spread_sample
from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.scores import WHOLE, scored
from napari_pamreg.core.lines.views import Views, backward_lines
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.roi import region
from napari_pamreg.core.sections.canvas import Canvas
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.links import groups_of
from napari_pamreg.core.sections.prepare.reduce import reduced_planes
from napari_pamreg.core.sections.scores import score_sections
from napari_pamreg.core.sections.series import as_series
from napari_pamreg.core.sections.transforms import lattice, move, resizing
from napari_pamreg.core.stack import Stack
from napari_pamreg.jobs.pictures import by_direction, magenta_green, stretched_alike
from napari_pamreg.jobs.shading import Shading, shaded
from napari_pamreg.jobs.side_views import Slice, side_views

SCORED = 8  # frames, or pairs of sections
SIDE = 384  # pixels of a picture
PLOTTED = 300  # points of the plot; each of a longer recording is the worst of several frames
CUT = 200  # sections in a side view
SIDES = ("before", "after")


class Review(NamedTuple):
    quality: np.ndarray  # of each frame or section, from 0 to 1
    flagged: list[int]
    scores: dict[str, float]  # means of the rows that the score command gives
    pictured: str = ""  # the frame or the pair that most needs a look
    pictures: Mapping[str, np.ndarray] = {}  # its overlays by side, and for sections the side views

    def save_pictures(self, paths: Mapping[str, Path]) -> None:
        for name in paths.keys() & self.pictures.keys():
            with atomic(paths[name]) as scratch:
                scratch.write_bytes(cv2.imencode(".jpg", self.pictures[name])[1].tobytes())

    def save(self, place: Callable[[str], Path]) -> None:
        """Keep the pictures and the plot's points for a report. `place` gives the path for an ending."""
        self.save_pictures({name: place(f"{name}.jpg") for name in self.pictures})
        runs = np.array_split(np.arange(len(self.quality)), min(PLOTTED, len(self.quality)))
        flagged = set(self.flagged)
        points = [(int(run[0]), float(self.quality[run].min()), not flagged.isdisjoint(run.tolist())) for run in runs]
        with atomic(place("quality")) as scratch:
            scratch.write_text(json.dumps(points), "utf-8")


def review(stack: Stack, fit: Fit, result: Array, progress: Progress | None = None) -> Review:
    """Of volumes of A-lines, the stack and the result are their amplitude."""
    if isinstance(fit, LineFit):
        return _review_lines(stack, fit, result, progress)
    assert isinstance(fit, SectionFit)
    return _review_sections(stack, fit, result, progress)


def _review_lines(stack: Stack, fit: LineFit, result: Array, progress: Progress | None) -> Review:
    quality, recording = fit.confidence.ravel(), Recording(stack.data, fit.axes.replace("A", ""), fit.lines == "rows")
    views, frames = Views(recording, fit, result), spread_sample(range(len(quality)), SCORED)
    scores = _means([row for row, _ in scored(views, {WHOLE: region(None, recording.plane)}, frames, progress)])
    worst = min(_fitted(fit, len(quality)) or [0], key=quality.__getitem__)
    planes = stretched_alike(*(channels.mean(0, np.float32) for channels in views[worst].stages().values()))
    pictures = (_middle(by_direction(plane, recording.rows, backward_lines(fit.frame(worst)))) for plane in planes)
    return Review(quality, fit.flagged, scores, f"frame {worst}", dict(zip(SIDES, pictures, strict=True)))


def _review_sections(stack: Stack, fit: SectionFit, result: Array, progress: Progress | None) -> Review:
    scores = _means(score_sections(stack, fit, pairs=spread_sample(range(len(fit) - 1), SCORED), progress=progress))
    if len(fit) < 2:
        return Review(fit.quality, fit.flagged, scores)
    first, second, title = _worst_pair(fit)
    pictures = (*_overlaid(stack, fit, first, second), *_cut(stack, fit, result))
    names = (*SIDES, *(f"side-{side}" for side in SIDES))
    return Review(fit.quality, fit.flagged, scores, title, dict(zip(names, pictures, strict=True)))


def _worst_pair(fit: SectionFit) -> tuple[int, int, str]:
    """Return the two sections at a break or else the worst one with a placed neighbour, and what they are."""
    quality, failed, doubtful = fit.quality, set(fit.failed), set(fit.doubtful)
    parts = groups_of([link for link in fit.measurements.links if link.is_firm], len(fit))
    in_parts = [k for k in np.flatnonzero(np.bincount(parts)[parts] > 1).tolist() if k not in failed]
    for first, second in itertools.pairwise(in_parts):
        if parts[first] != parts[second]:
            return first, second, f"the break between sections {first} and {second}"
    worst = min(range(len(fit)), key=lambda k: (k not in failed, k not in doubtful, quality[k]))
    other = min(
        (k for k in range(len(fit)) if k != worst), key=lambda k: (k in failed, abs(k - worst), abs(k - fit.reference))
    )
    return other, worst, f"the worst section, {worst}, on section {other}"


def _cut(stack: Stack, fit: SectionFit, result: Array) -> list[np.ndarray]:
    """Return the side views through the middle, as large as the other pictures."""
    before = as_series(stack)
    after = as_series(result, before.axes)
    origin = fit.origin(stack, canvas="union" if result.shape == fit.output_shape(stack) else "reference")
    sections = [Slice(before[at], after[at], before[at].shape) for at in spread_sample(range(len(fit)), CUT)]
    views = side_views(sections, Canvas(origin, after[0].shape), "X", 0.5, None)
    narrow = (cv2.resize(view[..., 0], (SIDE, len(view)), interpolation=cv2.INTER_AREA) for view in views)
    return [cv2.resize(view, (SIDE, SIDE // 2), interpolation=cv2.INTER_NEAREST_EXACT) for view in narrow]


def _fitted(fit: Fit, count: int) -> list[int]:
    return sorted(set(range(count)) - set(fit.failed))


def _means(rows: list[dict[str, Any]]) -> dict[str, float]:
    names = [name for name in (rows[0] if rows else ()) if name.endswith(SIDES) and not name.startswith("mean")]
    columns = {name: [row[name] for row in rows if math.isfinite(row[name])] for name in names}
    return {name: sum(values) / len(values) for name, values in columns.items() if values}


def _middle(plane: np.ndarray) -> np.ndarray:
    """Crop, since reducing would hide a lag of a few pixels."""
    top, left = (max(0, (size - SIDE) // 2) for size in plane.shape[:2])
    return plane[top : top + SIDE, left : left + SIDE]


def _overlaid(stack: Stack, fit: SectionFit, first: int, second: int) -> tuple[np.ndarray, ...]:
    """Return two sections in the first one's pixels, as they lay and then aligned."""
    series = as_series(stack)
    zoom = np.full(2, min(1, SIDE / max(series[first].shape)))
    planes = (reduced_planes(series[at], zoom, fit.settings.channel) for at in (first, second))
    fixed, moving = (shaded(each, [*map(Shading.of, each)]) for each in planes)
    grid = lattice(fixed.shape)
    points = fit.unmap_points(second, fit.map_points(first, move(resizing(1 / zoom), grid.reshape(-1, 2))))
    pictures = []
    for places in (grid, move(resizing(zoom), points).reshape(grid.shape)):
        y, x = np.ascontiguousarray(np.moveaxis(places, -1, 0), np.float32)
        pictures.append(magenta_green(fixed, cv2.remap(moving, x, y, cv2.INTER_LINEAR)))
    return tuple(pictures)
