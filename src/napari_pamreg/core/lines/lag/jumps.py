"""Sudden changes of the lag within a frame: on which line each happens, and which direction slipped."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_pamreg.core.lines.lag.model import grid_of
from napari_pamreg.core.lines.lag.texture import contrast, correlation
from napari_pamreg.core.lines.resample import linearly
from napari_pamreg.core.lines.scanlines import binned

SHORTEST = 5  # backward lines in a median that ignores one or two stray lines, and keeps a jump
SPAN = 15  # lines of one direction, whose median takes out the jitter and keeps drift and jumps
SMALLEST, SMALLEST_IN_JITTER = 1.0, 3.0  # a jump is this many px, and this many times the usual step between lines
NEAR = 5  # lines on either side of a rough place, among which a jump is sought
SLIPS = (0, -0.5, 0.5)  # what both directions share of a jump: if each took half, only the even or the odd lines
EVEN_SPLIT_BONUS = 0.03  # correlation, since a change of delay moves both directions


def find_jumps(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the frame, the first backward line and the size of each jump in (frame, backward line) offsets."""
    level = ndimage.median_filter(offsets, (1, SHORTEST), mode="mirror")
    steps = np.abs(np.diff(level, prepend=level[:, :1]))
    across = steps + np.roll(steps, -1, 1)  # the line on a jump may lie anywhere between the two levels
    least = SMALLEST + SMALLEST_IN_JITTER * np.median(np.abs(np.diff(offsets)), 1, keepdims=True)
    steps += np.linspace(0, 1e-4, steps.shape[1], dtype=steps.dtype)  # breaks ties
    is_peak = steps == ndimage.maximum_filter(steps, (1, SHORTEST))
    frames, lines = np.nonzero(is_peak & (np.maximum(across, np.roll(across, 1, 1)) > least))
    padded = np.pad(level, ((0, 0), (2, 2)), "edge")
    return frames, lines, padded[frames, lines + 3] - padded[frames, lines]


def steady_offsets(lines: Tensor, curve: Tensor, offsets: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Share the drift and the jumps of (frame, backward line) offsets among all lines, and return them with the rest.

    `curve` is the (frame, sample) lag by place. The rest is how far each backward line strays from its neighbours.
    """
    frames, firsts, sizes = find_jumps(offsets)
    count, sense = lines.shape[1], senses(lines.shape[1])
    rough = np.zeros_like(offsets)
    np.add.at(rough, (frames, firsts), sizes)
    without_jumps = offsets - rough.cumsum(1)
    drift = ndimage.median_filter(without_jumps, (1, SPAN), mode="mirror")
    rest, level = without_jumps - drift, drift[:, np.minimum(np.arange(count) // 2, drift.shape[1] - 1)]
    if not len(frames):
        return sense * level / 2, rest

    near = (2 * firsts[:, None] + np.arange(-NEAR, NEAR + 1)).clip(0, count - 1)
    before = (drift + rough.cumsum(1) - rough)[frames, firsts]
    places, slips = _placed_jumps(lines[frames[:, None], near], curve[frames], sense[near], before, sizes, size)
    lag_steps, shared_steps = np.zeros((2, *level.shape), np.float32)
    starts = frames, near[np.arange(len(near)), places]
    np.add.at(lag_steps, starts, sizes)
    np.add.at(shared_steps, starts, slips * sizes)
    rest[frames[:, None], (near // 2).clip(max=rest.shape[1] - 1)] = 0  # those were measured against both levels
    shared = shared_steps.cumsum(1)
    return sense * (level + lag_steps.cumsum(1)) / 2 + shared - np.median(shared, 1, keepdims=True), rest


def without_jitter(offsets: np.ndarray) -> np.ndarray:
    """Keep the drift and the jumps of (frame, line) offsets, in each direction."""
    steady = np.empty_like(offsets)
    for direction in (np.s_[:, 0::2], np.s_[:, 1::2]):
        steady[direction] = ndimage.median_filter(offsets[direction], (1, SPAN), mode="mirror")
    return steady


def senses(count: int) -> np.ndarray:
    """Return -1 for the even lines, which move against the lag, and 1 for the odd lines."""
    return np.where(np.arange(count) % 2, 1, -1).astype(np.float32)


def centred(lines: Tensor, curve: Tensor, sense: np.ndarray, offsets: np.ndarray) -> Tensor:
    """Move (frame, line, sample) lines by half their frame's curve, in their sense, and by their offsets."""
    samples = grid_of(lines.shape[-1], 1, lines.device).centres
    if not offsets.any() and np.array_equal(sense, senses(lines.shape[1] // 2 * 2)):  # every pair is read alike
        places = torch.stack([samples + curve / 2, samples - curve / 2], 1)
        return linearly(lines.unflatten(1, (-1, 2)), places[:, None]).flatten(1, 2)
    places = samples - lines.new_tensor(offsets)[..., None]
    return linearly(lines, places.addcmul_(curve[:, None], lines.new_tensor(sense)[..., None], value=-0.5))


def _placed_jumps(
    lines: Tensor, curve: Tensor, sense: np.ndarray, before: np.ndarray, jumps: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Try each of the (jump, line, sample) lines as the first after its jump, with each of the SLIPS."""

    def texture(offsets: np.ndarray) -> Tensor:
        return contrast(binned(centred(lines, curve, sense, offsets), size))

    earlier = texture(sense * before[:, None] / 2)
    gains = []
    for slip in SLIPS:
        later = texture(sense * (before + jumps)[:, None] / 2 + slip * jumps[:, None])
        old, seam, new = (
            correlation(a[:, :-1], b[:, 1:], -1) for a, b in [(earlier, earlier), (earlier, later), (later, later)]
        )
        gains.append((old - new).cumsum(1) - old + seam + new.sum(1, keepdim=True) + EVEN_SPLIT_BONUS * (slip == 0))
    slips, seams = np.divmod(torch.cat(gains, 1).argmax(1).cpu().numpy(), lines.shape[1] - 1)
    return seams + 1, np.take(SLIPS, slips)
