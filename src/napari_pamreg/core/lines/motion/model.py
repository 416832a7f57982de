"""How a frame has moved: a turn and a shift, and optionally a smooth field."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

TILE = 16  # pixels between the nodes of the elastic field


class Motion(NamedTuple):
    """Where each point of the template lies in each frame, in pixels along (line, sample)."""

    rigid: Tensor  # (frame, 3): the shift, then the turn about the centre in radians
    field: Tensor  # (frame, 2, node, node), added to that. It has one node unless the motion is elastic.

    def positions(self, shape: tuple[int, int], size: int = 1) -> Tensor:
        """Return (frame, 2, line, sample) positions. With `size`, both they and their grid are in bins."""
        line, sample = bin_centres(shape, size, self.rigid.device)
        shift, angle = self.rigid[:, :2, None, None], self.rigid[:, 2:, None, None]
        cos, sin = angle.cos() / size, angle.sin() / size
        origin = (shift + shift.new_tensor(shape)[:, None, None] / 2) / size - 0.5
        moved = (torch.cat([cos, sin], 1) * line + origin) + torch.cat([-sin, cos], 1) * sample
        if self.field[0].numel() > 2:
            moved += functional.interpolate(self.field / size, moved.shape[-2:], mode="bicubic")
        return moved


def nodes(shape: tuple[int, int], elastic: bool) -> tuple[int, int]:
    return (max(2, shape[0] // TILE), max(2, shape[1] // TILE)) if elastic else (1, 1)


def bin_centres(shape: tuple[int, int], size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the bins' middles, in pixels from the frame's centre."""
    line, sample = ((torch.arange(n // size, device=device) + 0.5) * size - n / 2 for n in shape)
    return line[:, None], sample
