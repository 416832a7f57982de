"""Joining the files of a ScanImage acquisition, and giving its channels, slices and frames their own axes."""

import glob
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Part, Stacked
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.filetypes.tiff.metadata import with_resolution
from napari_pamreg.io.filetypes.tiff.pixels import check_complete, opened, page_array
from napari_pamreg.io.filetypes.tiff.scanimage.header import Header, Volume
from napari_pamreg.io.filetypes.tiff.scanimage.rois import fields_of
from napari_pamreg.io.limits import decoding
from napari_pamreg.io.standard import squeezed
from napari_pamreg.io.variables import choose_scene

COUNTED = re.compile(r"(.*_\d+_)(\d+)(\.tiff?)", re.IGNORECASE)  # stem, acquisition's number, then the file's
EVEN = 0.01  # the share by which even steps may differ, since a header rounds its depths


def files_of(path: Path, page: Any) -> list[Path]:
    """Return the files of the acquisition, in order. ScanImage starts a new one after a set number of frames."""
    header, name = Header(page), COUNTED.fullmatch(path.name)
    if not (name and header.number("hScan2D.logFramesPerFile")):
        return [path]
    named = {other: COUNTED.fullmatch(other.name) for other in path.parent.glob(f"{glob.escape(name[1])}*")}
    files = {int(found[2]): other for other, found in named.items() if found and found[1] == name[1]}
    if missing := set(range(min(files), max(files))) - set(files):
        raise PamregError(f"{path} is one file of a series, of which file {min(missing)} is missing.")
    return [files[number] for number in sorted(files)]


def read(path: Path, page: Any, variable: str | None) -> Stack:
    files = files_of(path, page)
    pages, header = _pages(files)
    volume, channels = header.volume(), header.channels()
    frames, left_out = _frames(path, len(pages) / len(channels), _frames_before(files[0], header), volume)

    fields = [field for field in fields_of(path, page, header, volume.slices) if min(field.tops) < len(frames)]
    scenes = [(field.name, field.shape) for field in fields]
    index, variables = choose_scene(path, scenes, variable if len(fields) > 1 else None)
    field = fields[index]
    slices = [at for at in field.tops if at < len(frames)]

    numbers = frames[slices, :, None] * len(channels) + np.arange(len(channels))
    tops = np.broadcast_to(np.array([field.tops[at] for at in slices])[:, None, None], numbers.shape)
    planes = [_cut(pages[number], top, field.shape) for number, top in zip(numbers.flat, tops.flat, strict=True)]
    stack = Stack(Stacked(planes, numbers.shape), "ZTCYX").reordered("TZCYX" if volume.is_fast else "ZTCYX")
    stack = with_resolution(squeezed(stack), page)
    remark = f"{path.name} breaks off within a volume, so {left_out} of its frames were left out."
    return replace(
        stack,
        spacing={**stack.spacing, **field.spacing, **(_z_step(header, volume, slices) if "Z" in stack.axes else {})},
        channels=tuple(f"Channel {number}" for number in channels),
        interval=_interval(header, volume) if "T" in stack.axes else None,
        variables=variables,
        remarks=(remark,) if left_out else (),
    )


def _cut(page: Array, top: int, shape: tuple[int, int]) -> Array:
    return page if page.shape == shape else Part(page, np.s_[top : top + shape[0], : shape[1]])


def _frames_before(first: Path, header: Header) -> int:
    """Return how many frames went into earlier files of the acquisition, which the user has not kept."""
    name = COUNTED.fullmatch(first.name)
    is_continued = name and int(name[2]) > 1 and header.number("hScan2D.logFramesPerFile")
    return int(max(0, header.number("frame number") - 1)) // header.averaged() if is_continued else 0


def _pages(files: list[Path]) -> tuple[list[Array], Header]:
    """Return the pages of all the files, and the first file's header."""
    pages: list[Array] = []
    headers: list[Header] = []
    for path in files:
        with decoding(path), opened(path) as file:
            check_complete(path, file)
            headers.append(Header(file.pages.first))
            numbers = [header.number("frame number") for header in headers[-2:]]
            if len(numbers) > 1 and 0 < numbers[1] <= numbers[0]:
                raise PamregError(f"{path} is named as if it went on from the file before, but starts anew. Rename it.")
            pages += [page_array(page, file.pages.first.shape) for page in file.series[0]]
    return pages, headers[0]


def _frames(path: Path, count: float, before: int, volume: Volume) -> tuple[np.ndarray, int]:
    """Return the numbers of the frames of each slice, as (Z, T), and how many frames of a slice have no place.

    Only whole volumes are kept or, if the first is not whole, its whole slices. `before` frames are in files that
    are not there, and `count` has a fraction if the last frame lacks a channel.
    """
    slices, repeats, period, _ = volume
    start = -before % period
    if (available := int(count) - start) < 1:
        raise PamregError(f"{path} holds no whole frame from the start of a volume. Are earlier files missing?")
    volumes = (available + period - slices * repeats) // period
    if not volumes:
        volumes, slices, repeats = 1, max(1, available // repeats), min(repeats, available)
    at, turn, repeat = np.ogrid[:slices, :volumes, :repeats]
    frames = (start + turn * period + at * repeats + repeat).reshape(slices, -1)
    is_flyback = (before + np.arange(np.ceil(count))) % period >= volume.slices * volume.repeats
    return frames, int(np.count_nonzero(~is_flyback)) - frames.size


def _z_step(header: Header, volume: Volume, slices: list[int]) -> dict[str, float]:
    """Return the step between the slices, if it is even."""
    depths = np.ravel(header.get("hStackManager.zs") or 0)
    if len(depths) >= volume.slices:
        steps = np.diff(depths[np.multiply(slices, len(depths)) // volume.slices])
    else:
        steps = np.diff(slices) * header.number("z step")
    return {"Z": abs(float(steps.mean()))} if steps[0] and np.allclose(steps, steps[0], rtol=EVEN) else {}


def _interval(header: Header, volume: Volume) -> float | None:
    """Return the seconds between the frames of a slice, if they are even."""
    is_even = volume.repeats == 1 if volume.is_fast else volume.slices == 1
    rate = header.number("frame rate")
    return volume.period * header.averaged() / rate if rate and is_even else None
