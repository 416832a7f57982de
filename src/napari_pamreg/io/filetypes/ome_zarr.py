"""OME-Zarr. Any version up to 0.5 is read; 0.4, which Fiji, QuPath and napari all open, is written."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.lazy import transposed
from napari_pamreg.core.stack import Stack, unnamed
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.lazy import Guarded
from napari_pamreg.io.standard import SECONDS, converted, micrometres, restored, standard_letters, standardised
from napari_pamreg.io.variables import choose

ORDER = "TCZYX"
TILE = 1024  # pixels along a chunk's side
SMALLEST_PYRAMID = 4096  # pixels along a plane's longer side
COLOURS = ["FF00FF", "00FF00", "00FFFF", "FFFF00"]


def read(path: Path, layout: Layout, as_stored: bool) -> Stack:
    found = dict(_images(zarr.open(path.absolute(), mode="r")))
    shapes = {name: _levels(node)[0].shape for name, node in found.items()}
    node = found[choose(path, shapes, layout.variable)]
    data, *levels = (Guarded(path, level) for level in _levels(node))
    if isinstance(node, zarr.Array):
        return unnamed(data)
    stack = replace(_described(data, _ome(node)), levels=tuple(levels))
    return restored(stack, node.attrs.get("pamreg_axes"), ORDER)


def _ome(group: Any) -> Mapping[str, Any]:
    return group.attrs.get("ome", group.attrs)


def _images(node: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(node, zarr.Array) or "multiscales" in _ome(node):
        yield node.path, node
    else:
        for _, member in sorted(node.members()):
            yield from _images(member)


def _levels(node: Any) -> list[Any]:
    if isinstance(node, zarr.Array):
        return [node]
    return [node[level["path"]] for level in _ome(node)["multiscales"][0]["datasets"]]


def _described(data: Guarded, ome: Mapping[str, Any]) -> Stack:
    pyramid = ome["multiscales"][0]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in pyramid.get("axes", ORDER)]
    letters = "".join(map(_letter, axes))
    scale = np.ones(len(axes))
    for holder in (pyramid["datasets"][0], pyramid):
        for transform in holder.get("coordinateTransformations") or []:
            scale *= transform.get("scale", 1)
    steps = {letter: (step, axis.get("unit")) for letter, step, axis in zip(letters, scale, axes, strict=True)}
    names = tuple(channel.get("label") or "" for channel in (ome.get("omero") or {}).get("channels", []))
    interval = converted(*steps["T"], SECONDS) if "T" in steps else None
    return Stack(data, letters, micrometres(steps, letters), names if all(names) else (), interval)


def _letter(axis: Mapping[str, str]) -> str:
    name = axis["name"].upper()
    return {"time": "T", "channel": "C"}.get(axis.get("type", ""), name if name in set(ORDER) else "Q")


@contextmanager
def create(path: Path, stack: Stack) -> Iterator[Output]:
    stored = standardised(stack, ORDER)
    letters, shape = standard_letters(stack.axes, ORDER), stored.data.shape
    chunk = {"Y": TILE, "X": TILE}
    if "A" in stack.axes:  # whole A-lines arrive a few rows at a time
        chunk = {letters[stack.axes.index("A")]: 256, "Y": 16, "X": 256}
    chunks = [min(size, chunk.get(letter, 1)) for letter, size in zip(stored.axes, shape, strict=True)]
    group = zarr.create_group(path, zarr_format=2)
    levels = [_add_level(group, 0, shape, chunks, stack.data.dtype)]
    yield transposed(levels[0], [stored.axes.index(letter) for letter in letters])
    while max(shape[-2:]) >= SMALLEST_PYRAMID and max(levels[-1].shape[-2:]) > TILE:
        levels.append(_halved(group, len(levels), levels[-1]))
    group.attrs.update({**_metadata(stored, levels), "pamreg_axes": stack.axes})


def _add_level(group: zarr.Group, level: int, shape: Any, chunks: Any, dtype: Any) -> Any:
    keys: Any = {"name": "v2", "separator": "/"}
    return group.create_array(str(level), shape=shape, chunks=tuple(chunks), dtype=dtype, chunk_key_encoding=keys)


def _halved(group: zarr.Group, level: int, larger: Any) -> Any:
    """Keep every other pixel, which makes no new label values."""
    *leading, height, width = larger.shape
    shape = (*leading, (height + 1) // 2, (width + 1) // 2)
    smaller = _add_level(group, level, shape, (*[1] * len(leading), TILE, TILE), larger.dtype)
    for *plane, band in np.ndindex(*leading, -(-shape[-2] // TILE)):
        top = band * TILE
        smaller[*plane, top : top + TILE] = larger[*plane, 2 * top : 2 * (top + TILE) : 2, ::2]
    return smaller


def _metadata(stack: Stack, levels: list[Any]) -> dict[str, Any]:
    steps = {**stack.spacing, **({"T": stack.interval} if stack.interval else {})}
    axes = [
        {"name": letter.lower(), "type": {"T": "time", "C": "channel"}.get(letter, "space")}
        | ({"unit": "second" if letter == "T" else "micrometer"} if letter in steps else {})
        for letter in stack.axes
    ]
    scales = [
        [float(steps.get(letter, 1)) * (2**level if letter in "YX" else 1) for letter in stack.axes]
        for level in range(len(levels))
    ]
    datasets = [
        {"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        for level, scale in enumerate(scales)
    ]
    metadata: dict[str, Any] = {"multiscales": [{"version": "0.4", "axes": axes, "datasets": datasets}]}
    if stack.channels:
        metadata["omero"] = {"channels": [_channel(stack, levels[-1], at) for at in range(len(stack.channels))]}
    return metadata


def _channel(stack: Stack, smallest: Any, index: int) -> dict[str, Any]:
    """Describe a channel. Viewers need a display range with its name, so take that of its middle plane."""
    sizes = zip(stack.axes[:-2], smallest.shape, strict=False)
    plane = np.nan_to_num(smallest[*(index if letter == "C" else size // 2 for letter, size in sizes)])
    low, high = float(plane.min()), float(plane.max())
    window = {"min": low, "max": high, "start": low, "end": high}
    return {"label": stack.channels[index], "color": COLOURS[index % 4], "active": True, "window": window}
