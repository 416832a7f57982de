"""Zeiss CZI, through pylibCZIrw, which joins a scene's tiles and reads its pyramid."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw.czi import open_czi

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.lazy import Pieced
from napari_pamreg.io.pyramid import LARGE, SMALL
from napari_pamreg.io.request import Request
from napari_pamreg.io.units import micrometres, seconds
from napari_pamreg.io.variables import choose_scene

PIECE = 4096  # pixels along the side of what is asked of the library at a time
TYPES = {"Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4", "Bgr24": "u1", "Bgr48": "u2", "Bgr96Float": "f4"}
DIMENSIONS = "BVIRHTZC"  # block, view, illumination, rotation and phase, for which we have no letters, then ours


def read(path: Path, request: Request) -> Stack:
    file = request.keep_open(open_czi(str(path)))
    if len(set(file.pixel_types.values())) > 1:
        raise PamregError(f"{path} has channels of different types. Export those of one type from ZEN.")
    xml = ElementTree.fromstring(file.raw_metadata)
    described = "Metadata/Information/Image/Dimensions"
    boxes = file.scenes_bounding_rectangle_no_pyramid or {None: file.total_bounding_rectangle_no_pyramid}
    names = {scene.get("Index"): scene.get("Name") for scene in xml.iterfind(f"{described}/S/Scenes/Scene")}
    listing = [(names.get(str(scene)), (box.h, box.w)) for scene, box in boxes.items()]
    index, variables = choose_scene(path, listing, request.layout.variable)
    scene, box = list(boxes.items())[index]

    sizes = {letter: size for letter in DIMENSIONS if (size := file.total_bounding_box.get(letter, (0, 1))[1]) > 1}
    factors = [1]
    while max(box.h, box.w) >= LARGE and max(box.h, box.w) > SMALL * factors[-1] and min(box.h, box.w) > factors[-1]:
        factors.append(2 * factors[-1])
    data, *levels = (_level(path, file, scene, box, sizes, factor) for factor in factors)
    axes = ("".join(letter if letter in "TZC" else "Q" for letter in sizes) + "YXS")[: data.ndim]
    metres = {letter: xml.findtext(f"Metadata/Scaling/Items/Distance[@Id='{letter}']/Value") for letter in "ZYX"}
    spacing = micrometres({letter: (float(step or 0) * 1e6, "um") for letter, step in metres.items()}, axes)
    channels = tuple(channel.get("Name", "") for channel in xml.iterfind(f"{described}/Channels/Channel"))
    interval = seconds(xml.findtext(f"{described}/T/Positions/Interval/Increment"), "s")
    channels = channels if all(channels) else ()
    return Stack(data, axes, spacing, channels, interval, levels=tuple(levels), variables=variables)


def _level(path: Path, file: Any, scene: int | None, box: Any, sizes: dict[str, int], factor: int) -> Pieced:
    pixel_type = file.pixel_types[0]
    colour = (3,) if pixel_type.startswith("Bgr") else ()
    background = (1.0, 1.0, 1.0) if pixel_type == "Bgr24" else (0.0, 0.0, 0.0)  # a bright field, between tiles

    def fetch(key: tuple[slice, ...]) -> np.ndarray:
        rows, columns, *samples = key[len(sizes) :]
        x, y, width, height = (
            factor * n for n in (columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)
        )
        plane = {letter: cut.start for letter, cut in zip(sizes, key, strict=False)}
        roi = (box.x + x, box.y + y, width, height)
        values = file.read(roi, plane, scene, zoom=1 / factor, background_pixel=background)
        return values[..., ::-1][..., *samples]

    shape = (*sizes.values(), box.h // factor, box.w // factor, *colour)
    return Pieced(path, shape, TYPES[pixel_type], (*[1] * len(sizes), PIECE, PIECE, *colour), fetch)
