"""Telling whether files have changed, by name, size and time of change. Reading terabytes would take too long."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from napari_pamreg.core.errors import PamregError
from napari_pamreg.io.paths import CLUTTER, images_in, is_zarr
from napari_pamreg.io.recordings import recordings
from napari_pamreg.io.series import files_listed, is_table


def files_in(path: Path) -> list[Path]:
    """List a file, or all the files in a folder and below it."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if file.name not in CLUTTER and file.is_file()]


def files_of(source: Path) -> list[Path]:
    """List the files that an input is read from, with all the others of any recording that spans several."""
    if is_zarr(source):
        return files_in(source)
    if is_table(source):
        return [source, *files_listed(source)]
    found = recordings(images_in(source) if source.is_dir() else [source])
    return [file for files in found.values() for file in files if file.is_file()]


def fingerprint(files: Iterable[Path]) -> str:
    """Sum up the files. Batch records hold these sums, so every release must give the same."""
    stats = [(file.name, file.stat()) for file in files]
    facts = ["", [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


class Snapshot:
    """Inputs as they were before a job read them."""

    def __init__(self, inputs: Iterable[Path] = ()) -> None:
        self.fingerprints = {source: fingerprint(files_of(source)) for source in inputs}

    def check_unchanged(self) -> None:
        """Refuse a result that may mix two versions of an input, or lack the end of one that is still growing."""
        for source, before in self.fingerprints.items():
            if fingerprint(files_of(source)) != before:
                raise PamregError(
                    f"{source} changed during the run, so nothing was written. Run again once it is complete."
                )
