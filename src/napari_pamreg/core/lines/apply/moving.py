"""Bringing frames that moved back to the template."""

import torch
from torch import Tensor

from napari_pamreg.core.lines.apply.render import Renderer
from napari_pamreg.core.lines.motion.reading import anywhere
from napari_pamreg.core.lines.resample import along


def moved(renderer: Renderer, frames: Tensor, placed: Tensor) -> Tensor:
    """Read the raw samples once, through lag and motion together, and add what else was done to `placed`."""
    if renderer.positions is None:
        return placed
    line, sample = renderer.positions.split(1, 1)
    shift = renderer.sources - torch.arange(frames.shape[-1], device=frames.device)
    change = placed - along(frames, renderer.sources, renderer.order)
    return anywhere(frames, line, sample, shift) + anywhere(change, line, sample)
