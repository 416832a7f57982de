"""Slide scanners' files, through OpenSlide: RGB with its pyramid, cut to the part that was scanned."""

from pathlib import Path

import numpy as np
from openslide import OpenSlide, OpenSlideCache
from PIL import Image

from napari_pamreg.core.stack import Stack
from napari_pamreg.io.lazy import Pieced
from napari_pamreg.io.request import Request
from napari_pamreg.io.units import micrometres

PIECE = (2048, 2048, 3)  # pixels asked of OpenSlide at a time
_tiles = OpenSlideCache(2**26)  # bytes, shared; by default each slide of a series would keep half as many


def read(path: Path, request: Request) -> Stack:
    slide = request.keep_open(OpenSlide(path))
    slide.set_cache(_tiles)
    data, *levels = (_level(path, slide, index) for index in range(slide.level_count))
    steps = {letter: (slide.properties.get(f"openslide.mpp-{letter.lower()}"), "um") for letter in "YX"}
    return Stack(data, "YXS", micrometres(steps, "YX"), levels=tuple(levels))


def _level(path: Path, slide: OpenSlide, index: int) -> Pieced:
    fields, factor = slide.properties, slide.level_downsamples[index]
    left, top = (int(fields.get(f"openslide.bounds-{name}", 0)) for name in "xy")
    width, height = (
        max(1, int(fields.get(f"openslide.bounds-{name}", full)) * size // full)
        for name, full, size in zip(("width", "height"), slide.dimensions, slide.level_dimensions[index], strict=True)
    )
    background = "#" + fields.get("openslide.background-color", "ffffff")

    def fetch(key: tuple[slice, ...]) -> np.ndarray:
        rows, columns, samples = key
        corner = (left + round(columns.start * factor), top + round(rows.start * factor))
        region = slide.read_region(corner, index, (columns.stop - columns.start, rows.stop - rows.start))
        picture = Image.new("RGB", region.size, background)  # what was not scanned is transparent
        picture.paste(region, mask=region)
        return np.asarray(picture)[..., samples]

    return Pieced(path, (height, width, 3), np.uint8, PIECE, fetch, thread_safe=True)
