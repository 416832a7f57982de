"""How resampled pixels return to the user's dtype, with their total kept. Both jobs use it.

Interpolation overshoots beside a sharp edge, and spreads one count over several pixels. Plain clipping would then add
signal, and plain rounding would drop it: on sparse counts, by tens of percent.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.arrays import cast

REACH = 2  # pixels from a cubic's overshoot to the pixels that caused it. `_nearby` is written for this.
BITS = 8
STEPS = 2**BITS  # into which a count is divided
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
    _keep_within(planes, lowest, False, across)
    _keep_within(planes, highest, True, across)
    if np.dtype(dtype).kind == "f":
        return planes.cpu().numpy().astype(dtype, copy=False)
    if np.dtype(dtype).itemsize <= 2:
        return _whole(planes).cpu().numpy().astype(dtype)
    floor = planes.floor()
    return cast(floor.add_(_whole(planes.sub_(floor)).to(torch.int8)).cpu().numpy(), dtype)


def _keep_within(planes: Tensor, limit: Tensor, is_top: bool, across: bool) -> None:
    """Clip at a limit, and pass what was cut off to the pixels nearby, by how much room each has for it."""
    height, width = planes.shape[-2:]
    sheets = planes.view(-1, height, width) if across else planes.view(1, -1, width)
    limit, axes = limit.expand(*planes.shape[:-1], 1).reshape(len(sheets), -1, 1), (1, 2) if across else (2,)
    within = sheets.amax(2, True) <= limit if is_top else sheets.amin(2, True) >= limit  # not a row with NaN
    rows = _nearby((~within).sum(0, True), axes[:-1]).view(-1).nonzero()[:, 0]
    if not len(rows):
        return
    values, limit = sheets.index_select(1, rows), limit.index_select(1, rows)
    clip = torch.minimum if is_top else torch.maximum
    clipped = clip(values, limit)
    room = (limit - clipped).nan_to_num_(0, 0, 0)
    share = values.sub_(clipped).div_(_nearby(room, axes)).nan_to_num_(0, 0, 0).clamp_(max=1)
    sheets.index_copy_(1, rows, clip(clipped.addcmul_(room, _nearby(share, axes)), limit, out=clipped))


def _nearby(values: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Return the sum of the five values within REACH of each, along these axes of (sheet, row, column) values."""
    if axes:
        values = functional.pad(values, (0, 0) * (2 - axes[-1]) + (REACH, REACH) * len(axes))
    for axis in axes:
        length = values.shape[axis] - 2 * REACH
        pairs = values.narrow(axis, 0, length + 2) + values.narrow(axis, 1, length + 2)
        values = (pairs.narrow(axis, 0, length) + pairs.narrow(axis, 2, length)).add_(values.narrow(axis, 4, length))
    return values


def _whole(planes: Tensor) -> Tensor:
    """Round the running total in reading order, and return its steps. It overflows, so only their low 24 bits hold."""
    totals = planes.new_empty(*planes.shape[:-2], 1 + planes.shape[-2:].numel(), dtype=torch.int32)
    totals[..., 0], totals[..., 1:] = STEPS // 2, planes.flatten(-2).mul_(STEPS).round_()
    return totals.cumsum_(-1).bitwise_right_shift_(BITS).diff().view(planes.shape)
