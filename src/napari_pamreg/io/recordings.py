"""Which files hold one recording together: an OME-TIFF set, or a series that ScanImage cut into files."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from napari_pamreg.core.errors import PamregError
from napari_pamreg.io.limits import decoding
from napari_pamreg.io.opening import module
from napari_pamreg.io.paths import ending, reader_of, visible


def files_of(path: Path) -> list[Path]:
    """Return the files that are read when this one is. One that is damaged stands alone, and reading says why."""
    with suppress(PamregError), decoding(path):
        if reader_of(path) == "tiff":
            return module("tiff").files_of(path)
        if ending(path) == ".mrxs":  # its pixels lie in a folder of the same name
            return [path, *visible(path.with_suffix(""))]
    return [path]


def recordings(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """Keep the first path of each recording, with all the files of that recording."""
    found: dict[Path, list[Path]] = {}
    seen: set[Path] = set()
    for path in paths:
        if path not in seen:
            found[path] = files_of(path)
            seen.update(found[path])
    return found
