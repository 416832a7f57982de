"""Which network evens the noise of which frames. Measuring and applying must agree on it, and a fit does not say."""

from collections.abc import Iterator

import numpy as np
import torch

from napari_pamreg.core.lines.network.menders import Mender
from napari_pamreg.core.lines.network.weights import Network, for_inference, light_network

HEAVY_SHARPENING = 0.2  # which undoes a blur of about 1.2 px, and raises more noise than the light network takes


def eveners(
    wanted: np.ndarray, sharpening: np.ndarray, denoises: bool, weights: Network | None, device: torch.device
) -> Iterator[tuple[Mender, np.ndarray]]:
    """Yield each network that evens some of the wanted (frame, channel) planes, and which.

    The full one keeps a little more detail. It is taken if it runs anyway, to denoise, or holds calibrated `weights`.
    """
    needs_full = (np.abs(sharpening) > HEAVY_SHARPENING) | (denoises or weights is not None)
    if (planes := wanted & ~needs_full).any():
        yield light_network(device), planes
    if (planes := wanted & needs_full).any() and isinstance(network := for_inference(weights, device), Mender):
        yield network, planes
