"""Placing the samples of (frame, channel, line, sample) frames, and making their two directions look alike."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from napari_pamreg.core.lines.apply.cleaning import evened
from napari_pamreg.core.lines.apply.render import Renderer
from napari_pamreg.core.lines.fitting.appearance import in_turn
from napari_pamreg.core.lines.network.eveners import eveners
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.padding import featureless
from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.scanlines import levels
from napari_pamreg.core.lines.values.brightness import respond


def matched(
    renderer: Renderer,
    frames: Tensor,
    response: np.ndarray,
    evening: np.ndarray,
    denoises: bool,
    weights: Network | None,
) -> Tensor:
    turn, turn_back = in_turn(renderer.backward)
    frames, renderer = turn(frames), replace(renderer, sources=turn(renderer.sources))
    placed, (black, span) = along(frames, renderer.sources, renderer.order), levels(frames)
    plain = (placed - black).div_(span)
    lines = respond(plain.clone(), frames.new_tensor(response))
    for network, planes in eveners(evening != 0, response[..., -1], denoises, weights, frames.device):
        lines = evened(renderer.with_ends_filled(lines), evening * planes, network)
    change = lines.sub_(plain).mul_(span)
    return turn_back(renderer.with_ends_filled(placed.addcmul_(change, featureless(plain).eq_(0))))
