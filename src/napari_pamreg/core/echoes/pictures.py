"""Projecting volumes of A-lines, a strip at a time."""

import itertools
import math
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from napari_pamreg.core.echoes.envelope import peaks
from napari_pamreg.core.echoes.pulse import Pulse
from napari_pamreg.core.lazy import LazyArray, Mapped
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.threads import side_by_side

STRIP = 2**23  # samples that are read at once
LARGEST_IN_MEMORY = 2**24  # pixels of a picture or a series of them

Empty = Callable[[tuple[int, ...]], Any]
"""Makes a float32 array of a shape, to be filled."""


def in_memory(shape: tuple[int, ...]) -> np.ndarray:
    return np.empty(shape, np.float32)


def in_memory_or_on_disk(shape: tuple[int, ...]) -> Any:
    """A long series goes into a temporary file, which lasts as long as the array."""
    if math.prod(shape) <= LARGEST_IN_MEMORY:
        return in_memory(shape)
    import h5py

    return h5py.File(tempfile.TemporaryFile(), "w").create_dataset("pixels", shape, np.float32)


@dataclass(frozen=True, eq=False)
class Pictures:
    """The strongest echo in each A-line of a volume. The arrays are float32, with all of its axes but A.

    Attributes
    ----------
    amplitude
        The peak of the envelope, above the baseline, in the volume's own units.
    depth
        Where that peak lies, in samples from the start of the A-line. It means nothing where there is only noise.
    depth_step
        Micrometres a sample, if known.
    pulse
        What the echoes are like. `pulse.gate` is the first sample that was looked at.
    """

    amplitude: Any = field(repr=False)
    depth: Any = field(repr=False)
    depth_step: float | None
    pulse: Pulse
    like: Stack = field(repr=False)  # their axes, pixel size and channels

    @classmethod
    def of(cls, volumes: Stack, pulse: Pulse, progress: Progress | None = None, empty: Empty = in_memory) -> Self:
        data, axes = volumes.data, volumes.axes
        along = axes.index("A")
        shape = (*data.shape[:along], *data.shape[along + 1 :])
        amplitude, depth = empty(shape), empty(shape)

        def projected(strip: np.ndarray) -> np.ndarray:
            traces = np.moveaxis(strip, along, -1)
            return peaks(traces.reshape(-1, traces.shape[-1]), pulse).reshape(2, *traces.shape[:-1])

        keys = _strips(data.shape, axes)
        with closing(side_by_side(projected, (np.asarray(data[key]) for key in keys))) as found:
            for key in tracked(keys, progress, "Projecting"):
                plane = key[:along] + key[along + 1 :]
                amplitude[plane], depth[plane] = next(found)
        spacing = {letter: step for letter, step in volumes.spacing.items() if letter != "A"}
        like = Stack(LazyArray(shape, np.float32), axes.replace("A", ""), spacing, volumes.channels, volumes.interval)
        return cls(amplitude, depth, volumes.spacing.get("A"), pulse, like)

    @property
    def axes(self) -> str:
        return self.like.axes

    @property
    def depth_unit(self) -> str:
        return "µm" if self.depth_step else "samples"

    def stacks(self) -> tuple[Stack, Stack]:
        """Return the amplitude and the depth with their axes and pixel size. This depth is in `depth_unit`."""
        in_unit = partial(np.multiply, np.float32(self.depth_step or 1))
        depth = in_unit(self.depth) if isinstance(self.depth, np.ndarray) else Mapped(self.depth, in_unit)
        return replace(self.like, data=self.amplitude), replace(self.like, data=depth)


def _strips(shape: tuple[int, ...], axes: str) -> list[tuple[slice, ...]]:
    """Cut each volume across the slower axis of its plane, which is how a file is read soonest."""
    slower = min("YX", key=axes.index)
    across = math.prod(size for letter, size in zip(axes, shape, strict=True) if letter in "YXCSA" and letter != slower)
    cuts = []
    for letter, size in zip(axes, shape, strict=True):
        step = max(1, STRIP // across) if letter == slower else size if letter in "YXCSA" else 1
        cuts.append([slice(start, start + step) for start in range(0, size, step)])
    return list(itertools.product(*cuts))
