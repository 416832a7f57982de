"""Working through frames a batch at a time, on all cores. No result may depend on how the frames were cut."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.device import in_batches
from napari_pamreg.core.lines.scanlines import batch_size
from napari_pamreg.core.threads import side_by_side

Result = TypeVar("Result")


def cuts(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def halving(work: Callable[[slice], Result], batch: slice) -> list[Result]:
    """Return `[work(batch)]`, or the results of its parts if the memory runs out."""
    start, count = batch.start, batch.stop - batch.start
    return list(in_batches(lambda part: work(slice(start + part.start, start + part.stop)), count, count))


def batchwise(work: Callable[[slice], Result], frames: Tensor, count: int | None = None) -> list[Result]:
    """Return `work(batch)` for slices that cover the frames, or `count` others of their size."""
    batches = cuts(len(frames) if count is None else count, batch_size(frames))
    return list(chain.from_iterable(side_by_side(partial(halving, work), batches, frames.device)))


def joined(work: Callable[[slice], Tensor], frames: Tensor, count: int | None = None) -> Tensor:
    """The same, with the results end to end."""
    parts = batchwise(work, frames, count)
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def shaped_like(pictures: np.ndarray, device: torch.device) -> Tensor:
    """Return what stands for pictures that are still on the host, as the `frames` of `batchwise`."""
    return torch.empty((), device=device).expand(pictures.shape)


def on_host(batches: list[list[Tensor]]) -> list[np.ndarray]:
    """Join each batch's (frame, any) results, and bring them all from the device in one transfer."""
    ends = np.cumsum([result.shape[1] for result in batches[0]])
    return np.split(torch.cat([torch.cat(results, 1) for results in batches]).cpu().numpy(), ends[:-1], 1)
