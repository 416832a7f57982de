"""How a frame has moved: a turn and a shift, and optionally a smooth field."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.resample import along

TILE = 16  # pixels between the nodes of the elastic field
INVERTING_STEPS = 3  # each leaves the field's slope, a tenth at the most, of the error before it
DENSER = 4  # times as many nodes, between which a field is as good as straight

Shape = tuple[int, int]


class Motion(NamedTuple):
    """Where each point of the template lies in each frame, in pixels along (line, sample)."""

    rigid: Tensor  # (frame, 3): the shift, then the turn about the centre in radians
    field: Tensor  # (frame, 2, node, node), added to that. It has one node unless the motion is elastic.

    @property
    def is_elastic(self) -> bool:
        return self.field.shape[-1] > 1

    def positions(self, shape: Shape, size: int = 1, axes: int = 2) -> Tensor:
        """Return (frame, 2, line, sample) positions, or only the first `axes` of the two.

        With `size`, both they and their grid are in bins.
        """
        line, sample = bin_centres(shape, size, self.rigid.device)
        down, right, angle = self.rigid[:, :, None, None].split(1, 1)
        cos, sin = angle.cos(), angle.sin()
        origin = torch.cat([down + (shape[0] - size) / 2, right + (shape[1] - size) / 2], 1)
        by_line = (torch.cat([cos, sin], 1) * line + origin) / size
        moved = by_line[:, :axes] + torch.cat([-sin, cos][:axes], 1) * (sample / size)
        if self.is_elastic:
            moved += _spread(self.field[:, :axes] / size, len(line), len(sample))
        return moved

    def inverse(self, shape: Shape) -> "Motion":
        """Return the motion that undoes this one."""
        shift, angle = self.rigid[:, :2, None, None], self.rigid[:, 2:, None, None]
        rigid = torch.cat([_turned(-shift, -angle), -angle], 1).flatten(1)
        field = torch.zeros_like(self.field)
        if self.is_elastic:  # each node takes the field from where it lands, which depends on that field
            middles = torch.stack(torch.meshgrid(*map(_middles, field.shape[2:], [field.device] * 2), indexing="ij"))
            halves = field.new_tensor(shape)[:, None, None] / 2
            rigidly = _turned(middles * halves - shift, -angle)
            dense = _densely(_densely(self.field))  # torch's own cubic would ripple a straight slope
            for _ in range(INVERTING_STEPS):
                grid = ((rigidly + field) / halves).movedim(1, -1)
                there = functional.grid_sample(dense.mT, grid, "bilinear", "border", align_corners=False)
                field = _turned(-there, -angle)
        return Motion(rigid, field)

    def crossings(self, shape: Shape) -> Tensor:
        """Return (frame, 1, line, sample): where along a frame's line lies the point that has a sample's number in
        the template.

        Reading each line there leaves only a move across the lines, to the first of `positions`.
        """
        line, sample = bin_centres(shape, 1, self.rigid.device)
        down, right, angle = self.rigid[:, :, None, None].split(1, 1)
        crossings = ((line - down) * angle.tan() + right + (shape[1] - 1) / 2) + sample / angle.cos()
        if not self.is_elastic:
            return crossings
        # The field belongs to the template's lines, so find which of them lands on each line of the frame.
        columns = self.field.shape[-1]
        at_nodes = _middles(columns, line.device)[:, None] * (shape[1] / 2)
        across, sideways = _spread(self.field, shape[0], columns).mT.split(1, 1)
        landing = rigidly = (line.T - down + at_nodes * angle.sin()) / angle.cos() + (shape[0] - 1) / 2
        for _ in range(INVERTING_STEPS):
            landing = rigidly - along(across, landing, 1) / angle.cos()
        bends = along(sideways - across * angle.tan(), landing, 1).mT
        return crossings.add_(bends @ _spreading(columns, shape[1], line.device).T)


def nodes(shape: Shape, elastic: bool) -> Shape:
    return (max(2, shape[0] // TILE), max(2, shape[1] // TILE)) if elastic else (1, 1)


@lru_cache(16)
def bin_centres(shape: Shape, size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the bins' middles, in pixels from the frame's centre."""
    line, sample = ((torch.arange(n // size, device=device) + 0.5) * size - n / 2 for n in shape)
    return line[:, None], sample


def warp(frames: Tensor, positions: Tensor, mode: str = "bilinear") -> Tensor:
    """Read (frame, channel, line, sample) frames at `Motion.positions`. Positions past an edge read that edge."""
    return sampled(frames, as_grid(positions.clone(), frames.shape[2:]), mode)


def as_grid(positions: Tensor, shape: Sequence[int]) -> Tensor:
    """Scale positions in place, to run from -1 at a frame's first line and sample to 1 at its last."""
    for axis, length in enumerate(shape):
        positions[:, axis].mul_(2 / (length - 1))
    return positions.sub_(1)


def sampled(frames: Tensor, grid: Tensor, mode: str = "bilinear") -> Tensor:
    # Torch takes the last axis first, so it is shown the frames transposed. Neither they nor the grid are copied.
    return functional.grid_sample(frames.mT, grid.movedim(1, -1), mode, "border", align_corners=True)


def _turned(points: Tensor, angle: Tensor) -> Tensor:
    line, sample = points.split(1, 1)
    return torch.cat([angle.cos() * line - angle.sin() * sample, angle.sin() * line + angle.cos() * sample], 1)


def _densely(field: Tensor) -> Tensor:
    """Return a field transposed, with more nodes along what was its last axis."""
    count = field.shape[-1]
    return along(field, (_middles(DENSER * count, field.device) + 1) * (count / 2) - 0.5).mT


def _middles(count: int, device: torch.device) -> Tensor:
    """Return where so many nodes lie along an axis that runs from -1 to 1."""
    return (2 * torch.arange(count, device=device) + 1) / count - 1


def _spread(field: Tensor, lines: int, samples: int) -> Tensor:
    """Enlarge (..., node, node) values bicubically. Two matrix products do that eight times as fast as torch does."""
    down, right = (_spreading(*sizes, field.device) for sizes in zip(field.shape[-2:], (lines, samples), strict=True))
    return down @ field @ right.T


@lru_cache(16)
def _spreading(count: int, length: int, device: torch.device) -> Tensor:
    """Return the (length, count) weights of cubic interpolation between so many nodes."""
    return functional.interpolate(torch.eye(count, device=device)[None, None], (length, count), mode="bicubic")[0, 0]
