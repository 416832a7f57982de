"""Finding, unaided, whether the lines are rows or columns and whether the backward ones are stored mirrored."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.lag.measure import averaged, measure
from napari_pamreg.core.lines.lag.search import strength
from napari_pamreg.core.lines.lag.texture import bin_sizes, merged, texture_of
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.scanlines import binned

CONVINCING = 5  # standard deviations of agreement a segment


def orient(recording: Recording, lines: str, mirrored: str, device: torch.device) -> tuple[Recording, bool]:
    """Return the recording with its lines' direction set, and whether backward lines are mirrored."""
    recording = replace(recording, rows=lines == "rows")
    if "auto" not in (lines, mirrored):
        return recording, mirrored == "yes"
    best = (-1.0, False, False)
    for frames in _samples(recording, device):
        comb = comb_direction(frames) if lines == "auto" else "along"
        turned = comb == "across" or (comb is None and _lags(frames.mT.contiguous()) > _lags(frames))
        frames = frames.mT.contiguous() if turned else frames
        texture = texture_of(frames, bin_sizes(frames.shape[-1])[0])
        straight, reverse = (
            float(strength(t)) for t in (texture, texture._replace(backward=texture.backward.flip(-1)))
        )
        best = max(best, (max(straight, reverse), turned, reverse > 1.1 * straight + 0.5))
        if best[0] > CONVINCING:
            break
    _, turned, reversed_ = best
    return replace(recording, rows=recording.rows != turned), reversed_ if mirrored == "auto" else mirrored == "yes"


def comb_direction(frames: Tensor) -> str | None:
    """Return whether the combs in (frame, a, b) frames come from lines `along` b or `across` it. None if neither.

    Whatever differs between the directions alternates from line to line, and so peaks at the highest frequency.
    """
    excess = {}
    for name, view in [("along", frames), ("across", frames.mT)]:
        lines = binned(view, 4).mT[..., : view.shape[-2] // 2 * 2]
        lines = (lines - lines.mean(-1, keepdim=True)) * torch.hann_window(lines.shape[-1], device=frames.device)
        power = torch.view_as_real(torch.fft.rfft(lines)).square().sum(-1).mean((0, 1)) / lines.shape[-1]
        band = max(2, len(power) // 20)
        peak, side = power[-band:].mean(), power[-4 * band : -2 * band + 1].mean()
        chance = 8 / (band * lines.shape[0] * lines.shape[1]) ** 0.5
        excess[name] = float(peak - side * (1 + chance))
    best = max(excess, key=excess.__getitem__)
    return best if excess[best] > 0 else None


def _lags(frames: Tensor) -> bool:
    found = measure(frames)
    return bool((found.sound & found.displaced).any())


def _samples(recording: Recording, device: torch.device) -> Iterator[Tensor]:
    """A few frames settle most recordings. Starved ones need many, or their means."""
    yield (frames := _sample(recording, 2**19, device))
    if len(frames) < recording.count:
        yield (frames := _sample(recording, 2**24, device))
    while len(frames) >= 4:
        yield (frames := averaged(frames)[0])


def _sample(recording: Recording, pixels: int, device: torch.device) -> Tensor:
    """Return merged frames from all over the recording, in pairs so that even and odd frames keep their turn."""
    pairs = -(-recording.count // 2)
    wanted = min(pairs, max(1, recording.batch_size(pixels) // 2))
    starts = (2 * int(k) for k in (np.arange(wanted) + 0.5) * pairs / wanted)
    return torch.cat([merged(to_tensor(recording.pictures(slice(k, k + 2)), device)) for k in starts])
