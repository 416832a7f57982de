"""Leica LIF, through liffile. Each image of the project is a scene."""

from pathlib import Path
from typing import Any

import numpy as np
from liffile import LifFile

from napari_pamreg.core.stack import Stack
from napari_pamreg.io.lazy import by_plane
from napari_pamreg.io.limits import check_length
from napari_pamreg.io.request import Request
from napari_pamreg.io.units import micrometres, seconds
from napari_pamreg.io.variables import choose_scene

WAVELENGTHS = "λΛ"  # swept in emission, and in excitation
TILES = "M"


def read(path: Path, request: Request) -> Stack:
    file = request.keep_open(LifFile(path))
    images: list[Any] = [image for image in file.images if not image.is_flim and image.ndim > 1]
    index, variables = choose_scene(path, [(image.name, image.shape) for image in images], request.layout.variable)
    image = images[index]
    check_length(path, image.memory_block.offset + image.nbytes)
    leading = image.dims[: -3 if "S" in image.dims else -2]
    data = by_plane(
        path, image.shape, image.dtype, len(leading), lambda at: image.frame(**dict(zip(leading, at, strict=True)))
    )
    along = next((letter for letter in "C" + WAVELENGTHS if letter in image.dims), "C")
    axes = "".join({along: "C", TILES: "I"}.get(name, name if name in "TZYXS" else "Q") for name in image.dims)
    steps = {name: abs(np.diff(image.coords[name][:2]).sum()) for name in "TZYX" if name in image.coords}
    spacing = micrometres({name: (step * 1e6, "um") for name, step in steps.items() if name != "T"}, axes)
    remark = f"{path.name} holds tiles that are not joined. They lie along the axis I; LAS X can merge them."
    remarks = (remark,) if TILES in image.dims else ()
    interval = seconds(steps.get("T"), "s")
    return Stack(data, axes, spacing, _channels(image, along), interval, variables=variables, remarks=remarks)


def _channels(image: Any, along: str) -> tuple[str, ...]:
    """Name channels by their wavelength, or else their dye, or else the colour that they are shown in."""
    if along in WAVELENGTHS:
        return tuple(f"{metres * 1e9:.0f} nm" for metres in image.coords.get(along, ()))
    described = image.xml_element.iterfind("Data/Image/ImageDescription/Channels/ChannelDescription")
    names = tuple(each.findtext("ChannelProperty[Key='DyeName']/Value") or each.get("LUTName") for each in described)
    return names if all(names) else ()
