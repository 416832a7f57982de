"""SAS-Net: a scene encoder, an appearance encoder and a modulated renderer, as published.

Equation numbers are those of the SAS-Net paper.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_pamreg.core.lines.scanlines import BRIGHTEST


def modulated(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    """Scale and shift each channel (Eq. 8). That is several times quicker by whole rows than by single pixels."""
    scale, shift = (each[:, None, None].repeat(1, 1, x.shape[-1], 1).permute(0, 3, 1, 2) for each in (1 + gamma, beta))
    return torch.addcmul(shift, x, scale)


def as_ratios(sizes: Tensor) -> Tensor:
    """Gain, blur and noise show as ratios of the features' mean sizes."""
    return (sizes + 1e-3).log() + 2


class Block(nn.Module):
    """Two convolutions round an instance norm (Eq. 5), which an appearance code may modulate (Eq. 8)."""

    def __init__(self, inputs: int, width: int, code: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, width, 3, padding=1, bias=False)
        self.norm = nn.GroupNorm(width, width)
        self.modulator = nn.Linear(code, 2 * width) if code else None
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor, code: Tensor | None) -> Tensor:
        x = self.norm(self.first(x))
        if self.modulator and code is not None:
            x = modulated(x, *self.modulator(code).chunk(2, 1))
        return self.second(x.relu_()).relu_()


class UNet(nn.Module):
    """The scene encoder (Eq. 6) or, given the size of an appearance code, the renderer (Eq. 9)."""

    def __init__(self, inputs: int, widths: Sequence[int], outputs: int, code: int = 0) -> None:
        super().__init__()
        self.down = nn.ModuleList(Block(a, b, code) for a, b in pairwise([inputs, *widths]))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in pairwise(widths[::-1]))
        self.up = nn.ModuleList(Block(width, width, code) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, x: Tensor, code: Tensor | None = None) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            x = block(functional.avg_pool2d(x, 2, ceil_mode=True) if skips else x, code)
            skips.append(x)
        for enlarge, block, skip in zip(self.enlarge, self.up, skips[-2::-1], strict=True):
            x = block(skip + enlarge(x)[..., : skip.shape[-2], : skip.shape[-1]], code)
        return self.head(x)


class AppearanceEncoder(nn.Module):
    """A few convolutions and a global average, which leaves how the image looks and not what it shows (Eq. 7)."""

    def __init__(self, inputs: int, width: int, code: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, width, 3, stride=2, padding=1)
        self.second = nn.Conv2d(width, 2 * width, 3, stride=2, padding=1)
        self.head = nn.Sequential(nn.Linear(3 * width, code), nn.SiLU(), nn.Linear(code, code))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.first(x).abs()
        pooled = torch.cat([fine.mean((2, 3)), self.second(fine).abs().mean((2, 3))], 1)
        return self.head(as_ratios(pooled))


class PaperSasNet(nn.Module):
    """The network as published. It has no geometry of its own, and renders raw backward lines as forward ones."""

    KIND = "paper weights"

    def __init__(self, width: int = 32, appearance: bool = True) -> None:
        super().__init__()
        self.config = {"width": width, "appearance": appearance}
        widths = [width * 2**level for level in range(4)]
        self.scene = UNet(1, widths, 2 * width)
        self.appearance = AppearanceEncoder(1, width // 2, width) if appearance else None
        self.renderer = UNet(2 * width, widths, 1, code=width if appearance else 0)

    def code(self, lines: Tensor) -> Tensor | None:
        return self.appearance(lines) if self.appearance else None

    def forward(self, forward: Tensor, backward: Tensor) -> Tensor:
        """Render the scene of the (frame, line, sample) backward lines in the forward lines' appearance (Eq. 11)."""
        dtype = self.scene.head.weight.dtype
        forward, backward = (lines[:, None].clamp(-BRIGHTEST, BRIGHTEST).to(dtype) for lines in (forward, backward))
        return self.renderer(self.scene(backward), self.code(forward))[:, 0].float()
