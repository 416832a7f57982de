"""Whether a lag that was found beats leaving the lines as they are, and whether it suits the whole frame."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.lag.matching import aligned_reference, frame_by_frame
from napari_pamreg.core.lines.lag.model import Lag
from napari_pamreg.core.lines.lag.texture import BINS_A_SAMPLE, Texture
from napari_pamreg.core.lines.scanlines import binned

SHARED_LINES = 2  # adjacent backward lines share a forward line, which doubles the variance of a sum over them
BAND_LINES, BAND_SEGMENTS = 4, 3  # the narrowest bands, across and along the lines, that are checked by themselves
ASTRAY_SHARE = 0.4  # of the correlation between lines of one direction, which a band in place easily exceeds
ASTRAY_CHANCE = 5  # standard deviations by which a band must fall short, since a frame has hundreds of bands
ONE_SIDED = 0.4  # of a band's match, by which the lines may resemble one neighbour more than the other
LEAST_EXPECTED = 0.15  # correlation beyond that chance, below which a band holds too little to be checked
OUT_OF_REACH = 0.05  # of a segment's energy: a weaker reference lies beyond the end of the forward lines


def advantages(texture: Texture, lag: Lag, length: int) -> Tensor:
    """Return by how many standard errors each frame's lag beats (no lag, the opposite lag).

    The errors come from the scatter of the gain over the frame, so a few bright spots or odd lines prove little.
    """
    return frame_by_frame(_advantages, texture, lag, length)


def has_band_astray(texture: Texture, lag: Lag, length: int) -> Tensor:
    """Whether each frame has a band whose lines match their own direction but not their neighbours, or only one."""
    return frame_by_frame(_has_band_astray, texture, lag, length)


def _advantages(texture: Texture, lag: Lag, length: int) -> Tensor:
    def matches(reference: Tensor) -> Tensor:
        norm = torch.linalg.vector_norm(reference, dim=(1, 2), keepdim=True)
        return binned(texture.backward * reference, texture.run) / (norm + 1e-6)

    found, untouched = matches(aligned_reference(texture, lag, length)), matches(texture.reference)
    opposite = matches(aligned_reference(texture, Lag(-lag.curve, -lag.offsets), length))
    # Lines that are each other's negative, as in a fine grating or in ringing, are related without any lag.
    untouched = untouched * untouched.sum((1, 2), keepdim=True).sign()
    gains = (found[:, None] - torch.stack([untouched, opposite], 1)).flatten(2)
    return gains.mean(-1) / (SHARED_LINES * gains.var(-1) / gains.shape[-1] + 1e-30).sqrt()


def _has_band_astray(texture: Texture, lag: Lag, length: int) -> Tensor:
    lines, reference = texture.backward, aligned_reference(texture, lag, length)
    sides = reference.roll(1, 1) - reference.roll(-1, 1)  # holds the forward line before, less the one after
    products = [lines * lines, reference * reference, lines * reference, lines * lines.roll(1, 1), lines * sides]
    cells = torch.stack([binned(product, texture.run) for product in products], 1)
    in_reach = cells[:, 1:2] > OUT_OF_REACH * cells[:, :1]
    cells[:, 4:] *= in_reach.roll(1, 2) & in_reach.roll(-1, 2)
    variance = cells[:, :1] * functional.max_pool2d(cells[:, 1:2], (3, 1), 1, (1, 0))  # of those products, by chance
    cells = torch.cat([cells, variance], 1) * in_reach
    astray = torch.zeros(len(lines), dtype=torch.bool, device=lines.device)
    for profile, width in [(cells.sum(3), BAND_LINES), (cells.sum(2), BAND_SEGMENTS)]:
        width = min(width, profile.shape[-1])
        ours, theirs, crossed, own, one_sided, scatter = (width * functional.avg_pool1d(profile, width, 1)).unbind(1)
        norm = (ours * theirs).sqrt() + 1e-9
        chance = (scatter * BINS_A_SAMPLE / texture.run).sqrt() / norm
        expected = own / (ours + 1e-9) - ASTRAY_CHANCE * chance
        astray |= ((expected > LEAST_EXPECTED) & (crossed / norm < ASTRAY_SHARE * expected)).any(-1)
        astray |= (one_sided.abs() / norm > ONE_SIDED * crossed.relu() / norm + ASTRAY_CHANCE * chance).any(-1)
    return astray
