"""What a plain TIFF's tags, and ImageJ's description, say of the pixel size and the names."""

import json
from dataclasses import replace
from typing import Any

from tifffile import RESUNIT, TiffFile

from napari_pamreg.core.stack import Stack
from napari_pamreg.io.units import micrometres, seconds

COARSEST_TAGGED_PIXEL = 40.0  # micrometres; a resolution of 600 dpi or less is a setting for printers
NAMES_INFO = "napari-pamreg names: "  # starts ImageJ's Info text


def with_resolution(stack: Stack, page: Any) -> Stack:
    if page.resolutionunit == RESUNIT.NONE:
        return stack
    counts = zip("XY", page.get_resolution(RESUNIT.MICROMETER), strict=True)
    return replace(stack, spacing={letter: 1 / count for letter, count in counts if count * COARSEST_TAGGED_PIXEL > 1})


def with_imagej(stack: Stack, file: TiffFile) -> Stack:
    fields, page = file.imagej_metadata or {}, file.pages.first
    unit = fields.get("unit")
    in_centimetres = unit == "um" and page.resolutionunit == RESUNIT.CENTIMETER  # ImageJ's rule for Micro-Manager
    counts = page.get_resolution(RESUNIT.MICROMETER) if in_centimetres else page.resolution
    x, y = (1 / count if count else 0 for count in counts)
    steps = {"Y": (y, fields.get("yunit", unit)), "X": (x, unit)}
    steps["Z"] = (fields.get("spacing", 1), fields.get("zunit", unit))  # ImageJ leaves out a step of 1
    labels, count = fields.get("Labels", []), fields.get("channels", 1)
    labels = [labels] if isinstance(labels, str) else labels
    repeats = "C" in stack.axes and all(label == labels[at % count] for at, label in enumerate(labels))
    if (info := fields.get("Info", "")).startswith(NAMES_INFO):
        names = json.loads(info.removeprefix(NAMES_INFO))
    else:  # Fiji labels each slice of an imported sequence with its file's name, then any notes
        names = [label.split("\n")[0] for label in labels] if "C" not in stack.axes and all(labels) else []
    return replace(
        stack,
        spacing=micrometres(steps, stack.axes),
        channels=tuple(labels[:count]) if repeats else (),
        interval=seconds(fields.get("finterval"), fields.get("tunit", "s")),
        names=tuple(names),
    )
