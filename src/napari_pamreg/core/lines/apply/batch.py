"""A few frames in memory: what each of their channels needs, and the way there and back to the user's dtype."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.arrays import cast
from napari_pamreg.core.lines.apply.cleaning import denoised, denoising_shares
from napari_pamreg.core.lines.apply.matching import matched
from napari_pamreg.core.lines.apply.moving import Moving
from napari_pamreg.core.lines.apply.render import Renderer
from napari_pamreg.core.lines.fitting.appearance import alike, picked
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Places, Raster
from napari_pamreg.core.lines.network.menders import ResidualSasNet
from napari_pamreg.core.lines.network.weights import Network, for_inference
from napari_pamreg.core.lines.padding import kept_out_of_padding
from napari_pamreg.core.lines.recording import to_tensor
from napari_pamreg.core.lines.resample import CRISP, SINC
from napari_pamreg.core.lines.scanlines import patched
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.lines.values.photons import are_whole, draws_for
from napari_pamreg.core.metrics import PLANE
from napari_pamreg.core.values import stored

Planes = tuple[np.ndarray, ...]  # indexes some frames, and some channels of each


class Method(NamedTuple):
    """How a fit treats the values of one image."""

    settings: LineSettings
    weights: Network | None  # None stands for the shipped ones
    format: int  # of the fit
    labels: bool
    device: torch.device

    @property
    def repaints(self) -> bool:
        """Whether the backward lines get all that the network makes of them, and are rounded plainly."""
        return self.format == 1 or self.settings.method == "paper"

    @property
    def denoises(self) -> bool:
        return self.settings.denoise and not self.labels

    @property
    def network(self) -> Network | None:
        return for_inference(self.weights, self.device) if self.settings.method in ("sasnet", "paper") else None


class Need(IntEnum):
    """What one channel of one frame needs."""

    NOTHING = 0
    PLACES = 1
    PLACES_OF_COUNTS = 2
    PLACES_AND_LOOK = 3


@dataclass(frozen=True)
class Batch:
    raw: np.ndarray  # (frame, channel, line, sample), with the lines in the order of the result
    frames: Frames
    raster: Raster
    places: Places
    method: Method

    def corrected(self) -> np.ndarray:
        """Render together the frames and channels that need the same, so that none depends on its company."""
        raw, needs = self.raw, self._needs()
        if not needs.any():
            return raw
        # Labels travel as their ranks, which float32 holds exactly.
        names = np.unique(raw) if self.method.labels else None
        pixels = to_tensor(raw if names is None else np.searchsorted(names, raw), self.method.device)
        pixels, sources, result = self.places.arranged(pixels), self.places.sources, raw

        for frames in alike(np.c_[self.places.backward, needs, self._moving, self._orders]):
            first = frames[0]
            for channels in alike(needs[first]):
                if not (need := Need(needs[first, channels[0]])):
                    continue
                planes = np.ix_(frames, channels)
                lines, where = (picked(picked(each, frames), channels, 1) for each in (pixels, sources))
                renderer = self._renderer(frames, lines, where)
                if names is not None:
                    values = names[renderer.nearest(lines).long().cpu().numpy()]
                elif need == Need.PLACES_OF_COUNTS:
                    values = cast(renderer.counts(lines, draws_for(raw[planes], lines.device)).cpu().numpy(), raw.dtype)
                else:
                    values = self._interpolated(lines, renderer, need, planes)
                if values.shape == raw.shape:
                    return values
                result = raw.copy() if result is raw else result
                result[planes] = values
        return result

    @property
    def _moving(self) -> np.ndarray:
        return np.asarray(self.frames.rigid.any(1))

    @property
    def _orders(self) -> np.ndarray:
        """Each frame's kernel. A short one would blur channels with their own lags unequally, and spoil their ratio."""
        needs_sinc = self.frames.delays.any(1) | self.method.denoises
        return np.where(needs_sinc, SINC, 3 if self.method.repaints else CRISP)

    def _needs(self) -> np.ndarray:
        frames, method = self.frames, self.method
        lags = frames.changed(self.raster)[:, None]
        moves = np.broadcast_to(lags | self._moving[:, None] | method.denoises, self.raw.shape[:2])
        needs = np.where(moves, Need.PLACES, Need.NOTHING)
        if method.labels:
            return needs
        differs = frames.response.any(2) | (frames.evening != 0)
        if method.repaints:
            return np.where(lags | differs.any(1, keepdims=True), Need.PLACES_AND_LOOK, needs)
        for frame, channel in np.argwhere(frames.counts & moves & (not method.denoises)):
            if are_whole(self.raw[frame, channel]):
                needs[frame, channel] = Need.PLACES_OF_COUNTS
        return np.where(differs, Need.PLACES_AND_LOOK, needs)

    def _renderer(self, frames: list[int], lines: Tensor, sources: Tensor) -> Renderer | Moving:
        method, first = self.method, frames[0]
        if not self._moving[first] and self.raster.times is None and not (method.labels or method.repaints):
            sources = kept_out_of_padding(lines, sources)
        still = Renderer(sources, self.places.backward[first], int(self._orders[first]))
        return Moving(still, self.frames.take(np.array(frames)).motion(lines.device)) if self._moving[first] else still

    def _interpolated(self, lines: Tensor, renderer: Renderer | Moving, need: Need, planes: Planes) -> np.ndarray:
        method, (known, missing) = self.method, patched(lines)
        still = renderer.still if isinstance(renderer, Moving) else renderer
        if need == Need.PLACES:
            result = renderer.placed(known)
        else:
            response = self.frames.response[planes]
            if method.repaints:
                result = still.repainted(known, known.new_tensor(response), method.network)
            else:
                result = matched(still, known, response, self.frames.evening[planes], method.denoises, method.weights)
            if isinstance(renderer, Moving):
                result = renderer.changed(known, result)
        if method.denoises and isinstance(method.network, ResidualSasNet):
            evening = self.frames.evening[planes] * (renderer is still)  # motion mixes the directions
            shares = known.new_tensor(denoising_shares(evening, still.backward))[..., None]
            result = result.lerp(denoised(result, known.amin(PLANE, True), method.network), shares)

        values = self._in_dtype(result, known, across=renderer is not still or method.denoises)
        if missing is not None:  # NaN and infinity go where their samples go
            np.copyto(values, renderer.nearest(lines).cpu().numpy(), "unsafe", renderer.gaps(missing).cpu().numpy())
        if not np.can_cast(values.dtype, np.float32):  # what did not change gets back the digits that float32 lacks
            raw = self.raw[planes]
            np.copyto(values, raw, where=values.astype(np.float32) == raw.astype(np.float32))
        return values

    def _in_dtype(self, result: Tensor, raw: Tensor, across: bool) -> np.ndarray:
        """No value leaves its own frame's range."""
        dtype = self.raw.dtype
        if self.method.repaints:
            return cast(result.cpu().numpy(), dtype)
        return stored(result, dtype, raw.amin(PLANE, True), raw.amax(PLANE, True), across=across)
