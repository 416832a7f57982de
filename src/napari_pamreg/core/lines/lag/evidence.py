"""Whether a lag that was found beats leaving the lines as they are, and whether it suits the whole frame."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.batches import batchwise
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


class Evidence(NamedTuple):
    """How well each frame's backward lines agree with their neighbours. The first four are correlations."""

    match: Tensor  # at the lag
    untouched: Tensor  # without it
    opposite: Tensor  # at the opposite lag
    by_line: Tensor  # (frame, backward line), at the lag
    advantage: Tensor  # (frame, 2): standard errors by which the lag beats no lag, and the opposite lag


def evidence_for(texture: Texture, lag: Lag) -> Evidence:
    """The errors come from the scatter of the gain over the frame, so a few bright spots or odd lines prove little."""
    parts = batchwise(lambda batch: _evidence_for(texture.take(batch), lag.take(batch)), texture.backward)
    return Evidence(*map(torch.cat, zip(*parts, strict=True)))


def has_band_astray(texture: Texture, lag: Lag) -> Tensor:
    """Whether each frame has a band whose lines match their own direction but not their neighbours, or only one."""
    return frame_by_frame(_has_band_astray, texture, lag)


def _evidence_for(texture: Texture, lag: Lag) -> Evidence:
    references = (
        aligned_reference(texture, lag),
        texture.reference,
        aligned_reference(texture, Lag(-lag.curve, -lag.offsets)),
    )
    products = [texture.backward * reference for reference in references]
    ours = torch.linalg.vector_norm(texture.backward, dim=-1)
    theirs = torch.stack([torch.linalg.vector_norm(reference, dim=-1) for reference in references])
    crossed, norms = torch.stack([product.sum(-1) for product in products]), theirs.norm(dim=-1)
    match, untouched, opposite = crossed.sum(-1) / (ours.norm(dim=-1) * norms + 1e-6)

    cells = torch.stack([binned(product, texture.run).flatten(1) for product in products]) / (norms[..., None] + 1e-6)
    # Lines that are each other's negative, as in a fine grating or in ringing, are related without any lag.
    cells[1] *= untouched.sign()[:, None]
    gains = cells[0] - cells[1:]
    mean = gains.mean(-1)
    error = (gains - mean[..., None]).norm(dim=-1) * SHARED_LINES**0.5 / gains.shape[-1]
    return Evidence(match, untouched, opposite, crossed[0] / (ours * theirs[0] + 1e-6), (mean / (error + 1e-15)).T)


def _has_band_astray(texture: Texture, lag: Lag) -> Tensor:
    lines, reference = texture.backward, aligned_reference(texture, lag)
    sides = reference.roll(1, 1) - reference.roll(-1, 1)  # holds the forward line before, less the one after
    products = [lines * lines, reference * reference, lines * reference, lines * lines.roll(1, 1), lines * sides]
    cells = torch.stack([binned(product, texture.run) for product in products], 1)
    in_reach = cells[:, 1:2] > OUT_OF_REACH * cells[:, :1]
    cells[:, 4:] *= in_reach.roll(1, 2) & in_reach.roll(-1, 2)
    energy = functional.pad(cells[:, 1:2], (0, 0, 1, 1))
    most = energy[:, :, 1:-1].maximum(energy[:, :, 2:]).maximum(energy[:, :, :-2])
    variance = cells[:, :1] * most  # of those products, by chance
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
