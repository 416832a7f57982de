"""Measuring what must be done to each frame's and channel's values, once the places of its samples are known."""

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster, alternating
from napari_pamreg.core.lines.network.eveners import eveners
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.scanlines import normalised, patched
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.lines.values.brightness import fit_response
from napari_pamreg.core.lines.values.groups import Groups
from napari_pamreg.core.lines.values.noise import fit_evening, recorded_noise
from napari_pamreg.core.lines.values.photons import are_counts

PROBES, PROBE_PIXELS = 4, 2**20  # the most frames, and pixels beyond one frame's, that decide on photon counts


def counted_channels(recording: Recording, settings: LineSettings) -> np.ndarray:
    """Return which channels hold photon counts. That is decided once, so that all frames are treated alike."""
    if settings.counts != "auto" or settings.method == "paper":
        return np.full(recording.channels, settings.counts == "yes" and settings.method != "paper")
    probes = spread_sample(
        range(0, recording.count, 2), min(PROBES, recording.batch_size(PROBE_PIXELS))
    )  # all start one way
    pictures = np.concatenate([recording.pictures(slice(k, k + 1)) for k in probes])
    return np.array([are_counts(channel) for channel in pictures.swapaxes(0, 1)])


class InTurn(NamedTuple):
    """Some normalised (frame, channel, line, sample) frames, whose even lines ran forward."""

    indices: list[int]
    lines: Tensor
    sources: Tensor

    def only(self, indices: Container[int]) -> "InTurn":
        kept = [place for place, index in enumerate(self.indices) if index in indices]
        return InTurn([self.indices[place] for place in kept], picked(self.lines, kept), picked(self.sources, kept))


def sets_in_turn(frames: Frames, pixels: Tensor, raster: Raster) -> Iterator[InTurn]:
    """Yield each set of the stored frames whose lines ran the same ways."""
    places = frames.places(raster, pixels.device, pixels.shape[1])
    pixels = patched(places.arranged(pixels))[0]
    for chosen in alike(places.backward):
        turn, _ = in_turn(places.backward[chosen[0]])
        yield InTurn(chosen, normalised(turn(picked(pixels, chosen))), turn(picked(places.sources, chosen)))


def measure_look(
    frames: InTurn, wanted: np.ndarray, raster: Raster, settings: LineSettings, weights: Network | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the response and the evening of the wanted (frame, channel) planes, and zeros for the others."""
    _, lines, sources = frames
    groups = Groups.of(lines, sources)
    fitted = fit_response(groups)
    if raster.keeps_forward:
        fitted[..., -1].relu_()
    response, evening = fitted.cpu().numpy() * wanted[..., None], np.zeros(wanted.shape, np.float32)
    if settings.method == "sasnet":
        noise = recorded_noise(groups)
        differs = response.any(-1) | (wanted & (noise.ratio.cpu().numpy() != 1))
        for network, planes in eveners(differs, response[..., -1], settings.denoise, weights, lines.device):
            evening[planes] = fit_evening(lines, sources, fitted, noise, network).cpu().numpy()[planes]
    return response, evening.clip(0 if raster.keeps_forward else -1)


def alike(rows: np.ndarray) -> Iterator[list[int]]:
    """Yield the indices of each set of equal rows."""
    groups: dict[bytes, list[int]] = {}
    for index, row in enumerate(rows):
        groups.setdefault(row.tobytes(), []).append(index)
    yield from groups.values()


def picked(values: Tensor, chosen: list[int], axis: int = 0) -> Tensor:
    """Return some frames or channels. An axis that is wanted whole, or that all of them share, is not copied."""
    return values if values.shape[axis] in (1, len(chosen)) else values[(slice(None),) * axis + (chosen,)]


def in_turn(backward: np.ndarray) -> list[Callable[[Tensor], Tensor]]:
    """Return what makes a frame's even lines forward and its odd lines backward, and what undoes that."""
    there, back = alternating(backward)
    if len(there) == len(back):
        return [lambda lines: lines] * 2
    return [lambda lines: lines[..., there, :], lambda lines: lines[..., back, :]]
