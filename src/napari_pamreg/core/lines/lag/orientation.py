"""Guessing whether the lines are rows or columns, and whether the backward ones are stored mirrored."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.batches import joined, shaped_like
from napari_pamreg.core.lines.lag.measure import FEWEST_TO_GROUP, averaged, measure
from napari_pamreg.core.lines.lag.search import strength
from napari_pamreg.core.lines.lag.texture import bin_sizes, merged, texture_of
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.scanlines import binned

FEW, MANY = 2**19, 2**24  # pixels that are looked at first, and if those say too little
# In standard deviations of agreement a segment:
CONVINCING = 5
MIRRORED_RATIO, MIRRORED_MARGIN = 1.1, 0.5  # by which mirrored lines must beat the lines as they are

COMB_BINS, COMB_BAND = 4, 20  # samples that are averaged along a line, and the highest 1/20 of the frequencies across
COMB_CHANCE = 8  # standard deviations by which that band must exceed the one beside it


class Guess(NamedTuple):
    rows: bool
    mirrored: bool
    has_signs: bool  # whether the user, a comb or a lag speaks for this direction


def orient(recording: Recording, lines: str, mirrored: str, device: torch.device) -> tuple[Recording, bool]:
    """Return the recording with its lines' likeliest direction set, and whether backward lines seem mirrored."""
    guess = _likeliest(recording, lines, mirrored, device)
    return replace(recording, rows=guess.rows), guess.mirrored


def guesses(recording: Recording, lines: str, mirrored: str, device: torch.device) -> Iterator[Guess]:
    """Yield the ways to read the recording that are worth measuring, the likeliest first."""

    def either_way(guess: Guess) -> list[Guess]:
        return [guess, guess._replace(mirrored=False)] if guess.mirrored and mirrored == "auto" else [guess]

    yield from either_way(first := _likeliest(recording, lines, mirrored, device))
    if lines == "auto":
        other = _likeliest(recording, "columns" if first.rows else "rows", mirrored, device)
        yield from either_way(other._replace(has_signs=False))


def comb_direction(frames: Tensor) -> str | None:
    """Return whether the combs in (frame, a, b) frames come from lines `along` b or `across` it. None if neither.

    Whatever differs between the directions alternates from line to line, and so peaks at the highest frequency.
    """
    excess = {}
    for name, view in [("along", frames), ("across", frames.mT)]:
        lines = binned(view, COMB_BINS).mT[..., : view.shape[-2] // 2 * 2]
        lines = (lines - lines.mean(-1, keepdim=True)) * torch.hann_window(lines.shape[-1], device=frames.device)
        power = torch.view_as_real(torch.fft.rfft(lines)).square().sum(-1).mean((0, 1)) / lines.shape[-1]
        band = max(2, len(power) // COMB_BAND)
        peak, side = power[-band:].mean(), power[-4 * band : -2 * band + 1].mean()
        chance = COMB_CHANCE / (band * lines.shape[0] * lines.shape[1]) ** 0.5
        excess[name] = float(peak - side * (1 + chance))
    best = max(excess, key=excess.__getitem__)
    return best if excess[best] > 0 else None


def _likeliest(recording: Recording, lines: str, mirrored: str, device: torch.device) -> Guess:
    recording = replace(recording, rows=lines == "rows")
    if "auto" not in (lines, mirrored):
        return Guess(recording.rows, mirrored == "yes", True)
    found = []
    for frames in _samples(recording, device):
        direction = (comb_direction(frames) or _lag_direction(frames)) if lines == "auto" else "along"
        frames = frames.mT.contiguous() if direction == "across" else frames
        texture = texture_of(frames, bin_sizes(frames.shape[-1])[0])
        straight, reverse = (
            float(strength(t)) for t in (texture, texture._replace(backward=texture.backward.flip(-1)))
        )
        seems_mirrored = reverse > MIRRORED_RATIO * straight + MIRRORED_MARGIN
        is_mirrored = seems_mirrored if mirrored == "auto" else mirrored == "yes"
        guess = Guess(recording.rows != (direction == "across"), is_mirrored, direction is not None)
        found.append((guess.has_signs, max(straight, reverse), guess))
        if max(straight, reverse) > CONVINCING:
            break
    return max(found)[-1]


def _lag_direction(frames: Tensor) -> str | None:
    along, across = (float(measure(view).advantage.sum()) for view in (frames, frames.mT.contiguous()))
    return None if along == across else "along" if along > across else "across"


def _samples(recording: Recording, device: torch.device) -> Iterator[Tensor]:
    """A few frames settle most recordings. Starved ones need many, or their means."""
    yield (frames := _sample(recording, FEW, device))
    if len(frames) < recording.count:
        yield (frames := _sample(recording, MANY, device))
    while len(frames) >= FEWEST_TO_GROUP:
        yield (frames := averaged(frames)[0])


def _sample(recording: Recording, pixels: int, device: torch.device) -> Tensor:
    """Return merged frames from all over the recording, in pairs so that even and odd frames keep their turn."""
    pairs = -(-recording.count // 2)
    wanted = min(pairs, max(1, recording.batch_size(pixels) // 2))
    starts = (2 * int(k) for k in (np.arange(wanted) + 0.5) * pairs / wanted)
    pictures = np.concatenate([recording.pictures(slice(k, k + 2)) for k in starts])
    return joined(lambda batch: merged(to_tensor(pictures[batch], device)), shaped_like(pictures, device))
