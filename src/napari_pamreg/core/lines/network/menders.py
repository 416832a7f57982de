"""The two small forms of SAS-Net that clean lines which geometry and response have already put in place."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_pamreg.core.lines.network.sasnet import AppearanceEncoder, UNet, as_ratios, modulated
from napari_pamreg.core.lines.scanlines import BRIGHTEST, neighbours

# The shipped weights were trained with these, so none can change.
SCALES = (2, 8, 2)  # bring the inputs to about unit size: the neighbours' mean, the step from it, and their difference
LIMITS = (3, 3, 2)  # of those, or a saturated patch would sway the frame's statistics
RESIDUAL_SCALE = 1 / 16  # of white, for a unit of output
FOLD = 4  # samples along the line that share a cell, for speed
INPUTS = len(SCALES) * FOLD


class Mender(nn.Module, ABC):
    """It only weighs a few linear filters of the nearby samples, so it cannot paint what was not there."""

    KIND: str
    config: dict[str, int]
    filters: nn.Conv2d

    def forward(self, forward: Tensor, backward: Tensor) -> Tensor:
        """Re-render (frame, line, sample) backward lines."""
        before, after = neighbours(forward, backward.shape[-2])
        return backward + self.change(before, backward, after)

    def change(self, before: Tensor, lines: Tensor, after: Tensor) -> Tensor:
        """Return what re-rendering adds to lines of either direction, with the help of those on either side."""
        cells = _cells(before, lines, after, self.filters.weight.dtype)
        terms = self.weights(cells).mul_(self.filters(cells)).permute(0, 2, 3, 1)
        total = RESIDUAL_SCALE * torch.eye(FOLD, dtype=terms.dtype, device=terms.device)
        return (terms @ total.repeat(terms.shape[-1] // FOLD, 1)).flatten(2)[..., : lines.shape[-1]]

    @abstractmethod
    def weights(self, cells: Tensor) -> Tensor:
        """Return how much of each filter every sample takes."""


def _cells(before: Tensor, lines: Tensor, after: Tensor, dtype: torch.dtype) -> Tensor:
    """Return the (frame, INPUTS, line, cell) inputs. Differences are taken in full precision, before the `dtype`."""
    before, own, after = (each.clamp(-BRIGHTEST, BRIGHTEST) for each in (before, lines, after))
    mean = torch.lerp(before, after, 0.5)
    inputs = zip((mean, own.sub_(mean), after.sub_(before)), SCALES, LIMITS, strict=True)
    parts = [part.mul_(scale).clamp_(-limit, limit) for part, scale, limit in inputs]
    if spare := -lines.shape[-1] % FOLD:
        parts = [functional.pad(part, (0, spare), "replicate") for part in parts]
    return torch.cat([part.to(dtype).unflatten(-1, (-1, FOLD)) for part in parts], -1).permute(0, 3, 1, 2)


class ResidualSasNet(Mender):
    """The network that denoises, and that users calibrate."""

    KIND = "sasnet weights"
    FILTERS = 6

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.config = {"width": width}
        self.scene = UNet(INPUTS, (width, 2 * width), width)
        self.appearance = AppearanceEncoder(INPUTS, 16, 32)
        self.renderer = UNet(width + INPUTS, (width,), self.FILTERS * FOLD, code=32)
        self.filters = nn.Conv2d(INPUTS, self.FILTERS * FOLD, 3, padding=1, bias=False)

    def weights(self, cells: Tensor) -> Tensor:
        return self.renderer(torch.cat([self.scene(cells), cells], 1), self.appearance(cells))


class LightSasNet(Mender):
    """The network that evens the noise of the two directions. That is a milder task, and takes a fifth of the time."""

    KIND = "light sasnet weights"
    FILTERS = 4
    LOOK_PIXELS = 2**15  # that are enough for the appearance code

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.config = {"width": width}
        self.scene = nn.Conv2d(INPUTS, width, 3, padding=1, bias=False)
        self.appearance = nn.Conv2d(INPUTS, width, (1, 3), padding=(0, 1))  # each line alone, so some can be skipped
        self.modulator = nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, 2 * width))
        self.renderer = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, self.FILTERS * FOLD, 1),
        )
        self.filters = nn.Conv2d(INPUTS, self.FILTERS * FOLD, 3, padding=1, bias=False)

    def weights(self, cells: Tensor) -> Tensor:
        count, length = cells.shape[-2:]
        some = cells[:, :, :: max(1, count * length * FOLD // self.LOOK_PIXELS)]
        gamma, beta = self.modulator(as_ratios(self.appearance(some).abs().mean((2, 3)))).chunk(2, 1)
        return self.renderer(modulated(self.scene(cells), gamma, beta))
