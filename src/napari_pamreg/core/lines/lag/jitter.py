"""Every line's own offset.

All the lines of a frame are solved for together, from their kinks. A wave of many lines cannot be told from the
scene's own curves, so it is left in.
"""

import numpy as np
from scipy import ndimage
from torch import Tensor

from napari_pamreg.core.lines.batches import batchwise, on_host
from napari_pamreg.core.lines.lag.jumps import centred, senses, steady_offsets
from napari_pamreg.core.lines.lag.kinks import KINK_VARIANCE, Edges, Pulls
from napari_pamreg.core.lines.lag.measure import Geometry
from napari_pamreg.core.lines.lag.model import curve_by_place
from napari_pamreg.core.lines.lag.strays import stray_offsets
from napari_pamreg.core.lines.lag.texture import bin_sizes
from napari_pamreg.core.lines.scanlines import binned

WITHIN_ONE_SD = 0.68  # the share of normal values that lie within a standard deviation
# The values below were set on real vessel scenes with known jitter.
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
    jitters = ((usual_square(kinks)[:, 0] > WORTH_SOLVING**2) | strays.any(1)) & is_upright
    _refine(own, lines, curve, steady, finest, jitters)
    return np.asarray(steady + own, np.float32)


def _refine(
    own: np.ndarray, lines: Tensor, curve: Tensor, steady: np.ndarray, finest: np.ndarray, is_open: np.ndarray
) -> None:
    """Refine each line's own offset in the frames that are open, starting from the kinks at the backward lines."""
    sense = senses(lines.shape[1])
    variance = np.broadcast_to(usual_square(own[:, 1::2]) / KINK_VARIANCE, own.shape)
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
            pulls = _pulls(lines, curve, steady + own, frames, size)
            own[frames] += (pulls.solved(own[frames], allowed[frames]) - own[frames]).clip(-size, size)
        is_settled = usual_square(own - before)[:, 0] < (SETTLED * sizes) ** 2
        is_open = is_open & ~(is_settled & (sizes == finest))
        sizes = np.where(is_settled, np.maximum(finest, sizes // 2), sizes)
        variance = np.where(sense > 0, usual_square(own[:, 1::2]), usual_square(own[:, 0::2]))


def _pulls(lines: Tensor, curve: Tensor, offsets: np.ndarray, frames: np.ndarray, size: int) -> Pulls:
    """Return the pulls in some frames, once their lines are moved by the offsets."""
    count, is_all = lines.shape[1], len(frames) == len(lines)

    def sums(batch: slice) -> list[Tensor]:
        part = batch if is_all else frames[batch]  # a slice is not copied
        edges = Edges.of(binned(centred(lines[part], curve[part], senses(count), offsets[part]), size))
        return [term(gap).sum(-1) for gap in (1, 2) for term in (edges.pull, edges.hold)]

    return Pulls.of(on_host(batchwise(sums, lines, len(frames))), size)


def usual_square(offsets: np.ndarray) -> np.ndarray:
    """Return each frame's mean squared offset as (frame, 1), without the lines that have slipped by themselves."""
    squares = np.square(offsets)
    limit = STRAY**2 * np.sort(squares)[:, [int(WITHIN_ONE_SD * squares.shape[1])]]
    return np.asarray(np.minimum(squares, limit).mean(1, keepdims=True) + LEAST_JITTER**2)
