"""How resampled pixels return to the user's dtype, with their total kept. Both jobs use it.

Interpolation overshoots beside a sharp edge, and spreads one count over several pixels. Plain clipping would then add
signal, and plain rounding would drop it: on sparse counts, by tens of percent.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike
from torch import Tensor

from napari_pamreg.core.arrays import cast

REACH = 2  # pixels from a cubic's overshoot to the pixels that caused it
STEPS = 256  # fractions of a count are carried in a byte
Limit = ArrayLike | Tensor


def stored(
    values: np.ndarray | Tensor, dtype: DTypeLike, low: Limit, high: Limit, *, across: bool = True
) -> np.ndarray:
    """Return float (..., row, column) planes in the dtype, within a range, and each with the total that it had.

    `low` and `high` are numbers, or (..., 1, 1) for each plane. NaN stays NaN. Without `across`, the pixels were
    resampled along their rows only, and a row that is within the range and whole is left as it is.
    """
    planes = torch.as_tensor(values).contiguous()
    lowest, highest = (
        limit if isinstance(limit, Tensor) else planes.new_tensor(np.asarray(limit, float)) for limit in (low, high)
    )
    planes = _within(planes, lowest, highest, across)
    if np.dtype(dtype).kind == "f":
        return planes.cpu().numpy().astype(dtype, copy=False)
    return cast(_whole(planes).cpu().numpy(), dtype)


def _within(planes: Tensor, low: Tensor, high: Tensor, across: bool) -> Tensor:
    """Clip to the range, and pass what was cut off to the pixels nearby, by how much room each has for it."""
    clipped = planes.clamp(low, high)
    excess = (planes - clipped).view(-1).nan_to_num_(0, 0, 0)
    cut = excess.nonzero()
    if not len(cut):
        return clipped
    height, width = planes.shape[-2:]
    steps = torch.arange(-REACH, REACH + 1, device=planes.device)
    plane, row, column = cut // (height * width), cut // width % height, cut % width
    rows = plane * height + ((row + steps).clamp_(0, height - 1) if across else row)
    nearby = (rows[:, :, None] * width + (column + steps).clamp_(0, width - 1)[:, None]).flatten(1)
    # The pixel that was cut lies at the limit, so a neighbour's room is its distance from that pixel.
    pixels = clipped.view(-1)
    room = (pixels[cut] - pixels[nearby]).nan_to_num_(0, 0, 0)
    share = (excess[cut] / room.sum(1, keepdim=True)).nan_to_num_(0, 0, 0).clamp_(max=1)
    pixels.index_add_(0, nearby.flatten(), room.mul_(share).flatten())
    return clipped.clamp_(low, high)


def _whole(planes: Tensor) -> Tensor:
    """Round down, add up the fractions in reading order, and give a count to each pixel at which they make one."""
    nudged = planes.flatten(-2) + 0.5 / STEPS  # so that 99.9999 is 100
    whole = nudged.floor()
    fractions = nudged.sub_(whole).mul_(STEPS).to(torch.uint8)
    carried = fractions.cumsum(-1, dtype=torch.uint8).add_(STEPS // 2)  # the byte wraps round at each full count
    return whole.add_(carried < fractions).view(planes.shape)
