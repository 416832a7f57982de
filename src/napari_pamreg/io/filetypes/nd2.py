"""Nikon ND2, through nd2. Each stage position is a scene."""

import weakref
from pathlib import Path
from typing import Any

import numpy as np
from nd2 import ND2File

from napari_pamreg.core.stack import Stack
from napari_pamreg.io.lazy import by_plane
from napari_pamreg.io.request import Request
from napari_pamreg.io.units import micrometres, seconds
from napari_pamreg.io.variables import choose_scene


def read(path: Path, request: Request) -> Stack:
    file: Any = request.keep_open(ND2File(path))
    sizes = {letter: size for letter, size in file.sizes.items() if letter != "P"}
    loops = {letter: size for letter, size in file.sizes.items() if letter not in "CYXS"}
    settings = {loop.type: loop.parameters for loop in file.experiment}
    places = [point.name for point in settings["XYPosLoop"].points] if "P" in loops else [None]
    scenes = [(name, tuple(sizes.values())) for name in places]
    position, variables = choose_scene(path, scenes, request.layout.variable)
    is_blue_first = "S" in sizes and not file.is_legacy  # the library gives colours as they are stored

    def frame(index: tuple[int, ...]) -> np.ndarray:
        place = dict(zip(sizes, index, strict=False)) | {"P": position}
        number = np.ravel_multi_index([place[letter] for letter in loops], tuple(loops.values())) if loops else 0
        values = file.read_frame(number)
        return np.array(values[..., ::-1] if is_blue_first else values)

    data = by_plane(path, tuple(sizes.values()), file.dtype, len(set(loops) - {"P"}), frame)
    weakref.finalize(frame, file.close)  # or the library warns of a file that was dropped while open
    axes = "".join(letter if letter in "TZCYXS" else "Q" for letter in sizes)
    channels = file.metadata.channels or []
    calibrated = channels[0].volume.axesCalibrated if channels else (False,) * 3
    steps = {
        letter: (step * known, "um") for letter, step, known in zip("XYZ", file.voxel_size(), calibrated, strict=True)
    }
    period = settings["TimeLoop"].periodMs or settings["TimeLoop"].periodDiff.avg if "TimeLoop" in settings else 0
    names = tuple(channel.channel.name for channel in channels)
    return Stack(data, axes, micrometres(steps, axes), names, seconds(period / 1000, "s"), variables=variables)
