"""Choosing the processor, its fast number format, and batches that fit in its memory."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress

Result = TypeVar("Result")


def pick_device(name: str = "auto") -> torch.device:
    """Return the named device. `auto` takes CUDA, then Apple's MPS, then the CPU."""
    counts = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    device = torch.device(next(kind for kind in counts if counts[kind]) if name == "auto" else name)
    if (device.index or 0) >= counts[device.type]:
        raise PamregError(f"The device {name} is not available on this computer. Choose auto or cpu.")
    return device


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return the narrowest float that the hardware computes natively, for running networks."""
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def in_batches(
    work: Callable[[slice], Result], count: int, size: int, progress: Progress | None = None, stage: str = ""
) -> Iterator[Result]:
    """Yield `work(batch)` for slices that cover `range(count)`, halving them when the GPU's memory runs out."""
    start = 0
    while start < count:
        if progress:
            progress(start, count, stage)
        batch = slice(start, min(start + size, count))
        try:
            result = work(batch)
        except torch.OutOfMemoryError:
            if batch.stop - start == 1:
                raise PamregError("The GPU has too little free memory for one image. Choose device cpu.") from None
            size = (batch.stop - start) // 2
            continue
        start = batch.stop
        yield result
    if progress:
        progress(count, count, stage)
