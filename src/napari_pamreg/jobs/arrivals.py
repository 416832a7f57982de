"""Telling when the files that a rig writes into a folder are complete."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_pamreg.core.errors import PamregError
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import FORMATS, ending
from napari_pamreg.jobs.changes import files_of, fingerprint
from napari_pamreg.jobs.finding import find_inputs, located, resolved

State = tuple[Path, int, int]  # a file, its size and its time of change


class Arrivals:
    """The recordings in some folders, other than in `output`. A file is complete after `quiet` seconds unchanged.

    The folders are listed again and again, since network drives do not announce their changes.
    """

    def __init__(self, folders: Sequence[Path], layout: Layout, output: Path | None, quiet: float) -> None:
        if missing := [folder for folder in folders if not folder.exists()]:
            raise PamregError(f"{missing[0]} does not exist. Name the folder that the rig writes to.")
        self._folders, self._layout, self._quiet = [*map(located, folders)], layout, quiet
        self._output = resolved(output or folders[0])  # a folder that is searched is never also left out
        self._since: dict[State, float] = {}  # when each was first seen
        self._settled: set[State] = set()
        self._complete: dict[Path, str] = {}

    @property
    def is_settled(self) -> bool:
        """Whether no file was still being written at the last look."""
        return len(self._settled) == len(self._since)

    @property
    def lacks_layout(self) -> bool:
        """Whether files with no header are left out, which the user might wait for in vain."""
        return not self._layout.shape and any(FORMATS.get(ending(file)) == "raw" for file, *_ in self._settled)

    def complete(self) -> dict[Path, str]:
        """Return each recording whose files have all stopped changing, in natural order, with its fingerprint."""
        now = time.monotonic()
        self._since = {state: self._since.get(state, now) for state in self._states()}
        resting = (state for state, since in self._since.items() if now - since >= self._quiet)
        settled = {state for state in resting if state in self._settled or not _is_held(state[0])}
        if settled != self._settled:
            self._settled, self._complete = settled, {}
            for source in find_inputs(self._folders, "lines", self._layout, self._output):
                with suppress(OSError):  # it was renamed or removed meanwhile
                    if (files := files_of(source)) and all(_state(file) in settled for file in files):
                        self._complete[source] = fingerprint(files)
        return self._complete

    def _states(self) -> list[State]:
        files = [folder for folder in self._folders if folder.is_file()]
        for root in self._folders:
            for folder, below, names in os.walk(root):
                below[:] = [name for name in below if Path(folder, name) != self._output]
                files += [Path(folder, name) for name in names]
        return [state for file in files if (state := _state(file))]


def _state(file: Path) -> State | None:
    with suppress(OSError):
        stat = file.stat()
        return file, stat.st_size, stat.st_mtime_ns
    return None


def _is_held(file: Path) -> bool:
    """On Windows, a file cannot be opened while a rig's program holds it."""
    try:
        file.open("rb").close()
    except OSError:
        return os.name == "nt"
    return False
