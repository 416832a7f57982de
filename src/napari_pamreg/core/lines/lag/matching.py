"""Laying the forward lines' texture where the backward lines saw it, and how well the two then agree."""

from collections.abc import Callable

from torch import Tensor

from napari_pamreg.core.lines.batches import joined
from napari_pamreg.core.lines.lag.model import Lag
from napari_pamreg.core.lines.lag.texture import Texture, correlation, shifted


def frame_by_frame(work: Callable[[Texture, Lag], Tensor], texture: Texture, lag: Lag) -> Tensor:
    """Run `work` on as many frames at a time as suits the device, and join the results."""
    return joined(lambda batch: work(texture.take(batch), lag.take(batch)), texture.backward)


def aligned_reference(texture: Texture, lag: Lag) -> Tensor:
    """Return the reference as the backward lines should have seen it, with 0 where it does not reach."""
    curve = lag.curve @ texture.bins.basis
    return shifted(texture.reference, lag.offsets[..., None] / texture.size, curve[:, None] / texture.size)


def agreement(texture: Texture, lag: Lag) -> Tensor:
    """Return each frame's correlation between its backward lines and their neighbours, given the lag."""
    return frame_by_frame(lambda t, lag: correlation(t.backward, aligned_reference(t, lag)), texture, lag)


def line_agreement(texture: Texture, lag: Lag) -> Tensor:
    """Return the same for each (frame, line)."""
    return frame_by_frame(lambda t, lag: correlation(t.backward, aligned_reference(t, lag), -1), texture, lag)
