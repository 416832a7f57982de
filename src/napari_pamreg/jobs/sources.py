"""A saved fit's note of the files that it was made from. The way to them is relative, so folders can be moved."""

import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from napari_pamreg.core.axes import JobName
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.loading import JOBS
from napari_pamreg.core.storage import reading, retrieve, store
from napari_pamreg.io.layout import Layout

ELSEWHERE = "(elsewhere)"  # stands for a folder that the fit does not tell


class SourceFile(NamedTuple):
    """A file or a folder, and how it was read."""

    path: Path
    layout: Layout


def save_fit(fit: Fit, path: Path, sources: Sequence[SourceFile], folder: Path | None = None) -> None:
    """Write a fit with the way to its sources from `folder`, which is by default its own."""
    (kind, record, arrays, _), folder = fit.to_stored(), folder or path.parent
    if sources:
        record["sources"] = [
            {"path": _way(folder, source), "layout": layout.model_dump(exclude_defaults=True)}
            for source, layout in sources
        ]
    weights = fit.settings.weights
    if fit.settings.job == "sections" and weights and weights.is_file():  # too large to be held by the fit
        record["weights"] = _way(folder, weights)
    store(path, kind, record, arrays)


def sources_of(path: Path) -> list[SourceFile]:
    """Return where a saved fit's sources should be. One of format 1, or one that `fit.save` wrote, names none."""
    stored = retrieve(path, *JOBS)
    with reading(path, stored.kind):
        notes = stored.record.get("sources", ())
        return [SourceFile(_followed(path, note["path"]), Layout(**note["layout"])) for note in notes]


def options_to_repeat(fit: Fit, path: Path) -> dict[str, Any]:
    """Return the options that would make a saved fit again. A line fit holds its weights and positions itself."""
    options = fit.settings.model_dump(exclude={"axes", "device"})
    if fit.settings.job == "lines":
        return options | {name: path for name in ("weights", "positions") if options[name]}
    with reading(path, fit.KIND):
        way = retrieve(path, fit.KIND).record.get("weights", options["weights"])
        return options | {"weights": way and _followed(path, way)}


def job_of(path: Path) -> JobName:
    return JOBS[retrieve(path, *JOBS).kind]


def _way(folder: Path, source: Path) -> str:
    """Leave the folder out if no way leads there, or if the way would tell the name of the user's home folder."""
    source, folder = source.resolve(), folder.resolve()
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111, as Path.home raises for a user who has none
    if source.drive != folder.drive or (source.is_relative_to(home) and not folder.is_relative_to(home)):
        return f"{ELSEWHERE}/{source.name}"
    return Path(os.path.relpath(source, folder)).as_posix()


def _followed(fit: Path, way: str) -> Path:
    if PureWindowsPath(way).anchor:  # which could lead to another computer
        raise ValueError("the way to a file is not relative")
    return Path(os.path.normpath(fit.parent.resolve() / way))
