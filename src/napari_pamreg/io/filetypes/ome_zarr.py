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
from napari_pamreg.io.lazy import Guarded
from napari_pamreg.io.pyramid import pyramid
from napari_pamreg.io.request import Request
from napari_pamreg.io.standard import restored, standard_letters, standardised
from napari_pamreg.io.units import micrometres, seconds
from napari_pamreg.io.variables import choose

ORDER = "TCZYX"
TILE = 1024  # pixels along a chunk's side
A_LINE_CHUNK = {"A": 256, "Y": 16, "X": 256}  # samples; whole A-lines arrive a few rows at a time
COLOURS = ["FF00FF", "00FF00", "00FFFF", "FFFF00"]


def read(path: Path, request: Request) -> Stack:
    found = dict(_images(zarr.open(path.absolute(), mode="r")))
    shapes = {name: _levels(node)[0].shape for name, node in found.items()}
    node = found[choose(path, shapes, request.layout.variable)]
    data, *levels = (Guarded(path, level) for level in _levels(node))
    if isinstance(node, zarr.Array):
        return unnamed(data)
    names, planes = (tuple(node.attrs.get(f"pamreg_{key}", ())) for key in ("names", "planes"))
    stack = replace(_described(data, _ome(node)), levels=tuple(levels), names=names, planes=planes)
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
    image = ome["multiscales"][0]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", ORDER)]
    letters = "".join(map(_letter, axes))
    scale = np.ones(len(axes))
    for holder in (image["datasets"][0], image):
        for transform in holder.get("coordinateTransformations") or []:
            scale *= transform.get("scale", 1)
    steps = {letter: (step, axis.get("unit")) for letter, step, axis in zip(letters, scale, axes, strict=True)}
    names = tuple(channel.get("label") or "" for channel in (ome.get("omero") or {}).get("channels", []))
    interval = seconds(*steps["T"]) if "T" in steps else None
    return Stack(data, letters, micrometres(steps, letters), names if all(names) else (), interval)


def _letter(axis: Mapping[str, str]) -> str:
    name = axis["name"].upper()
    return {"time": "T", "channel": "C"}.get(axis.get("type", ""), name if name in set(ORDER) else "Q")


@contextmanager
def create(path: Path, stack: Stack) -> Iterator[Output]:
    stored = standardised(stack, ORDER)
    letters = standard_letters(stack.axes, ORDER)
    order = [stored.axes.index(letter) for letter in letters]
    chunk = A_LINE_CHUNK if "A" in stack.axes else {"Y": TILE, "X": TILE}
    sizes = [chunk.get(stack.axes[letters.index(letter)], 1) for letter in stored.axes]
    group = zarr.create_group(path, zarr_format=2)

    def add_level(shape: tuple[int, ...]) -> Any:
        keys: Any = {"name": "v2", "separator": "/"}
        chunks, name = tuple(map(min, shape, sizes)), str(len(group))
        return group.create_array(name, shape=shape, chunks=chunks, dtype=stack.data.dtype, chunk_key_encoding=keys)

    full = add_level(stored.data.shape)
    yield transposed(full, order)
    levels = [full] if "A" in stack.axes else pyramid(full, stored.axes, add_level)
    group.attrs.update(
        {
            **_metadata(stored, levels),
            "pamreg_axes": stack.axes,
            "pamreg_names": stack.names,
            "pamreg_planes": stack.planes,
        }
    )


def _metadata(stack: Stack, levels: list[Any]) -> dict[str, Any]:
    from yaozarrs import DimSpec, v04  # only writing needs it

    known = {letter: {"scale": step, "unit": "micrometer"} for letter, step in stack.spacing.items()}
    known |= {"T": {"scale": stack.interval, "unit": "second"}} if stack.interval else {}
    halved = {letter: 2 if letter in "YX" else 1 for letter in stack.axes}
    axes = [DimSpec(name=letter.lower(), scale_factor=halved[letter], **known.get(letter, {})) for letter in stack.axes]
    image = v04.Image(multiscales=[v04.Multiscale.from_dims(axes, n_levels=len(levels))])
    metadata = image.model_dump(mode="json", exclude_none=True)
    if stack.channels:
        metadata["omero"] = {"channels": [_channel(stack, levels[-1], at) for at in range(len(stack.channels))]}
    return metadata


def _channel(stack: Stack, smallest: Any, index: int) -> dict[str, Any]:
    """Describe a channel. Viewers need a display range with its name, so take that of its middle plane."""
    sizes = zip(stack.axes[:-2], smallest.shape, strict=False)
    plane = np.nan_to_num(smallest[*(index if letter == "C" else size // 2 for letter, size in sizes)])
    low, high = float(plane.min()), float(plane.max())
    window = {"min": low, "max": high, "start": low, "end": high}
    return {"label": stack.channels[index], "color": COLOURS[index % len(COLOURS)], "active": True, "window": window}
