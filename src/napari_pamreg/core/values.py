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
    """Round down, add up the fractions in reading order, and give a count to each pixel at which they make one."""
    nudged = planes.flatten(-2).add_(0.5 / STEPS)  # so that 99.9999 is 100
    whole = nudged.floor()
    fractions = nudged.sub_(whole).mul_(STEPS).int()
    carried = fractions.cumsum(-1, dtype=torch.int32).add_(STEPS // 2).bitwise_and_(STEPS - 1)
    # Where less is carried on than was just added, a count was made. The sign bit tells that quicker than a comparison.
    return whole.sub_(carried.sub_(fractions).bitwise_right_shift_(31)).view(planes.shape)
