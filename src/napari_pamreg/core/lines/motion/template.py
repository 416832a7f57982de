"""Making the template of a series from a few of its frames."""

from collections.abc import Callable
from functools import reduce
from itertools import chain

import torch
from torch import Tensor

from napari_pamreg.core.lines.batches import batchwise, joined
from napari_pamreg.core.lines.motion.model import Motion, Shape
from napari_pamreg.core.lines.motion.register import Reference, coarse_half
from napari_pamreg.core.lines.motion.scales import bin_sizes, template_size, textures
from napari_pamreg.core.lines.motion.steps import read_through

FIRST_FRAMES = 5  # to whose mean all the frames are then aligned
STRICTNESS = 4  # a frame's weight is this power of its share of the median agreement, so a foreign one has next to none
LEAST_WEIGHT = 1e-4  # also of what lies past a frame's edge, which fills in what no frame saw


def template_of(frames: Tensor, shape: Shape, elastic: bool, check_cancelled: Callable[[], object]) -> Tensor:
    """Return the mean of (frame, line, sample) frames, aligned at their median position."""
    # The frames whose texture is most like the others' are a safe start: they are neither blank nor foreign.
    coarse = joined(lambda batch: textures(frames[batch], shape)[bin_sizes(shape)[0]], frames)
    spectra = coarse_half(torch.fft.rfft2(coarse))
    likeness = torch.fft.irfft2(spectra[:, None] * spectra.conj()).amax((2, 3)).median(1).values
    likest = frames[likeness.topk(min(len(frames), FIRST_FRAMES)).indices]
    template = likest[0]
    for chosen in (likest, frames):
        check_cancelled()
        template = _mean_on(Reference(template, shape), chosen, elastic)
    return template


def _mean_on(reference: Reference, frames: Tensor, elastic: bool) -> Tensor:
    motions, scores = zip(*batchwise(lambda batch: reference.register(frames[batch], elastic), frames), strict=True)
    rigid, field, score = map(torch.cat, (*zip(*motions, strict=True), scores))
    trust = (score / score.median().clamp(min=1)).clamp(0, 1)[:, None, None] ** STRICTNESS + LEAST_WEIGHT
    rigid, field = rigid - rigid.median(0).values, field - (field * trust[:, None]).sum(0) / trust.sum()

    def weighted(batch: slice) -> Tensor:
        motion, shape = Motion(rigid[batch], field[batch]), reference.shape
        moved, inside = read_through(frames[batch], motion, shape, template_size(shape))
        weight = inside.add_(LEAST_WEIGHT).mul_(trust[batch])
        return torch.stack([moved * weight, weight], 1)

    total, weight = reduce(Tensor.add_, chain.from_iterable(batchwise(weighted, frames)))
    return total / weight
