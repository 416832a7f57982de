"""Finding, unaided, whether the lines are rows or columns and whether the backward ones are stored mirrored."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.geometry import measure
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.scanlines import binned
from napari_pamreg.core.lines.search import strength
from napari_pamreg.core.lines.texture import bin_sizes, merged, texture_of


def orient(recording: Recording, lines: str, mirrored: str, device: torch.device) -> tuple[Recording, bool]:
    """Return the recording with its lines' direction set, and whether backward lines are mirrored."""
    recording = replace(recording, rows=lines == "rows")
    if "auto" not in (lines, mirrored):
        return recording, mirrored == "yes"
    # A few frames settle most recordings. Starved ones need many.
    for pixels in (2**20, 2**24):
        frames = _sample(recording, pixels, device)
        comb = comb_direction(frames) if lines == "auto" else "along"
        if comb == "across" or (comb is None and _lags(frames.mT.contiguous()) > _lags(frames)):
            recording, frames = replace(recording, rows=not recording.rows), frames.mT.contiguous()
        texture = texture_of(frames, bin_sizes(recording.length)[0])
        flipped = texture._replace(backward=texture.backward.flip(-1))
        straight, reverse = strength(texture), strength(flipped)
        if max(straight, reverse) > 4 or len(frames) == recording.count:
            break
    return recording, mirrored == "yes" or (mirrored == "auto" and bool(reverse > 1.1 * straight + 0.5))


def comb_direction(frames: Tensor) -> str | None:
    """Return whether the combs in (frame, a, b) frames come from lines `along` b or `across` it. None if neither.

    Whatever differs between the directions alternates from line to line, and so peaks at the highest frequency.
    """
    excess = {}
    for name, view in [("along", frames), ("across", frames.mT)]:
        lines = binned(view, 4).mT[..., : view.shape[-2] // 2 * 2]
        lines = (lines - lines.mean(-1, keepdim=True)) * torch.hann_window(
            lines.shape[-1], device=frames.device
        )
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


def _sample(recording: Recording, pixels: int, device: torch.device) -> Tensor:
    """Return merged frames from all over the recording, in pairs so that even and odd frames keep their turn."""
    pairs = -(-recording.count // 2)
    wanted = min(pairs, max(1, recording.batch_size(pixels) // 2))
    starts = (2 * int(k) for k in (np.arange(wanted) + 0.5) * pairs / wanted)
    return torch.cat([merged(to_tensor(recording.pictures(slice(k, k + 2)), device)) for k in starts])
