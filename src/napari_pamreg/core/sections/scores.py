"""How alike neighbouring sections are, before and after alignment: the paper's MI, GBM and PCB, NCC and SSIM."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import torch

from napari_pamreg.core import metrics
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.prepare.reduce import reduced, stretched
from napari_pamreg.core.sections.series import Sections, as_series
from napari_pamreg.core.sections.transforms import lattice, move, resizing

SCORED_SIDE = 1024  # larger sections are scored on a reduced copy
BINS = 64  # of each image's grey levels, for mutual information
LEAST_GRADIENT = 1e-4  # of images in 0..1; a smaller one is rounding error, and has no direction


def mutual_information(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """Eq. 20, in nats, of images in 0..1."""
    first, second = ((image[mask] * BINS).astype(int).clip(0, BINS - 1) for image in (a, b))
    joint = np.bincount(first * BINS + second, minlength=BINS**2).reshape(BINS, BINS) / mask.sum()
    apart, seen = np.outer(joint.sum(1), joint.sum(0)), joint > 0
    return float((joint[seen] * np.log(joint[seen] / apart[seen])).sum())


def gradient_agreement(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """GBM (Eq. 21): the mean cosine between the gradients, where both images have one."""
    first, second = (cv2.Sobel(image, -1, 1, 0) + 1j * cv2.Sobel(image, -1, 0, 1) for image in (a, b))
    products = (first * second.conj())[mask & (np.abs(first) > LEAST_GRADIENT) & (np.abs(second) > LEAST_GRADIENT)]
    return float(np.mean(products.real / np.abs(products))) if products.size else np.nan


def spectral_distance(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """PCB (Eq. 22): 0 for identical images, so lower is better."""
    # Outside the mask each image is at its own mean, so that the mask's edge adds little to both spectra.
    first, second = (np.fft.fft2(np.where(mask, image, image[mask].mean())) for image in (a, b))
    total = (np.abs(first) + np.abs(second)).sum()
    return float(np.abs(first - second).sum() / total) if total else np.nan


def _on_arrays(metric: Callable[..., torch.Tensor]) -> Callable[..., float]:
    return lambda *arrays: float(metric(*map(torch.from_numpy, arrays)))


SCORES: dict[str, Callable[..., float]] = {
    "mi": mutual_information,
    "gbm": gradient_agreement,
    "pcb": spectral_distance,
    "ncc": _on_arrays(metrics.ncc),
    "ssim": _on_arrays(metrics.ssim),
}


def score_sections(
    sections: Sections,
    fit: SectionFit | None = None,
    *,
    axes: str | None = None,
    pairs: Sequence[int] | None = None,
    progress: Progress | None = None,
) -> list[dict[str, Any]]:
    """Score each pair of neighbouring sections where the two overlap.

    Parameters
    ----------
    sections, axes, progress
        As for `fit_sections`. These are the sections as they were before alignment.
    fit
        Their fit. Without it they are scored only as they lie.
    pairs
        The first section of each pair to score. By default all.

    Returns
    -------
    list of dict
        One row a pair: the indices `fixed` and `moving`, then `mi_before`, `mi_after` and the same for
        gbm, pcb, ncc and ssim. Without a fit there are no `_after` columns. Higher is better, but for pcb.
        A score that is not defined, as after a section failed, is NaN.
    """
    series, stage = as_series(sections, axes), Stage(progress, "Scoring sections")
    zoom = min(1, SCORED_SIDE / np.sqrt(series.shapes.prod(1).max()))
    warps, failed, channel = (fit.warps(series.shapes), fit.failed, fit.settings.channel) if fit else ([], [], None)

    @lru_cache(2)
    def picture(index: int) -> np.ndarray:
        return stretched(reduced(series[index], np.full(2, zoom), channel, stage.check_cancelled)) / np.float32(255)

    rows = []
    for index in stage.through(range(len(series) - 1) if pairs is None else pairs):
        fixed, moving = picture(index), picture(index + 1)
        grids = {"before": lattice(fixed.shape)}
        if fit:
            # The warps are smooth, so every eighth pixel is mapped and the rest are interpolated.
            coarse = lattice(tuple(np.array(fixed.shape) // 8 + 3), 8) - 8
            points = warps[index].to_reference(move(resizing(1 / zoom), coarse.reshape(-1, 2)))
            points = move(resizing(zoom), warps[index + 1].to_section(points)).reshape(coarse.shape)
            grid = cv2.resize(points, None, fx=8, fy=8)[8 : 8 + fixed.shape[0], 8 : 8 + fixed.shape[1]]
            grids["after"] = grid + (np.inf if index in failed or index + 1 in failed else 0)
        scores = {when: _scores(fixed, moving, grid) for when, grid in grids.items()}
        columns = {f"{name}_{when}": scores[when][name] for name in SCORES for when in scores}
        rows.append({"fixed": index, "moving": index + 1, **columns})
    return rows


def _scores(fixed: np.ndarray, moving: np.ndarray, grid: np.ndarray) -> dict[str, float]:
    """Score the fixed image against the moving one, sampled at a (y, x) for each fixed pixel."""
    y, x = np.ascontiguousarray(np.moveaxis(grid, -1, 0), np.float32)
    mask = (y > -0.5) & (y < moving.shape[0] - 0.5) & (x > -0.5) & (x < moving.shape[1] - 0.5)
    if not mask.any():
        return dict.fromkeys(SCORES, np.nan)
    moved = cv2.remap(moving, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).clip(0, 1)
    return {name: score(fixed, moved, mask) for name, score in SCORES.items()}
