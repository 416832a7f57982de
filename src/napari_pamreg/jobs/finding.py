"""Finding a job's inputs in folders."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from napari_pamreg.core.axes import JobName
from napari_pamreg.core.errors import PamregError
from napari_pamreg.io.formats import read
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import format_of, images_in, natural_key, visible

RECORDS = ".pamreg-batch"  # the folder of records that marks a batch's output folder


def find_inputs(paths: Iterable[Path], job: JobName, layout: Layout, folder: Path) -> list[Path]:
    """Replace each folder by the inputs in it and below it, other than results. Each is listed once."""
    seen = {folder.resolve()}

    def walk(path: Path) -> Iterator[Path]:
        if not path.is_dir() or format_of(path):
            yield path
            return
        series = images_in(path) if job == "sections" and _is_series(path, layout) else []
        if series:
            yield path
        for member in sorted(set(visible(path)) - set(series), key=natural_key):
            if found := format_of(member):
                if found != "raw" or layout.shape:
                    yield member
            elif member.is_dir() and member.resolve() not in seen and not (member / RECORDS).exists():
                seen.add(member.resolve())
                yield from walk(member)

    found = (each for path in paths for each in walk(path))
    # A link to a file keeps its own name, which gives the format and the output's name.
    return list(dict.fromkeys(each.resolve() if each.is_dir() else each.parent.resolve() / each.name for each in found))


def _is_series(folder: Path, layout: Layout) -> bool:
    """Tell a folder of single sections from a folder of stacks, by its first image that can be read."""
    for path in images_in(folder):
        with suppress(PamregError):
            return set(read(path, variable=layout.variable, lazy=True).axes) <= set("YXCS")
    return False
