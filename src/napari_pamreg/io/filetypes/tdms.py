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
from napari_pamreg.io.filetypes.raw import folded
from napari_pamreg.io.flat import Runs
from napari_pamreg.io.limits import check_size, decoding
from napari_pamreg.io.request import Request
from napari_pamreg.io.variables import choose


class Samples(LazyArray):
    """Channels of one length, end to end, in a shape."""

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
        length = len(self.channels[0])
        touched = range(start // length, math.ceil(stop / length))
        return np.concatenate([self.channels[at][max(0, start - at * length) : stop - at * length] for at in touched])


def read(path: Path, request: Request) -> Stack:
    layout, file = request.layout, request.keep_open(TdmsFile.open(path))
    if file.file_status.incomplete_final_segment:
        raise PamregError(f"{path} is truncated: its last segment is incomplete.")
    arrays = _arrays(file, layout.variable)
    shapes = {name: (len(channels), len(channels[0])) for name, channels in arrays.items()}
    name = choose(path, shapes, layout.variable, vectors=True)
    names, count = tuple(channel.name for channel in arrays[name]), math.prod(shapes[name])
    if not layout.shape:
        return Stack(Samples(path, arrays[name], shapes[name]), "CT", channels=names)
    shape = layout.sizes(count)
    if math.prod(shape) != count:
        raise PamregError(f"{path} has {count:,} samples in {name}, but shape {shape} needs {math.prod(shape):,}.")
    stack = folded(Samples(path, arrays[name], shape))
    if len(shape) > 2 and shape[0] == len(names) and (layout.axes or "").startswith("C"):
        return Stack(stack.data, "C" + stack.axes[1:], channels=names)
    return stack


def _arrays(file: TdmsFile, variable: str | None) -> dict[str, list[TdmsChannel]]:
    """List each group whose channels are of one length, and the channels of any other as `group/channel`."""
    arrays: dict[str, list[TdmsChannel]] = {}
    for group in file.groups():
        channels = [channel for channel in group.channels() if len(channel) and channel.dtype.kind in "iuf"]
        singly = {f"{group.name}/{channel.name}": [channel] for channel in channels}
        even = len({len(channel) for channel in channels}) == 1
        arrays |= {group.name: channels} if even and variable not in singly else singly
    return arrays
