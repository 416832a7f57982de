"""Scores and before-and-after pictures of a result, from a few of its frames or sections."""

import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.arrays import Array, spread_sample
from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.scores import as_scanned, backward_lines, score_lines
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.prepare.reduce import reduced, stretched
from napari_pamreg.core.sections.scores import score_sections
from napari_pamreg.core.sections.series import as_series
from napari_pamreg.core.sections.transforms import lattice, move, resizing
from napari_pamreg.core.stack import Stack
from napari_pamreg.jobs.pictures import by_direction, magenta_green, stretched_alike

SCORED = 8  # frames, or pairs of sections
SIDE = 384  # pixels of a picture
SIDES = ("before", "after")


class Review(NamedTuple):
    quality: np.ndarray  # of each frame or section, from 0 to 1
    scores: dict[str, float]  # means of the rows that the score command gives
    pictured: str = ""  # the worst frame or pair that was fitted
    pictures: tuple[np.ndarray, ...] = ()  # magenta and green overlays of it, before and after

    def save_pictures(self, paths: dict[str, Path]) -> None:
        for side, picture in zip(SIDES, self.pictures, strict=False):
            with atomic(paths[side]) as scratch:
                scratch.write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())


def review(stack: Stack, fit: Fit, result: Array, progress: Progress | None = None) -> Review:
    if isinstance(fit, LineFit):
        return _review_lines(stack, fit, result, progress)
    assert isinstance(fit, SectionFit)
    return _review_sections(stack, fit, progress)


def _review_lines(stack: Stack, fit: LineFit, result: Array, progress: Progress | None) -> Review:
    quality, rows = fit.confidence.ravel(), fit.lines == "rows"
    frames = spread_sample(range(len(quality)), SCORED)
    scores = _means(score_lines(stack, fit, axes=fit.axes, frames=frames, progress=progress))
    worst = min(_fitted(fit, len(quality)) or [0], key=quality.__getitem__)
    before = Recording(stack.data, fit.axes, rows=True, pulse=fit.a_lines.pulse if fit.a_lines else None)
    after = Recording(result, fit.axes.replace("A", ""), rows=True)  # the result of volumes is their amplitude
    raw, mended = (each.pictures(slice(worst, worst + 1))[0].mean(0, np.float32) for each in (before, after))
    planes, backward = stretched_alike(as_scanned(raw, fit.frame(worst)), mended), backward_lines(fit.frame(worst))
    pictures = tuple(_middle(by_direction(plane, rows, backward)) for plane in planes)
    return Review(quality, scores, f"frame {worst}", pictures)


def _review_sections(stack: Stack, fit: SectionFit, progress: Progress | None) -> Review:
    quality = fit.quality
    scores = _means(score_sections(stack, fit, pairs=spread_sample(range(len(fit) - 1), SCORED), progress=progress))
    if not (pairs := list(itertools.pairwise(_fitted(fit, len(fit))))):
        return Review(quality, scores)
    first, second = min(pairs, key=lambda pair: quality[list(pair)].sum())
    return Review(quality, scores, f"sections {first} and {second}", _overlaid(stack, fit, first, second))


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
    fixed, moving = (stretched(reduced(series[at], zoom, fit.settings.channel)) for at in (first, second))
    grid, background = lattice(fixed.shape), float(np.median(moving[[0, -1]]))
    points = fit.unmap_points(second, fit.map_points(first, move(resizing(1 / zoom), grid.reshape(-1, 2))))
    pictures = []
    for places in (grid, move(resizing(zoom), points).reshape(grid.shape)):
        y, x = np.ascontiguousarray(np.moveaxis(places, -1, 0), np.float32)
        pictures.append(magenta_green(fixed, cv2.remap(moving, x, y, cv2.INTER_LINEAR, borderValue=(background,))))
    return tuple(pictures)
