"""Opening one file with its format's reader. Each format's module, and its library, loads on first use."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from napari_pamreg.core.arrays import as_image
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack, combined
from napari_pamreg.io.limits import decoding
from napari_pamreg.io.paths import BIOIO_PLUGINS, FORMATS, INSTRUMENTS, ending, reader_of
from napari_pamreg.io.request import Request

EVERY_SCENE = "all"  # the variable that stacks a file's scenes
PACKAGES = {
    "slide": "openslide-python openslide-bin",
    "czi": "pylibCZIrw",
    "nd2": "nd2",
    "lif": "liffile",
    "mrc": "mrcfile",
}
"""What the formats of the `formats` extra need."""


def module(kind: str) -> Any:
    return import_module(f"napari_pamreg.io.filetypes.{kind}")


def open_file(path: Path, request: Request) -> Stack:
    """Return a file's image, with its pixels still on disk."""
    with decoding(path):
        kind = reader_of(path)
        if request.layout.shape and kind in (None, *INSTRUMENTS):  # a rig's own .map or .rec has no header
            kind = "raw"
        if request.layout.variable == EVERY_SCENE and kind in (None, "tiff", *INSTRUMENTS):
            return _every_scene(path, request)
        stack = _reader(path, kind)(path, request)
    if isinstance(stack.data, list):
        return stack
    shape = as_image(stack.data, str(path)).shape
    if len(stack.axes) != len(shape):
        raise PamregError(f"{path} is damaged: its axes {stack.axes} do not fit its shape {shape}.")
    channels = stack.channels if len(stack.channels) == dict(zip(stack.axes, shape, strict=True)).get("C") else ()
    return replace(stack, channels=channels, names=stack.names if len(stack.names) == shape[0] else ())


def _reader(path: Path, kind: str | None) -> Callable[[Path, Request], Stack]:
    """Return the format's own reader or, where that is not installed, a bioio plugin that the user has."""
    if kind not in (None, *INSTRUMENTS):
        return module(str(kind)).read
    if kind in PACKAGES:
        with suppress(ImportError):
            return module(kind).read
    with suppress(ImportError):
        if module("bioio").has_plugin(path):
            return module("bioio").read
    if not kind:
        endings = " ".join(suffix for suffix in FORMATS if suffix not in BIOIO_PLUGINS)
        raise PamregError(f"{path} is not a kind of file that can be read: {endings}, or any with a bioio plugin.")
    packages = PACKAGES.get(kind) or f"bioio {BIOIO_PLUGINS[ending(path)]}"
    raise PamregError(f"{path} needs a reader that is not installed. Install it with: pip install {packages}")


def _every_scene(path: Path, request: Request) -> Stack:
    first = open_file(path, request.of_variable(None))
    if not first.variables:
        return first
    return stacked(path, {name: open_file(path, request.of_variable(name)) for name in first.variables})


def stacked(path: Path, parts: dict[str, Stack]) -> Stack:
    """Stack a folder's images or a file's scenes, under their names."""
    parts = {name: part.reordered("YXS") if part.axes == "SYX" else part for name, part in parts.items()}
    first = next(iter(parts))
    for name, part in parts.items():
        if part.axes.rstrip("S") != (axes := parts[first].axes).rstrip("S"):
            raise PamregError(f"{path} is not one stack: {first} has axes {axes}, {name} {part.axes}.")
    remarks = dict.fromkeys(remark for part in parts.values() for remark in part.remarks)
    return replace(combined(parts), names=tuple(parts), remarks=tuple(remarks))
