"""Every line's own offset.

A line that lies off its place puts a kink into the structures that cross it. All the lines of a frame are solved for
together, from their kinks. A wave of many lines cannot be told from the scene's own curves, so it is left in.
"""

import numpy as np
import torch
from scipy import linalg, ndimage
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.batches import joined
from napari_pamreg.core.lines.lag.jumps import centred, senses, steady_offsets
from napari_pamreg.core.lines.lag.measure import Geometry
from napari_pamreg.core.lines.lag.model import curve_by_place
from napari_pamreg.core.lines.lag.refine import FLATTENING
from napari_pamreg.core.lines.lag.strays import stray_offsets
from napari_pamreg.core.lines.lag.texture import bin_sizes
from napari_pamreg.core.lines.scanlines import binned

KINK_VARIANCE = 1.5  # of a line against the mean of its neighbours, if each has a variance of 1
WITHIN_ONE_SD = 0.68  # the share of normal values that lie within a standard deviation
# The values below were set on real vessel scenes with known jitter.
CELL, CELL_LINES = 4, 5  # bins and lines over which the scene's own kinks are judged
KINK_FLOOR = 0.1  # of the mean squared kink, so that no cell outweighs the rest
INDEPENDENT = 0.25  # the share of the bins that count as independent
UNSEEN = 0.15  # px of jitter that the first estimate misses, in slow waves; or as much again, if it is smaller
LEAST_JITTER = 0.02  # px
WORTH_SOLVING = 0.06  # px: smaller kinks are left to the backward lines, which saves a third of the time
STRAY = 3  # standard deviations of the jitter, beyond which a line has slipped by itself
ROUGH_BINS, FEWEST_BINS = 3, 32  # large jitter is first measured in bins of this many times its size, if lines allow
MOST_STEPS, SETTLED = 10, 0.2  # Newton steps, until their root mean square is this share of a bin


def line_offsets(lines: Tensor, found: Geometry) -> np.ndarray:
    """Return the (frame, line) pixels that merged lines must move, besides half the curve each way."""
    (knots, measured), length = found.applied, lines.shape[-1]
    offsets, is_upright, finest = (values.cpu().numpy() for values in (measured, found.slant == 0, found.size))
    suspects = (found.strays & (found.advantage > 0)[:, None, None]).cpu().numpy()
    if not (offsets.any() or suspects.any()):
        return np.zeros(lines.shape[:2], np.float32)
    curve = curve_by_place(knots, 0.5, length)
    steady, kinks = steady_offsets(lines, curve, offsets, bin_sizes(length)[0])
    own = np.zeros_like(steady)
    own[:, 1::2] = kinks
    strays = stray_offsets(lines, curve, steady, suspects)
    own = np.where(ndimage.maximum_filter1d(strays != 0, 3), strays, own)  # a stray misled its neighbours
    jitters = ((_usual_square(kinks)[:, 0] > WORTH_SOLVING**2) | strays.any(1)) & is_upright
    _refine(own, lines, curve, steady, finest, jitters)
    return np.asarray(steady + own, np.float32)


def _refine(
    own: np.ndarray, lines: Tensor, curve: Tensor, steady: np.ndarray, finest: np.ndarray, is_open: np.ndarray
) -> None:
    """Refine each line's own offset in the frames that are open, starting from the kinks at the backward lines."""
    sense = senses(lines.shape[1])
    variance = np.broadcast_to(_usual_square(own[:, 1::2]) / KINK_VARIANCE, own.shape)
    sizes = np.maximum(
        finest, (ROUGH_BINS * variance[:, 0] ** 0.5).astype(int).clip(max=lines.shape[-1] // FEWEST_BINS)
    )
    for _ in range(MOST_STEPS):
        if not is_open.any():
            break
        variance = variance + np.minimum(variance, UNSEEN**2)
        allowed = variance + (own**2 - STRAY**2 * variance.max(1, keepdims=True)).clip(0)
        before = own.copy()
        for size in np.unique(sizes[is_open]).tolist():
            frames = np.flatnonzero(is_open & (sizes == size))
            pulls = _pulls_of(lines, curve, steady + own, frames, size)
            own[frames] += (_solved(pulls, own[frames], allowed[frames]) - own[frames]).clip(-size, size)
        is_settled = _usual_square(own - before)[:, 0] < (SETTLED * sizes) ** 2
        is_open = is_open & ~(is_settled & (sizes == finest))
        sizes = np.where(is_settled, np.maximum(finest, sizes // 2), sizes)
        variance = np.where(sense > 0, _usual_square(own[:, 1::2]), _usual_square(own[:, 0::2]))


def _pulls_of(lines: Tensor, curve: Tensor, offsets: np.ndarray, frames: np.ndarray, size: int) -> list[np.ndarray]:
    """Return the `_pulls` of some frames, once their lines are moved by the offsets."""
    count, is_all = lines.shape[1], len(frames) == len(lines)

    def pulls(batch: slice) -> Tensor:
        part = batch if is_all else frames[batch]  # a slice is not copied
        return torch.cat(_pulls(centred(lines[part], curve[part], senses(count), offsets[part]), size), 1)

    found = joined(pulls, lines, len(frames)).cpu().numpy().astype(float)
    return np.split(found, np.cumsum([count - 1, count - 1, count - 2]), 1)


def _pulls(lines: Tensor, size: int) -> list[Tensor]:
    """Return how hard the kinks pull on lines one apart, and how stiffly; then the same for lines two apart.

    These are the slope and the curvature of the kinks' log likelihood, by the pixels between two lines.
    """
    edges = binned(lines, size).diff()
    edges, slopes = edges[..., 1:-1], (edges[..., 2:] - edges[..., :-2]).div_(2 * size)
    kinks = binned(edges.diff(2, 1).square_(), CELL)
    padded = functional.pad(kinks, (0, 0, CELL_LINES // 2, CELL_LINES // 2), "replicate")
    kinks = padded.unfold(1, kinks.shape[1], 1).mT.mean(1)
    # Where the scene runs straight, a kink says most.
    weight = INDEPENDENT * CELL / (kinks + KINK_FLOOR * kinks.mean((1, 2), keepdim=True) + 1e-12)
    weights = {1: 2 * (functional.pad(weight, (0, 0, 1, 0)) + functional.pad(weight, (0, 0, 0, 1))), 2: -weight}
    results = []
    for gap, pair_weight in weights.items():
        pull = (edges[:, gap:] * slopes[:, :-gap]).addcmul_(edges[:, :-gap], slopes[:, gap:], value=-1)
        stiffness = slopes[:, gap:] * slopes[:, :-gap]  # two lines' noise is independent, so it adds nothing
        results += [
            (binned(terms, CELL) * pair_weight).sum(-1) * factor
            for terms, factor in [(pull, 0.5), (stiffness, FLATTENING)]
        ]
    return results


def _solved(pulls: list[np.ndarray], own: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the likeliest (frame, line) offsets: one Newton step from `own`, for all lines together."""
    pull, stiffness, far_pull, far_stiffness = pulls
    # Lines two apart push each other away. That must not outweigh their neighbours' hold, or there is no minimum.
    far_stiffness = far_stiffness.clip(max=0)
    stiffness = np.maximum(
        stiffness, -2 * (np.pad(far_stiffness, ((0, 0), (1, 0))) + np.pad(far_stiffness, ((0, 0), (0, 1))))
    )
    bands, forces = np.zeros((3, *own.shape)), np.zeros(own.shape)
    bands[0] = 1 / variance
    for gap, force, holds in [(1, pull, stiffness), (2, far_pull, far_stiffness)]:
        force = force + holds * (own[:, gap:] - own[:, :-gap])
        forces[:, gap:] += force
        forces[:, :-gap] -= force
        bands[0, :, gap:] += holds
        bands[0, :, :-gap] += holds
        bands[gap, :, :-gap] = -holds
    return np.reshape(linalg.solveh_banded(bands.reshape(3, -1), forces.ravel(), lower=True), own.shape)


def _usual_square(offsets: np.ndarray) -> np.ndarray:
    """Return each frame's mean squared offset as (frame, 1), without the lines that have slipped by themselves."""
    squares = np.square(offsets)
    limit = STRAY**2 * np.sort(squares)[:, [int(WITHIN_ONE_SD * squares.shape[1])]]
    return np.asarray(np.minimum(squares, limit).mean(1, keepdims=True) + LEAST_JITTER**2)
