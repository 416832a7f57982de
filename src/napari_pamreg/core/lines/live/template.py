"""The template that each new frame's motion is measured against."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.fitting.scan_pattern import MeasuredScan
from napari_pamreg.core.lines.fitting.tracking import TEMPLATE_FRAMES, are_matched, placed_lines
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.motion.register import register, warp


class Template:
    """The mean of the first sound frames, where the very first one lies. It is then held, so it cannot wander.

    If more frames in a row fail to match it than it was made from, the scene has changed, and a new one is begun.
    """

    def __init__(self) -> None:
        self.restarts = 0
        self._mean: Tensor | None = None
        self._count = self._strays = 0
        self._scores: deque[float] = deque(maxlen=TEMPLATE_FRAMES)
        self._motion: tuple[np.ndarray, ...] = ()  # of the latest frame that matched

    def follow(self, found: MeasuredScan, device: torch.device) -> None:
        """Fill in the motion of one frame."""
        frames = found.frames
        lines = placed_lines(found.recording.pictures(slice(None)), frames, found.raster, device)
        if self._mean is None or self._strays > self._count:
            return self._begin(lines) if frames.measured[0] else None
        motion, score = register(lines, self._mean, elastic=frames.field[0].size > 2)
        if are_matched(np.array([*self._scores, float(score)]))[-1]:
            self._scores.append(float(score))
            self._motion, self._strays = tuple(values.cpu().numpy() for values in motion), 0
            if frames.measured[0] and self._count < TEMPLATE_FRAMES:
                self._count += 1
                warped, inside = warp(lines, motion.positions((lines.shape[1], lines.shape[2])))
                self._mean = self._mean.lerp(warped[0], inside[0] / self._count)
        elif frames.measured[0]:
            frames.verdict[:] = Verdict.ADRIFT
            self._strays += 1
        if self._motion:
            frames.rigid[:], frames.field[:] = self._motion

    def _begin(self, lines: Tensor) -> None:
        self.restarts += self._mean is not None
        self._mean, self._count, self._strays, self._motion = lines[0], 1, 0, ()
        self._scores.clear()
