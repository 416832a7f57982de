"""SAS-Net: a scene encoder, an appearance encoder and a modulated renderer, at two sizes.

Equation numbers are those of the SAS-Net paper.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_pamreg.core.lines.scanlines import BRIGHTEST, neighbours

# The default network's weights were trained with these, so none can change.
SCALES = (2, 8, 2)  # bring its inputs to about unit size: the neighbours' mean, the step from it, and their difference
LIMITS = (3, 3, 2)  # of those, or a saturated patch would sway the frame's statistics
RESIDUAL_SCALE = 1 / 16  # of white, for a unit of output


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
            gamma, beta = self.modulator(code)[..., None, None].chunk(2, 1)
            x = torch.addcmul(beta, x, 1 + gamma)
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
        return self.head((pooled + 1e-3).log() + 2)  # gain, blur and noise show as ratios


class ResidualSasNet(nn.Module):
    """The default network. It cleans and sharpens lines that geometry and response have already put in place.

    The renderer only weighs a few linear filters of the nearby samples, so it cannot paint what was not there.
    """

    KIND = "sasnet weights"
    FOLD = 4  # samples along the line that share a cell, for speed
    FILTERS = 6

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.config = {"width": width}
        inputs, outputs = 3 * self.FOLD, self.FILTERS * self.FOLD
        self.scene = UNet(inputs, (width, 2 * width), width)
        self.appearance = AppearanceEncoder(inputs, 16, 32)
        self.renderer = UNet(width + inputs, (width,), outputs, code=32)
        self.filters = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, forward: Tensor, backward: Tensor) -> Tensor:
        """Re-render (frame, line, sample) backward lines."""
        before, after = neighbours(forward, backward.shape[-2])
        return self.mended(before, backward, after)

    def mended(self, before: Tensor, lines: Tensor, after: Tensor, seen: Tensor | None = None) -> Tensor:
        """Re-render lines of either direction, where they were `seen`, with the help of those on either side."""
        length = lines.shape[-1]
        before, own, after = (each.clamp(-BRIGHTEST, BRIGHTEST) for each in (before, lines, after))
        if seen is not None:
            index = _folded(seen)
            own, before, after = (each.gather(-1, index) for each in (own, before, after))
        mean = torch.lerp(before, after, 0.5)
        # Differences are taken here, in full precision, because the layers may run in half.
        inputs = zip((mean, own - mean, after - before), SCALES, LIMITS, strict=True)
        parts = [part.mul_(scale).clamp_(-limit, limit) for part, scale, limit in inputs]
        if spare := -length % self.FOLD:
            parts = [functional.pad(part, (0, spare), "replicate") for part in parts]
        cells = torch.cat([part.to(self.filters.weight.dtype).unflatten(-1, (-1, self.FOLD)) for part in parts], -1)
        cells = cells.permute(0, 3, 1, 2)
        weights = self.renderer(torch.cat([self.scene(cells), cells], 1), self.appearance(cells))
        terms = (weights * self.filters(cells)).permute(0, 2, 3, 1)
        total = torch.eye(self.FOLD, dtype=terms.dtype, device=terms.device).repeat(self.FILTERS, 1)
        return lines.add((terms @ total).flatten(2)[..., :length], alpha=RESIDUAL_SCALE)


def _folded(seen: Tensor) -> Tensor:
    """Index each line so that its unseen ends mirror the rest. Any filling would mislead the appearance encoder."""
    samples = torch.arange(seen.shape[-1], device=seen.device, dtype=torch.float32)
    count = seen.sum(-1, keepdim=True, dtype=torch.float32)
    middle = (seen * samples).sum(-1, keepdim=True) / count.clamp(min=1)
    first, last = (middle - (count - 1) / 2).round(), (middle + (count - 1) / 2).round()
    return (last - (samples - first).abs_().add_(first - last).abs_()).clamp_(0, len(samples) - 1).long()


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
