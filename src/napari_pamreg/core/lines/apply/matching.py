"""Placing the samples of (frame, channel, line, sample) frames, and making their two directions look alike."""

import numpy as np
from torch import Tensor

from napari_pamreg.core.lines.apply.cleaning import evened
from napari_pamreg.core.lines.apply.render import Renderer, filled
from napari_pamreg.core.lines.fitting.appearance import in_turn
from napari_pamreg.core.lines.network.sasnet import ResidualSasNet
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.resample import along, seen_at
from napari_pamreg.core.lines.scanlines import featureless, levels
from napari_pamreg.core.lines.values.brightness import respond


def matched(
    renderer: Renderer, frames: Tensor, response: Tensor, evening: np.ndarray, network: Network | None
) -> Tensor:
    turn, turn_back = in_turn(renderer.backward)
    frames, sources = turn(frames), turn(renderer.sources)
    placed, seen, (black, span) = along(frames, sources, renderer.order), seen_at(sources), levels(frames)
    plain = (placed - black).div_(span)
    lines = respond(plain.clone(), response)
    if isinstance(network, ResidualSasNet) and evening.any():
        lines = evened(filled(lines, seen), seen, evening, network)
    change = lines.sub_(plain).masked_fill_(featureless(plain), 0)
    return turn_back(filled(placed.addcmul_(change, span), seen))
