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
    _keep_within(planes, lowest, highest, across)
    if np.dtype(dtype).kind == "f":
        return planes.cpu().numpy().astype(dtype, copy=False)
    if np.dtype(dtype).itemsize <= 2:
        return _whole(planes).cpu().numpy().astype(dtype)
    floor = planes.floor()
    return cast(floor.add_(_whole(planes.sub_(floor)).to(torch.int8)).cpu().numpy(), dtype)


def _keep_within(planes: Tensor, low: Tensor, high: Tensor, across: bool) -> None:
    """Clip to the range, and pass what was cut off to the pixels nearby, by how much room each has for it."""
    height, width = planes.shape[-2:]
    sheets = planes.view(-1, height, width) if across else planes.view(1, -1, width)
    low, high = (limit.expand(*planes.shape[:-1], 1).reshape(len(sheets), -1, 1) for limit in (low, high))
    axes = (1, 2) if across else (2,)
    within = sheets.amin(2, True) >= low, sheets.amax(2, True) <= high  # a row with NaN passes neither
    rows = _nearby((~(within[0] & within[1])).sum(0, True), axes[:-1]).view(-1).nonzero()[:, 0]
    if not len(rows):
        return
    values, low, high = (each.index_select(1, rows) for each in (sheets, low, high))
    clipped = values.maximum(low).minimum(high)
    excess, result = values.sub_(clipped).nan_to_num_(0, 0, 0), clipped.clone()
    for limit, cut, is_within in zip((low, high), (excess.clamp(max=0), excess.clamp(min=0)), within, strict=True):
        if not is_within.all():
            room = (limit - clipped).nan_to_num_(0, 0, 0)
            share = cut.div_(_nearby(room, axes)).nan_to_num_(0, 0, 0).clamp_(max=1)
            result.addcmul_(room, _nearby(share, axes))
    sheets.index_copy_(1, rows, result.maximum(low).minimum(high))


def _nearby(values: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Return the sum of the values within REACH of each, along these axes."""
    for axis in axes:
        single, values = values, values.clone()
        for step in range(1, min(REACH + 1, values.shape[axis])):
            length = values.shape[axis] - step
            values.narrow(axis, 0, length).add_(single.narrow(axis, step, length))
            values.narrow(axis, step, length).add_(single.narrow(axis, 0, length))
    return values


def _whole(planes: Tensor) -> Tensor:
    """Round the running total in reading order, and return its steps. It overflows, so only their low 24 bits hold."""
    totals = planes.new_empty(*planes.shape[:-2], 1 + planes.shape[-2:].numel(), dtype=torch.int32)
    totals[..., 0], totals[..., 1:] = STEPS // 2, planes.flatten(-2).mul_(STEPS).round_()
    return totals.cumsum_(-1).bitwise_right_shift_(BITS).diff().view(planes.shape)
