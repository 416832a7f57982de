"""How alike neighbouring sections are, before and after alignment: the paper's MI, GBM and PCB, NCC and SSIM."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np
from scipy import fft

from napari_pamreg.core import metrics
from napari_pamreg.core.agreement import among, mean_of, similarity
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.prepare.reduce import reduced, stretched
from napari_pamreg.core.sections.series import Sections, as_series
from napari_pamreg.core.sections.transforms import lattice, move, resizing
from napari_pamreg.core.sections.warps import Warp
from napari_pamreg.core.threads import side_by_side

SCORED_SIDE = 1024  # larger sections are scored on a reduced copy
STEP = 8  # pixels between those that are mapped exactly
BINS = 64  # of each image's grey levels, for mutual information
LEAST_GRADIENT = 1e-4  # of images in 0..1; a smaller one is rounding error, and has no direction


def mutual_information(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """Eq. 20, in nats, of images in 0..1."""
    first, second = ((image[mask] * BINS).astype(np.int16).clip(0, BINS - 1) for image in (a, b))
    joint = np.bincount(first * BINS + second, minlength=BINS**2).reshape(BINS, BINS) / len(first)
    apart, seen = np.outer(joint.sum(1), joint.sum(0)), joint > 0
    return float((joint[seen] * np.log(joint[seen] / apart[seen])).sum())


def gradient_agreement(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """GBM (Eq. 21): the mean cosine between the gradients, where both images have one."""
    (ay, ax), (by, bx) = ((cv2.Sobel(image, -1, 0, 1), cv2.Sobel(image, -1, 1, 0)) for image in (a, b))
    first, second = cv2.magnitude(ay, ax), cv2.magnitude(by, bx)
    sloping = mask & (np.minimum(first, second) > LEAST_GRADIENT)
    return mean_of((ay * by + ax * bx)[sloping] / (first * second)[sloping])


def spectral_distance(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """PCB (Eq. 22): 0 for identical images, so lower is better."""
    # Outside the mask each image is at its own mean, so that the mask's edge adds little to both spectra.
    first, second = (fft.rfft2(np.where(mask, image, image[mask].mean())) for image in (a, b))
    twice = slice(1, (a.shape[1] + 1) // 2)  # the columns whose mirror images a real transform leaves out

    def total(half: np.ndarray) -> float:
        columns = np.abs(half).sum(0, dtype=float)
        return float(columns.sum() + columns[twice].sum())

    both = total(first) + total(second)
    return total(first - second) / both if both else np.nan


SCORES: dict[str, Callable[..., float]] = {
    "mi": mutual_information,
    "gbm": gradient_agreement,
    "pcb": spectral_distance,
    "ncc": partial(among, metrics.ncc),
    "ssim": lambda a, b, mask: mean_of(similarity(a, b)[mask]),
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

    def row(pair: tuple[int, np.ndarray, np.ndarray]) -> dict[str, Any]:
        index, fixed, moving = pair
        scores = {"before": _scores(fixed, *_as_it_lies(moving, fixed.shape))}
        if index in failed or index + 1 in failed:
            scores["after"] = dict.fromkeys(SCORES, np.nan)
        elif fit:
            scores["after"] = _scores(fixed, *_aligned(moving, fixed.shape, warps[index], warps[index + 1], zoom))
        columns = {f"{name}_{when}": scores[when][name] for name in SCORES for when in scores}
        return {"fixed": index, "moving": index + 1, **columns}

    firsts = range(len(series) - 1) if pairs is None else pairs
    with closing(side_by_side(row, ((index, picture(index), picture(index + 1)) for index in firsts))) as rows:
        return [next(rows) for _ in stage.through(firsts)]


def _as_it_lies(moving: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the picture cut or continued to the shape, and where it has pixels of its own."""
    kept = moving[: shape[0], : shape[1]]
    added = [(0, lacking) for lacking in np.subtract(shape, kept.shape)]
    return np.pad(kept, added, "edge"), np.pad(np.ones(kept.shape, bool), added)


def _aligned(
    moving: np.ndarray, shape: tuple[int, ...], fixed_warp: Warp, moving_warp: Warp, zoom: float
) -> tuple[np.ndarray, np.ndarray]:
    """The same, on the fixed picture. The warps are smooth, so few pixels are mapped and the rest interpolated."""
    coarse = lattice(tuple(np.array(shape) // STEP + 3), STEP) - STEP
    points = fixed_warp.to_reference(move(resizing(1 / zoom), coarse.reshape(-1, 2)))
    points = move(resizing(zoom), moving_warp.to_section(points)).reshape(coarse.shape)
    y, x = (
        cv2.resize(along, None, fx=STEP, fy=STEP)[STEP : STEP + shape[0], STEP : STEP + shape[1]]
        for along in np.ascontiguousarray(np.moveaxis(points, -1, 0), np.float32)
    )
    mask = (y > -0.5) & (y < moving.shape[0] - 0.5) & (x > -0.5) & (x < moving.shape[1] - 0.5)
    return cv2.remap(moving, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).clip(0, 1), mask


def _scores(fixed: np.ndarray, moved: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    return {name: score(fixed, moved, mask) if mask.any() else np.nan for name, score in SCORES.items()}
