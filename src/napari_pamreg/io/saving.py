"""Choosing the module that writes an output."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.lazy import copy
from napari_pamreg.io.opening import module
from napari_pamreg.io.paths import Compression, writer_of


@dataclass(frozen=True)
class Writer:
    """A format's module, and how it is to compress."""

    kind: str
    compression: Compression

    @classmethod
    def of(cls, path: Path, stack: Stack, compression: Compression) -> Self:
        """Return the writer for this name and stack. What cannot be written is refused here, before any work."""
        kind, is_list = writer_of(path), isinstance(stack.data, list)
        if compression not in get_args(Compression):
            raise PamregError(f"The compression option is one of {', '.join(get_args(Compression))}.")
        if compression != "auto" and kind not in ("tiff", "folder"):
            raise PamregError(f"The compression option is for TIFF files, and {path.name} is not one.")
        if is_list and kind != "folder":
            raise PamregError("The images differ in size or type. Write them to a folder: a name with no ending.")
        if compression == "jpeg" and not is_list and not _suits_jpeg(stack):
            raise PamregError(f"JPEG holds only 8-bit grey or RGB, not {stack.data.dtype} with axes {stack.axes}.")
        if kind == "tiff" and module("tiff.tiled").is_wanted(stack, compression):
            kind = "tiff.tiled"
        return cls(kind, compression)

    @property
    def module(self) -> Any:
        return module(self.kind)

    @property
    def fills_in_place(self) -> bool:
        """Whether the pixels can be put into the file in any order."""
        return hasattr(self.module, "create")

    def suits_strips(self, axes: str) -> bool:
        """Tell whether filling the file is quick. A volume with A after Y or X comes in strips through all planes."""
        in_strips = axes.find("A") > min(axes.find("Y"), axes.find("X"))
        return not in_strips or (self.kind, axes[-1]) == ("npy", "A")

    def create(self, path: Path, stack: Stack, progress: Progress | None) -> AbstractContextManager[Output]:
        options = (self.compression, progress) if self.kind == "tiff.tiled" else ()
        return self.module.create(path, stack, *options)

    def save(self, path: Path, stack: Stack, progress: Progress | None) -> None:
        if self.fills_in_place:
            with self.create(path, stack, progress) as output:
                copy(stack.data, output, progress, stack.axes)
        else:
            self.module.save(path, stack, self.compression, progress)


def _suits_jpeg(stack: Stack) -> bool:
    samples = dict(zip(stack.axes, stack.data.shape, strict=True)).get("S", 1)
    return stack.data.dtype == np.uint8 and samples in (1, 3)
