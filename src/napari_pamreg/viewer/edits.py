"""Noticing that a layer's pixels were changed in place, which napari does not announce."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import zarr
from napari.components import Dims
from napari.layers import Layer
from zarr.storage import LocalStore, MemoryStore

from napari_pamreg.core.lazy import LazyArray
from napari_pamreg.viewer.grid import Grid

MOST_PIXELS = 2**22  # that are read in one look, which takes a few milliseconds
SAMPLED = 2**17  # pixels, from all over a larger array


@dataclass
class _Seen:
    revision: int = 0
    digests: dict[tuple[int | None, ...], int] = field(default_factory=dict)  # of the whole, and by plane
    is_due: bool = True

    def note_event(self, event: Any) -> None:
        self.is_due = True
        if event.type == "data" and not self.digests:  # its pixels cannot tell
            self.start_afresh()

    def start_afresh(self) -> None:
        self.revision += 1
        self.digests.clear()


_seen: WeakKeyDictionary[Layer, _Seen] = WeakKeyDictionary()


def revision(layer: Layer) -> int:
    """Return a number that rises whenever `look` finds the layer's pixels changed."""
    return _seen[layer].revision if layer in _seen else 0


def look(layers: Sequence[Layer], dims: Dims, *, again: bool = False) -> bool:
    """Tell whether any of the layers has changed. One that was not redrawn since is only looked at `again`."""
    has_changed = False
    for layer in layers:
        if (seen := _seen.get(layer)) is None:
            seen = _seen[layer] = _Seen()
            for emitter in (layer.events.data, layer.events.set_data, dims.events.point):
                emitter.connect(seen.note_event)
        if seen.is_due or again:
            digests = _digests(layer, dims, MOST_PIXELS // len(layers), seen.is_due)
            if any(seen.digests.get(key, digest) != digest for key, digest in digests.items()):
                seen.start_afresh()
                has_changed = True
            seen.digests |= digests
            seen.is_due = False
    return has_changed


def _digests(layer: Any, dims: Dims, most: int, was_drawn: bool) -> dict[tuple[int | None, ...], int]:
    """Sum up all of a modest array. Of a large one, sum up the plane in view and a sample of the rest."""
    data = layer.data[-1] if layer.multiscale else layer.data
    in_memory = isinstance(data, np.ndarray) and not isinstance(data.base, np.memmap) and type(data) is not np.memmap
    if in_memory and data.size <= most:
        return {(): _digest(data, most)}
    digests: dict[tuple[int | None, ...], int] = {(): _digest(data, min(most, SAMPLED))} if in_memory else {}
    shown = [axis - dims.ndim + layer.ndim for axis in dims.displayed]
    position = zip(Grid.of(layer).position(dims), data.shape, strict=False)
    plane = tuple(None if axis in shown else min(max(0, at), size - 1) for axis, (at, size) in enumerate(position))
    size = math.prod(size for at, size in zip(plane, data.shape, strict=False) if at is None)
    if isinstance(data, np.ndarray) or (size <= most and _is_worth_reading(data, was_drawn)):
        digests[plane] = _digest(np.asarray(data[tuple(slice(None) if at is None else at for at in plane)]), most)
    return digests


def _is_worth_reading(data: Any, was_drawn: bool) -> bool:
    """Our own files and dask's arrays do not change. Others may be slow, so they are read only when napari does."""
    if isinstance(data, zarr.Array):
        return isinstance(data.store, LocalStore | MemoryStore)
    return was_drawn and not (isinstance(data, LazyArray) or hasattr(data, "dask"))


def _digest(pixels: np.ndarray, most: int) -> int:
    step = -(-pixels.size // most) | 1  # odd, so that it does not stay on one column or one direction
    return zlib.crc32((pixels.ravel() if step == 1 else pixels.flat[::step]).data)
