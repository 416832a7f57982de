"""Laying the forward lines' texture where the backward lines saw it, and how well the two then agree."""

from collections.abc import Callable

import torch
from torch import Tensor

from napari_pamreg.core.device import in_batches
from napari_pamreg.core.lines.lag.model import Lag, spline
from napari_pamreg.core.lines.lag.texture import Texture, correlation, shifted
from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.scanlines import batch_size


def frame_by_frame(work: Callable[[Texture, Lag, int], Tensor], texture: Texture, lag: Lag, length: int) -> Tensor:
    """Run `work` on as many frames at a time as suits the device, and join the results."""
    size = batch_size(texture.backward)
    return torch.cat([*in_batches(lambda b: work(texture.take(b), lag.take(b), length), len(lag.curve), size)])


def offset_reference(texture: Texture, offsets: Tensor, room: int = 0) -> Tensor:
    """Return the reference with each line's offset undone and `room` more bins at both ends. Outside it is 0."""
    return shifted(texture.reference, offsets / texture.size, room)


def aligned_reference(texture: Texture, lag: Lag, length: int) -> Tensor:
    """Return the reference as the backward lines should have seen it, with 0 where it does not reach."""
    curve = (lag.curve @ spline(texture.centres(), length) / texture.size)[:, None]
    room = min(int(curve.abs().max()) + 1, curve.shape[-1])
    position = curve + torch.arange(room, room + curve.shape[-1], device=curve.device)
    return along(offset_reference(texture, lag.offsets, room), position, 1)


def agreement(texture: Texture, lag: Lag, length: int) -> Tensor:
    """Return each frame's correlation between its backward lines and their neighbours, given the lag."""
    return frame_by_frame(lambda t, *rest: correlation(t.backward, aligned_reference(t, *rest)), texture, lag, length)


def line_agreement(texture: Texture, lag: Lag, length: int) -> Tensor:
    """Return the same for each (frame, line)."""
    return frame_by_frame(
        lambda t, *rest: correlation(t.backward, aligned_reference(t, *rest), -1), texture, lag, length
    )
