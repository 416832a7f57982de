"""The few lines of each frame on which its two directions are compared."""

from typing import NamedTuple, Self

from torch import Tensor

from napari_pamreg.core.lines.padding import featureless
from napari_pamreg.core.lines.resample import seen_by_all
from napari_pamreg.core.lines.scanlines import groups_of

GROUP, GROUP_PIXELS = 5, 130_000  # lines that are compared at once, and the pixels of a frame that are enough


class Groups(NamedTuple):
    """Evenly spread runs of lines that start forward, as (..., group, line, sample)."""

    stored: Tensor
    sources: Tensor  # where along its line each sample is stored
    nearest: Tensor  # the lines moved by whole samples, which leaves their noise as it is
    usable: Tensor  # (..., group, sample): 1 where all the lines saw the scene, and otherwise 0

    @classmethod
    def of(cls, frames: Tensor, sources: Tensor) -> Self:
        stored, sources = (groups_of(each, GROUP, GROUP_PIXELS) for each in (frames, sources))
        nearest = stored.gather(-1, sources.clamp(0, frames.shape[-1] - 1).round_().long().expand_as(stored))
        return cls(stored, sources, nearest, (1 - featureless(nearest).amax(-2)).mul_(seen_by_all(sources)))
