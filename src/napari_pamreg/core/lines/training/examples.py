"""The user's raw frames as training material, split into frames to learn from and frames to be judged on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.lag.orientation import orient
from napari_pamreg.core.lines.recording import EVERY, Recording, to_tensor
from napari_pamreg.core.lines.scanlines import normalised, patched
from napari_pamreg.core.lines.settings import LineTrainingSettings

SMALLEST = 32  # lines and samples: the paper's encoder halves each direction three times
MOST_HELD_OUT = 16


class Example(NamedTuple):
    """One channel of one frame. It is read when needed, so training never holds a recording."""

    recording: Recording
    mirrored: bool
    frame: int
    channel: int
    lines: slice = EVERY

    def read(self) -> Tensor:
        """Return the normalised (line, sample) frame, with an even number of lines."""
        picture = self.recording.pictures(slice(self.frame, self.frame + 1))[0, self.channel, self.lines]
        return normalised(patched(to_tensor(picture[: len(picture) // 2 * 2], torch.device("cpu"), self.mirrored))[0])


def split(images: Any, settings: LineTrainingSettings, device: torch.device) -> tuple[list[Example], list[Example]]:
    """Hold out the last tenth of the frames or, of a single frame, the last quarter of its lines."""
    frames = []
    for image in images if isinstance(images, Sequence) and not isinstance(images, str) else [images]:
        recording, mirrored = orient(
            Recording.of(image, settings.axes).projected(), settings.lines, settings.mirrored, device
        )
        if min(recording.plane) < SMALLEST:
            raise PamregError(
                "Frames of {} x {} are too small to train on: the least is 32 x 32.".format(*recording.plane)
            )
        frames += [
            [Example(recording, mirrored, k, c) for c in range(recording.channels)] for k in range(recording.count)
        ]
    if len(frames) == 1 and (lines := frames[0][0].recording.lines) >= 4 * SMALLEST:
        cut = lines * 3 // 8 * 2
        frames = [[example._replace(lines=part) for example in frames[0]] for part in (slice(cut), slice(cut, None))]
    if len(frames) < 2:
        raise PamregError(f"Training needs two frames, or one of {4 * SMALLEST} lines, so that some can be held out.")
    held = min(MOST_HELD_OUT, max(1, len(frames) // 10))
    return [e for frame in frames[:-held] for e in frame], [e for frame in frames[-held:] for e in frame]
