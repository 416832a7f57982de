"""Finding a job's inputs in folders."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from napari_pamreg.core.axes import JobName
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.opening import EVERY_SCENE, open_file
from napari_pamreg.io.paths import INSTRUMENTS, format_of, images_in, visible
from napari_pamreg.io.recordings import recordings
from napari_pamreg.io.request import Request

RECORDS = ".pamreg-batch"  # the folder of records that marks a batch's output folder


def find_inputs(paths: Iterable[Path], job: JobName, layout: Layout, folder: Path) -> list[Path]:
    """Replace each folder by the inputs in it and below it, other than results. Each recording is listed once."""
    seen = {resolved(folder)}

    def walk(path: Path) -> Iterator[Path]:
        try:
            is_searched = path.is_dir() and not format_of(path)
            members = visible(path) if is_searched else []
            series = set(images_in(path)) if is_searched and job == "sections" and _is_series(path, layout) else set()
        except OSError:  # it is listed, so that its own job fails and says why
            is_searched, members, series = False, [], set()
        if series or not is_searched:
            yield path
        for member in members:
            if member not in series and is_wanted(member):
                yield from walk(member)

    def is_wanted(member: Path) -> bool:
        with suppress(OSError):
            if found := format_of(member):
                return found != "raw" or bool(layout.shape)
            target = resolved(member)
            leads_back = resolved(member.parent).is_relative_to(target)
            if not member.is_dir() or target in seen or leads_back or (member / RECORDS).exists():
                return False
            seen.add(target)
        return True

    return list(recordings(dict.fromkeys(located(each) for path in paths for each in walk(path))))


def scenes_of(source: Path, job: JobName, layout: Layout) -> tuple[str, ...]:
    """Name the scenes of a file that are each a job. Scenes that are single sections belong together, and are not."""
    with suppress(PamregError, OSError):
        if not layout.variable and format_of(source) in ("tiff", *INSTRUMENTS):
            first = _header(source, layout)
            return () if job == "sections" and _is_one_plane(first) else first.variables
    return ()


def resolved(path: Path) -> Path:
    """As `Path.resolve`, which raises for a link that loops before Python 3.13."""
    return Path(os.path.realpath(path))


def located(path: Path) -> Path:
    """Return the full path. A link to a file keeps its own name, which gives the format and the output's name."""
    return resolved(path) if os.path.isdir(path) else resolved(path.parent) / path.name  # noqa: PTH112, never raises


def _is_series(folder: Path, layout: Layout) -> bool:
    """Tell a folder of single sections from a folder of stacks, by its first image that can be read."""
    for path in images_in(folder):
        with suppress(PamregError):
            return _is_one_plane(_header(path, layout.but(variable=None) if layout.variable == EVERY_SCENE else layout))
    return False


def _is_one_plane(stack: Stack) -> bool:
    return set(stack.axes) <= set("YXCS")


def _header(path: Path, layout: Layout) -> Stack:
    """Return what a file says of its image. The pixels cannot be read from it."""
    with ExitStack() as open_files:
        return open_file(path, Request(layout, False, open_files))
