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
STEPS = 256  # into which a count is divided; a power of two
Limit = ArrayLike | Tensor


def stored(
    values: np.ndarray | Tensor, dtype: DTypeLike, low: Limit, high: Limit, *, across: bool = True
) -> np.ndarray:
    """Return float (..., row, column) planes in the dtype, within a range, and each with the total that it had.

    `low` and `high` are numbers, or (..., 1, 1) for each plane. NaN stays NaN. Without `across`, the pixels were
    resampled along their rows only, and a row that is within the range and whole is left as it is.
    """
    planes = torch.as_tensor(values).clone(memory_format=torch.contiguous_format)
    lowest, highest = (
        limit if isinstance(limit, Tensor) else planes.new_tensor(np.asarray(limit, float)) for limit in (low, high)
    )
    _keep_within(planes, lowest, highest, across)
    if np.dtype(dtype).kind == "f":
        return planes.cpu().numpy().astype(dtype, copy=False)
    whole = _whole(planes).cpu().numpy()
    return whole.astype(dtype) if np.dtype(dtype).itemsize <= 2 else cast(whole, dtype)  # a wide limit may round up


def _keep_within(planes: Tensor, low: Tensor, high: Tensor, across: bool) -> None:
    """Clip to the range, and pass what was cut off to the pixels nearby, by how much room each has for it."""
    height, width = planes.shape[-2:]
    low, high = (limit.expand(*planes.shape[:-1], 1).reshape(-1, 1) for limit in (low, high))
    rows, pixels = planes.view(-1, width), planes.view(-1)
    suspects = (~((rows.amin(1, True) >= low) & (rows.amax(1, True) <= high))).nonzero()[:, 0]
    if not len(suspects):
        return
    before = rows.index_select(0, suspects)
    clipped = before.maximum(low[suspects]).minimum(high[suspects])
    rows[suspects] = clipped
    excess = before.sub_(clipped).view(-1).nan_to_num_(0, 0, 0)
    places = excess.nonzero()
    row, column = suspects[places // width], places % width
    steps, top = torch.arange(-REACH, REACH + 1, device=planes.device), row - row % height
    near_rows = (row + steps).clamp_(top, top + height - 1) if across else row
    nearby = (near_rows[:, :, None] * width + (column + steps).clamp_(0, width - 1)[:, None]).flatten(1)
    # The pixel that was cut lies at the limit, so a neighbour's room is its distance from that pixel.
    room = (pixels[row * width + column] - pixels[nearby]).nan_to_num_(0, 0, 0)
    share = (excess[places] / room.sum(1, keepdim=True)).nan_to_num_(0, 0, 0).clamp_(max=1)
    pixels.index_add_(0, nearby.flatten(), room.mul_(share).flatten())
    pixels[nearby] = pixels[nearby].clamp_(low[row, 0], high[row, 0])


def _whole(planes: Tensor) -> Tensor:
    """Round down, add up the fractions in reading order, and give a count to each pixel at which they make one."""
    nudged = planes.flatten(-2).add_(0.5 / STEPS)  # so that 99.9999 is 100
    whole = nudged.floor()
    fractions = nudged.sub_(whole).mul_(STEPS).int()
    carried = fractions.cumsum(-1, dtype=torch.int32).add_(STEPS // 2).bitwise_and_(STEPS - 1)
    # Where less is carried on than was just added, a count was made. The sign bit tells that quicker than a comparison.
    return whole.sub_(carried.sub_(fractions).bitwise_right_shift_(31)).view(planes.shape)
