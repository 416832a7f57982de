"""Where each dialect of TIFF keeps its pixel size, channel names and frame order."""

import re
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPageSeries, matlabstr2py

from napari_pamreg.core.stack import Stack
from napari_pamreg.io.units import micrometres, seconds

AXES_NOTE = "napari-pamreg axes: "
COARSEST_TAGGED_PIXEL = 40.0  # micrometres; a resolution of 600 dpi or less is a setting for printers


def with_resolution(stack: Stack, page: Any) -> Stack:
    if page.resolutionunit == RESUNIT.NONE:
        return stack
    counts = zip("XY", page.get_resolution(RESUNIT.MICROMETER), strict=True)
    return replace(stack, spacing={letter: 1 / count for letter, count in counts if count * COARSEST_TAGGED_PIXEL > 1})


def noted_axes(file: TiffFile, index: int) -> str | None:
    """Return the axes that an image had before we wrote it in the format's own order."""
    if file.series[index].kind != "ome":
        return (file.imagej_metadata or {}).get("pamreg_axes")
    note = re.fullmatch(f"{AXES_NOTE}([A-Z]+)", _ome_image(file, index).findtext("{*}Description", ""))
    return note[1] if note else None


def with_imagej(stack: Stack, file: TiffFile) -> Stack:
    fields = file.imagej_metadata or {}
    unit = fields.get("unit")
    x, y = (1 / count if count else 0 for count in file.pages.first.resolution)
    steps = {"Y": (y, fields.get("yunit", unit)), "X": (x, unit)}
    steps["Z"] = (fields.get("spacing", 1), fields.get("zunit", unit))  # ImageJ leaves out a step of 1
    labels, count = fields.get("Labels", []), fields.get("channels", 1)
    labels = [labels] if isinstance(labels, str) else labels
    repeats = "C" in stack.axes and all(label == labels[at % count] for at, label in enumerate(labels))
    return replace(
        stack,
        spacing=micrometres(steps, stack.axes),
        channels=tuple(labels[:count]) if repeats else (),
        interval=seconds(fields.get("finterval"), fields.get("tunit", "s")),
    )


def _ome_image(file: TiffFile, index: int) -> ElementTree.Element:
    return ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image")[index]


def with_ome(stack: Stack, file: TiffFile, index: int) -> Stack:
    pixels = _ome_image(file, index).findall("{*}Pixels")[0]
    steps = {
        letter: (pixels.get(f"PhysicalSize{letter}"), pixels.get(f"PhysicalSize{letter}Unit", "um")) for letter in "ZYX"
    }
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return replace(
        stack,
        spacing=micrometres(steps, stack.axes),
        channels=names if "C" in stack.axes and all(names) else (),
        interval=seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")),
    )


def scanimage_frames(series: TiffPageSeries) -> tuple[dict[str, int], tuple[str, ...]]:
    """Return the sizes of the axes along which ScanImage interleaved its pages, and the channels' names."""
    page = series.keyframe
    settings = dict(re.findall(r"(\w+\.\w+) ?= ?([^\r\n]*)", f"{page.software}\n{page.description}"))

    def setting(*names: str) -> Any:
        return next((matlabstr2py(settings[name]) for name in names if name in settings), None)

    saved = settings.get("hChannels.channelSave") or settings.get("SI5.channelsSave")
    numbers = re.findall(r"\d+", saved or settings.get("SI4.channelsSave", ""))
    numbers = numbers or [str(number) for number in range(1, 5) if setting(f"acq.savingChannel{number}")]
    channels = max(1, len(numbers))
    frames = -(-len(series) // channels)
    slices = setting("hStackManager.actualNumSlices", "hStackManager.numSlices", "acq.numberOfZSlices") or 1
    if fast := setting("hFastZ.enable"):
        slices = setting("hStackManager.numFramesPerVolumeWithFlyback", "hFastZ.numFramesPerVolume") or slices
    if slices == 1 or frames % slices:
        sizes = {"I": frames}
    else:
        sizes = {"T": frames // slices, "Z": slices} if fast else {"Z": slices, "T": frames // slices}
    sizes = {letter: size for letter, size in (sizes | {"C": channels}).items() if size > 1}
    return sizes, tuple(f"Channel {number}" for number in numbers) if channels > 1 else ()
