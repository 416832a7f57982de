"""Correcting frames as they come, from a growing layer or a folder, into an array that grows on disk."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Part
from napari_pamreg.core.lines.live.api import LiveLines
from napari_pamreg.core.lines.recording import SHARED
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.naming import named
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.layout import Layout
from napari_pamreg.jobs.arrivals import Arrivals
from napari_pamreg.jobs.opening import open_stack
from napari_pamreg.viewer import scratch

PAUSE = 0.05  # seconds between looks for a layer's next frame
PAUSES_A_LOOK = 5  # at a folder
QUIET = 1.0  # seconds without a change after which a file is read. What is added to it later is read too.
MOST_FRAMES = 2**31  # of the array on disk, where those that are not written take no room
NO_LAYOUT = "To follow files with no header, first open one with Open raw file."
Feed = Iterator[Stack | str]
"""Yields each frame or, while there is none, what is being waited for."""


class Follower:
    """`corrected` is replaced whole after each frame, so that another thread can show it at any time."""

    def __init__(self, settings: LineSettings) -> None:
        self.live = LiveLines(**dict(settings.but(axes=None)))
        self.corrected: Stack | None = None
        self._store: Any = None

    def run(self, feed: Feed, progress: Progress) -> None:
        """Go on until `progress` raises."""
        for frame in feed:
            if isinstance(frame, Stack):
                self._append(self.live.correct(frame))
            progress(0, 0, f"{self.live.summary()} {frame if isinstance(frame, str) else ''}".strip())
            time.sleep(PAUSE * isinstance(frame, str))

    def _append(self, frame: Stack) -> None:
        count, axes = self.corrected.data.shape[0] if self.corrected else 0, "T" + frame.axes
        if self._store is None:
            self._store = scratch.on_disk((MOST_FRAMES, *frame.data.shape), frame.data.dtype, axes)
        self._store[count] = frame.data
        self.corrected = replace(frame, data=Part(self._store, [slice(0, count + 1)]), axes=axes, names=(), parts={})


def from_layer(stack: Stack, pixels: Callable[[], Any]) -> Feed:
    """Follow an array that gets longer, or is filled from the start. Of a single frame, follow its changes."""
    stack, waiting = named(stack, None, "lines"), "Waiting for the layer's next frame."
    is_series = _is_series(stack.axes)
    first_length, count, last = stack.data.shape[0], 0, np.empty(0)
    while True:
        data = pixels()
        if len(data.shape) != len(stack.axes):
            raise PamregError(f"The layer had the axes {stack.axes}, but its shape is {data.shape}. Follow it again.")
        if is_series:
            has_grown = data.shape[0] > first_length and count == data.shape[0] - 1
            is_there = count < data.shape[0] and (has_grown or _is_written(data, count, stack.axes[1:]))
            yield replace(stack, data=np.array(data[count]), axes=stack.axes[1:], levels=()) if is_there else waiting
            count += is_there
        else:
            earlier, last = last, np.array(data)
            is_new = last.any() and not np.array_equal(last, earlier, equal_nan=True)
            yield replace(stack, data=last, levels=()) if is_new else waiting


def from_folder(folder: Path, layout: Layout) -> Feed:
    """Follow a folder's files in natural order. One that cannot be read, or is of another scan, is left out."""
    arrivals, shape = Arrivals([folder], layout, None, QUIET), None
    seen: dict[Path, str] = {}
    counts = Counter[Path]()  # of the frames that were taken from each file
    trouble: dict[Path, str] = {}
    while True:
        for path, state in [each for each in arrivals.complete().items() if each not in seen.items()]:
            seen[path] = state
            trouble.pop(path, None)
            try:
                for frame in _frames(path, layout, counts[path]):
                    if (shape := shape or frame.data.shape) != frame.data.shape:
                        raise PamregError(f"{path.name} has frames of shape {frame.data.shape}, not {shape}.")
                    counts[path] += 1
                    yield frame
            except PamregError as error:
                trouble[path] = f"Left out: {error}"
        news = [f"Waiting for the next file in {folder.name}.", *list(trouble.values())[-1:]]
        yield from [" ".join([*news, NO_LAYOUT] if arrivals.lacks_layout else news)] * PAUSES_A_LOOK


def _frames(path: Path, layout: Layout, start: int) -> Iterator[Stack]:
    with open_stack(path, "lines", layout) as opened:
        stack = named(opened, None, "lines")
        stack = stack.reordered("T" + stack.axes.replace("T", "")) if "T" in stack.axes else stack
        series, axes = (stack.data, stack.axes[1:]) if _is_series(stack.axes) else ([stack.data], stack.axes)
        for index in range(start, len(series)):
            yield replace(stack, data=np.array(series[index]), axes=axes, levels=())


def _is_series(axes: str) -> bool:
    if "T" in axes[1:]:
        raise PamregError(f"The axes are {axes}, and only a layer whose first axis is time can be followed.")
    return axes[0] not in "YX" + SHARED


def _is_written(data: Any, index: int, axes: str) -> bool:
    """A rig that fills an array of zeros has finished a frame when it reaches the far edges, or a later frame."""
    frame = np.asarray(data[index])
    later = {index + 1, index + 2, data.shape[0] - 1} & set(range(index + 1, data.shape[0]))
    has_edges = all(np.take(frame, -1, axes.index(letter)).any() for letter in "YX")
    return has_edges or any(np.asarray(data[each]).any() for each in later)
