"""The template that each new frame's motion is measured against."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.fitting.scan_pattern import MeasuredScan
from napari_pamreg.core.lines.fitting.tracking import TEMPLATE_FRAMES, are_matched, placed_bins
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.motion.model import Shape
from napari_pamreg.core.lines.motion.register import Reference
from napari_pamreg.core.lines.motion.scales import template_size
from napari_pamreg.core.lines.motion.steps import read_through


class Template:
    """The mean of the first sound frames, where the very first one lies. It is then held, so it cannot wander.

    If more frames in a row fail to match it than it was made from, the scene has changed, and a new one is begun.
    """

    def __init__(self) -> None:
        self.restarts = 0
        self._reference: Reference | None = None
        self._count = self._strays = 0
        self._scores: deque[float] = deque(maxlen=TEMPLATE_FRAMES)
        self._motion: tuple[np.ndarray, ...] = ()  # of the latest frame that matched

    def follow(self, found: MeasuredScan, device: torch.device) -> None:
        """Fill in the motion of one frame."""
        frames, shape = found.frames, (found.recording.lines, found.recording.length)
        bins = placed_bins(found.recording.pictures(slice(None)), frames, found.raster, device)
        if self._reference is None or self._strays > self._count:
            return self._begin(bins[0], shape) if frames.measured[0] else None
        motion, agreement = self._reference.register(bins, elastic=frames.field[0].size > 2)
        if are_matched(np.array([*self._scores, score := float(agreement)]))[-1]:
            self._scores.append(score)
            self._motion, self._strays = tuple(values.cpu().numpy() for values in motion), 0
            if frames.measured[0] and self._count < TEMPLATE_FRAMES:
                self._count += 1
                warped, inside = read_through(bins, motion, shape, template_size(shape))
                self._reference = Reference(self._reference.template.lerp(warped[0], inside[0] / self._count), shape)
        elif frames.measured[0]:
            frames.verdict[:] = Verdict.ADRIFT
            self._strays += 1
        if self._motion:
            frames.rigid[:], frames.field[:] = self._motion

    def _begin(self, bins: Tensor, shape: Shape) -> None:
        self.restarts += self._reference is not None
        self._reference, self._count, self._strays, self._motion = Reference(bins, shape), 1, 0, ()
        self._scores.clear()
