"""Choosing the processor, computing on it safely, and batches that fit in its memory."""

import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import DEVICE_NAME

Result = TypeVar("Result")

AUTO_VARIABLE = "PAMREG_DEVICE"  # the environment variable that says what `auto` stands for
NO_GPU_MEMORY = "The GPU has too little free memory. Close other programs that use it, or set the device option to cpu."
# Only CUDA's allocator has an error class for it. MPS, cuFFT, cuBLAS, cuDNN and the CPU raise a RuntimeError in these
# words. cuFFT and cuDNN also call it an internal error when there is no room for a plan.
GPU_IS_FULL = re.compile(r"out of memory|Invalid buffer size|_ALLOC(ATION)?_FAILED|CU(FFT|DNN_STATUS)_INTERNAL_ERROR")
CPU_IS_FULL = "DefaultCPUAllocator"


def gpus() -> list[str]:
    """Name the GPUs that torch sees, in the order in which `auto` tries them."""
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{index}" for index in range(cards)] + ["mps"] * torch.backends.mps.is_available()


def pick_device(name: str = "auto") -> torch.device:
    """Return the named device. `auto` takes the first GPU that works, or else the CPU."""
    if (name := _meant(name)) == "auto":
        return torch.device(_automatic())
    if trouble := trouble_with(name):
        raise PamregError(f"{trouble} Set the device option to auto or cpu.")
    return torch.device(name)


def if_at_hand(name: str) -> str:
    """Return the device that a fit was made on, or `auto` on a computer that cannot use it."""
    return "auto" if name == "auto" or trouble_with(name) else name


def device_notice(name: str) -> str:
    """Say why `auto` computes on the CPU although there is a GPU. Otherwise there is nothing to say."""
    if _meant(name) != "auto" or not gpus() or not all(map(trouble_with, gpus())):
        return ""
    return f"{trouble_with(gpus()[0])} The CPU is used instead."


@cache
def trouble_with(name: str) -> str:
    """Say why a device cannot be used, if so. torch also lists cards that it has no code for, so one kernel is run."""
    if name == "cpu":
        return ""
    if ("cuda:0" if name == "cuda" else name) not in gpus():
        return f"The device {name} is not available on this computer."
    try:
        with _taking_turns(torch.device(name)):
            ones = torch.ones(1, 1, 3, 3, device=name)
            torch.conv2d(ones, ones).item()
    except Exception as error:  # a failed start of CUDA has a class of its own
        if not lacks_memory(error):  # which passes, and which the work reports if it does not
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            return f"torch {torch.__version__} cannot compute on {name}, which may be too old or new for it ({cause})."
    return ""


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return the narrowest float that the hardware computes natively, for running networks."""
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def lacks_memory(error: BaseException) -> bool:
    """Whether torch failed for want of memory, on any device."""
    says_so = isinstance(error, RuntimeError) and (CPU_IS_FULL in str(error) or GPU_IS_FULL.search(str(error)))
    return isinstance(error, torch.OutOfMemoryError) or bool(says_so)


@contextmanager
def computing_on(name: str) -> Iterator[torch.device]:
    """Yield the named device. All work on one belongs in this block, which says plainly when its memory runs out."""
    device = pick_device(name)
    try:
        with _taking_turns(device):
            yield device
    except RuntimeError as error:
        if not lacks_memory(error):
            raise
        raise (MemoryError() if CPU_IS_FULL in str(error) else PamregError(NO_GPU_MEMORY)) from error


def in_batches(
    work: Callable[[slice], Result], count: int, size: int, progress: Progress | None = None, stage: str = ""
) -> Iterator[Result]:
    """Yield `work(batch)` for slices that cover `range(count)`, halving them when the memory runs out.

    So `work` must give the same however the items are cut, and be safe to repeat after it failed halfway.
    """
    start = 0
    while start < count:
        if progress:
            progress(start, count, stage)
        batch = slice(start, min(start + size, count))
        try:
            result = work(batch)
        except RuntimeError as error:
            size = (batch.stop - start) // 2
            if not (size and lacks_memory(error)):
                raise
        else:
            start = batch.stop
            yield result
            continue
        torch.cuda.empty_cache()  # cuFFT cannot use what torch has freed but keeps
    if progress:
        progress(count, count, stage)


def _meant(name: str) -> str:
    meant = (os.getenv(AUTO_VARIABLE) or name) if name == "auto" else name
    if not re.match(DEVICE_NAME, meant):
        culprit = AUTO_VARIABLE if name == "auto" else "device"
        raise PamregError(f"{culprit}={meant!r}: choose auto, cpu, cuda, cuda:N or mps.")
    return meant


@cache
def _automatic() -> str:
    if notice := device_notice("auto"):
        warnings.warn(notice, stacklevel=3)
    return next((name for name in gpus() if not trouble_with(name)), "cpu")


class _OneCallAtATime(TorchFunctionMode):
    """Makes threads take turns at each call of torch, so that a preview need not wait for the end of a run."""

    turn = threading.RLock()

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        with self.turn:
            return function(*arguments, **options or {})


def _taking_turns(device: torch.device) -> Any:
    """MPS ends the whole process if two threads call it at once."""
    return _OneCallAtATime() if device.type == "mps" else nullcontext()
