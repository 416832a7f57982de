"""A saved fit's note of the files that it was made from. The way to them is relative, so folders can be moved."""

import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.axes import JobName
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.storage import reading, retrieve, store
from napari_pamreg.io.layout import Layout

JOBS: dict[str, JobName] = {"line fit": "lines", "section fit": "sections"}  # by a fit's KIND, whose class loads torch

ELSEWHERE = "(elsewhere)"  # stands for a folder that the fit does not tell


class SourceFile(NamedTuple):
    """A file or a folder, and how it was read."""

    path: Path
    layout: Layout


def save_fit(fit: Fit, path: Path, sources: Sequence[SourceFile], folder: Path | None = None) -> None:
    """Write a fit with the way to its sources from `folder`, which is by default its own."""
    with atomic(path) as scratch:
        fit.save(scratch)
        if sources:
            stored = retrieve(scratch, fit.KIND)
            notes = [
                {"path": _way(folder or path.parent, source), "layout": layout.model_dump(exclude_defaults=True)}
                for source, layout in sources
            ]
            store(scratch, stored.kind, stored.record | {"sources": notes}, stored.arrays)


def sources_of(path: Path) -> list[SourceFile]:
    """Return where a saved fit's sources should be. One of format 1, or one that `fit.save` wrote, names none."""
    stored, sources = retrieve(path, *JOBS), []
    with reading(path, stored.kind):
        for note in stored.record.get("sources", ()):
            if PureWindowsPath(note["path"]).anchor:  # which could lead to another computer
                raise ValueError("the way to a source is not relative")
            place = os.path.normpath(path.parent.resolve() / note["path"])
            sources.append(SourceFile(Path(place), Layout(**note["layout"])))
    return sources


def job_of(path: Path) -> JobName:
    return JOBS[retrieve(path, *JOBS).kind]


def _way(folder: Path, source: Path) -> str:
    """Leave the folder out if no way leads there, or if the way would tell the name of the user's home folder."""
    source, folder = source.resolve(), folder.resolve()
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111, as Path.home raises for a user who has none
    if source.drive != folder.drive or (source.is_relative_to(home) and not folder.is_relative_to(home)):
        return f"{ELSEWHERE}/{source.name}"
    return Path(os.path.relpath(source, folder)).as_posix()
