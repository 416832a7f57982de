"""Any other format, through the bioio plugins that the user has installed."""

from pathlib import Path
from typing import Any

from bioio import BioImage
from bioio.plugins import get_plugins

from napari_pamreg.core.stack import Stack
from napari_pamreg.io.lazy import Guarded
from napari_pamreg.io.request import Request
from napari_pamreg.io.standard import squeezed
from napari_pamreg.io.units import micrometres
from napari_pamreg.io.variables import choose_scene


def has_plugin(path: Path) -> bool:
    return path.name.lower().endswith(tuple(get_plugins(use_cache=True)))


def read(path: Path, request: Request) -> Stack:
    image: Any = BioImage(path)
    scene, variables = choose_scene(path, [(name, ()) for name in image.scenes], request.layout.variable)
    image.set_scene(scene)
    axes = "".join(letter if letter in "TZCYXS" else "Q" for letter in image.dims.order)
    spacing = micrometres({letter: (getattr(image.physical_pixel_sizes, letter), "um") for letter in "ZYX"}, axes)
    channels = tuple(map(str, image.channel_names or ()))
    interval = image.time_interval.total_seconds() if image.time_interval else None

    def level(index: int) -> Guarded:
        image.set_resolution_level(index)
        return Guarded(path, image.dask_data)

    data, *levels = map(level, image.resolution_levels)
    return squeezed(Stack(data, axes, spacing, channels, interval, levels=tuple(levels), variables=variables))
