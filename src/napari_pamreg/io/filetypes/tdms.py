"""National Instruments TDMS: a group's channels as rows or, given a shape, their samples folded into it."""

import math
from collections.abc import Sequence
from pathlib import Path
from threading import Lock

import numpy as np
from nptdms import TdmsChannel, TdmsFile

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Box, LazyArray, extent
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.filetypes.raw import ABORTED, cut_short, folded
from napari_pamreg.io.flat import Runs
from napari_pamreg.io.limits import check_size, decoding
from napari_pamreg.io.request import Request
from napari_pamreg.io.variables import choose


class Samples(LazyArray):
    """As many samples of each channel as a shape holds, end to end."""

    def __init__(self, path: Path, channels: Sequence[TdmsChannel], shape: Sequence[int]) -> None:
        super().__init__(shape, np.result_type(*{channel.dtype for channel in channels}))
        check_size(path, shape, self.dtype)
        self.path, self.channels, self.lock = path, channels, Lock()

    def read(self, box: Box) -> np.ndarray:
        runs, values = Runs(box, self.shape), np.empty(extent(box), self.dtype)
        with self.lock, decoding(self.path):
            for index, start in runs:
                values[index] = runs.wanted(self._run(start, start + runs.length))
        return values

    def _run(self, start: int, stop: int) -> np.ndarray:
        length = self.size // len(self.channels)
        touched = range(start // length, math.ceil(stop / length))
        cuts = {at: slice(max(0, start - at * length), min(length, stop - at * length)) for at in touched}
        return np.concatenate([self.channels[at][cut] for at, cut in cuts.items()])


def read(path: Path, request: Request) -> Stack:
    layout, file = request.layout, request.keep_open(TdmsFile.open(path))
    by_channel = (layout.axes or "").startswith("C")
    may_be_aborted = layout.is_open_ended or (by_channel and (layout.shape or "").partition(",")[2].startswith("-"))
    is_truncated = file.file_status.incomplete_final_segment
    if is_truncated and not may_be_aborted:
        raise PamregError(f"{path} is truncated: its last segment is incomplete.{ABORTED}")
    arrays = _arrays(file, layout.variable, is_truncated)
    shapes = {name: (len(channels), min(map(len, channels))) for name, channels in arrays.items()}
    name = choose(path, shapes, layout.variable, vectors=True)
    channels, names = arrays[name], tuple(channel.name for channel in arrays[name])
    if not layout.shape:
        return Stack(Samples(path, channels, shapes[name]), "CT", channels=names)
    shape, count = layout.sizes(math.prod(shapes[name])), sum(map(len, channels))
    by_channel &= len(shape) > 2 and shape[0] == len(channels)
    rest = count - math.prod(shape)
    if rest < 0 or (rest and not (may_be_aborted and (by_channel or len(channels) == 1))):
        raise PamregError(f"{path} has {count:,} samples in {name}, but shape {shape} needs {math.prod(shape):,}.")
    stack = folded(Samples(path, channels, shape))
    if by_channel:
        stack = Stack(stack.data, "C" + stack.axes[1:], channels=names)
    return cut_short(stack, path, f"{rest:,} samples") if rest or is_truncated else stack


def _arrays(file: TdmsFile, variable: str | None, is_truncated: bool) -> dict[str, list[TdmsChannel]]:
    """List each group whose channels are of one length, or were to be, and any other's as `group/channel`."""
    arrays: dict[str, list[TdmsChannel]] = {}
    for group in file.groups():
        channels = [channel for channel in group.channels() if len(channel) and channel.dtype.kind in "iuf"]
        singly = {f"{group.name}/{channel.name}": [channel] for channel in channels}
        even = len({len(channel) for channel in channels}) == 1 or (is_truncated and bool(channels))
        arrays |= {group.name: channels} if even and variable not in singly else singly
    return arrays
