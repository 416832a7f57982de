"""Writing a folder with a TIFF for each section, named after its source and numbered so that they sort in order."""

import json
import re
from dataclasses import replace
from pathlib import Path

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Part
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.paths import INDEX, Compression, stem
from napari_pamreg.io.saving import Writer

FEWEST_DIGITS = 3  # of the number that starts a name
LONGEST_NAME = 60  # characters, which leaves room within the 260 of a path on Windows


def save(path: Path, stack: Stack, compression: Compression, progress: Progress | None) -> None:
    stack = _sections_first(stack)
    count = len(stack.data) if isinstance(stack.data, list) else stack.data.shape[0]
    names = stack.names or ("section" if stack.axes[0] in "ZI" else "frame",) * count
    files = [f"{at:0{max(FEWEST_DIGITS, len(str(count - 1)))}}_{_plain(name)}.tif" for at, name in enumerate(names)]
    path.mkdir()
    for at in tracked(range(count), progress, "Writing"):
        section = _section(stack, at)
        only_cancel = progress and (lambda *_, at=at: progress(at, count, "Writing"))
        Writer.of(path / files[at], section, compression).save(path / files[at], section, only_cancel)
    (path / INDEX).write_text(json.dumps(stack.notes() | {"files": files}), "utf-8")


def _sections_first(stack: Stack) -> Stack:
    axis = next((axis for axis, letter in enumerate(stack.axes) if letter not in "YXCSA"), None)
    if axis is None:
        raise PamregError(f"A folder holds sections or frames, but the axes are {stack.axes}. Give the name an ending.")
    if axis == 0:
        return stack
    return replace(stack, names=()).transposed([axis, *(other for other in range(len(stack.axes)) if other != axis)])


def _section(stack: Stack, at: int) -> Stack:
    is_list = isinstance(stack.data, list)
    data = stack.data[at] if is_list else Part(stack.data, (at,))
    axes = stack.axes[1:][: len(data.shape)]
    own = list(stack.parts.values())[at].spacing if is_list and stack.parts else {}
    spacing = {letter: step for letter, step in {**own, **stack.spacing}.items() if letter in axes}
    return Stack(data, axes, spacing, stack.channels, stack.interval if "T" in axes else None, colormap=stack.colormap)


def _plain(name: str) -> str:
    """Return a name without its ending, and without the characters that some file system forbids."""
    return stem(Path(re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name)))[:LONGEST_NAME]
