"""Scores and before-and-after pictures of a result, from a few of its frames or sections."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.scores import FrameScorer
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.roi import region
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.prepare.reduce import reduced, stretched
from napari_pamreg.core.sections.scores import SCORES
from napari_pamreg.core.sections.series import as_series
from napari_pamreg.core.sections.transforms import lattice, move, resizing
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import atomic
from napari_pamreg.jobs.job import axes_of

SAMPLES = 8
SIDE = 384  # pixels of a picture
SIDES = ("before", "after")


class Overlay(NamedTuple):
    """Two 8-bit images that should agree, and how well they do."""

    magenta: np.ndarray
    green: np.ndarray
    scores: dict[str, float]


def review(stack: Stack, fit: Any, out: Array, pictures: dict[str, Path], progress: Progress) -> dict[str, Any]:
    """Write the pictures of the worst frame or pair that was fitted, and return the fields of a `Row`."""
    is_lines = isinstance(fit, LineFit)
    quality = np.ravel(fit.confidence if is_lines else fit.quality)
    sound = np.setdiff1d(np.arange(len(quality)), fit.failed).tolist()
    fields = {"count": len(quality), "flagged": len(fit.failed), "quality": float(quality.min())}
    candidates = [(index,) for index in sound or [0]] if is_lines else list(itertools.pairwise(sound))
    if not candidates:
        return fields
    worst = min(candidates, key=lambda indices: quality[list(indices)].sum())
    spread = [candidates[at] for at in np.linspace(0, len(candidates) - 1, SAMPLES).astype(int)]
    overlays = {
        indices: list(_frame_overlays(stack, fit, out, *indices) if is_lines else _pair_overlays(stack, fit, *indices))
        for indices in tracked({worst, *spread}, progress, "Scoring")
    }
    for side, overlay in zip(SIDES, overlays[worst], strict=True):
        with atomic(pictures[side]) as scratch:
            _, content = cv2.imencode(".jpg", np.dstack([overlay.magenta, overlay.green, overlay.magenta]))
            scratch.write_bytes(content.tobytes())
    pictured = f"frame {worst[0]}" if is_lines else "sections {} and {}".format(*worst)
    return fields | {
        "pictured": pictured,
        "scores": _means([overlays[indices] for indices in sorted(set(spread))]),
    }


def _means(samples: list[list[Overlay]]) -> dict[str, float]:
    means = {}
    for name, (at, side) in itertools.product(samples[0][0].scores, enumerate(SIDES)):
        if values := [value for overlays in samples if math.isfinite(value := overlays[at].scores[name])]:
            means[f"{name}_{side}"] = sum(values) / len(values)
    return means


def _frame_overlays(stack: Stack, fit: LineFit, out: Array, index: int) -> Iterator[Overlay]:
    """Yield one frame, or a volume's projection, of the input and then of the output."""
    rows, valid = fit.lines == "rows", fit.frame(index).valid
    for data in (stack.data, out):
        lines = Recording(data, fit.axes, rows).pictures(slice(index, index + 1))[0].mean(0, np.float32)
        scores = FrameScorer(lines if rows else lines.T, rows, valid).over(region(None, valid.shape))
        shown = stretched(lines)[: len(lines) // 2 * 2]
        passes = (np.repeat(shown[first::2], 2, axis=0) for first in (0, 1))
        magenta, green = (_middle(each if rows else each.T) for each in passes)
        yield Overlay(magenta, green, scores)


def _middle(image: np.ndarray) -> np.ndarray:
    """Crop, since reducing would hide a lag of a few pixels."""
    top, left = (max(0, (size - SIDE) // 2) for size in image.shape)
    return image[top : top + SIDE, left : left + SIDE]


def _pair_overlays(stack: Stack, fit: SectionFit, first: int, second: int) -> Iterator[Overlay]:
    """Yield two sections in the first one's pixels, as they lay and then aligned."""
    series = as_series(stack.data, axes_of(stack))
    zoom = np.full(2, min(1, SIDE / max(series[first].shape)))
    fixed, moving = (stretched(reduced(series[at], zoom, fit.settings.channel)) for at in (first, second))
    grid = lattice(fixed.shape)
    points = fit.unmap_points(second, fit.map_points(first, move(resizing(1 / zoom), grid.reshape(-1, 2))))
    for sampled in (grid, move(resizing(zoom), points).reshape(grid.shape)):
        y, x = np.ascontiguousarray(np.moveaxis(sampled, -1, 0), np.float32)
        moved = cv2.remap(moving, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        overlap = ((sampled > -0.5) & (sampled < np.array(moving.shape) - 0.5)).all(-1)
        pair = fixed / np.float32(255), moved / np.float32(255), overlap
        moved[~overlap] = np.median(moving[[0, -1]])
        yield Overlay(
            fixed,
            moved,
            {name: score(*pair) if overlap.any() else math.nan for name, score in SCORES.items()},
        )
