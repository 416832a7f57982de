"""Opening a `.pamreg` file, which brings up its job's widget with the source and the fit."""

from collections.abc import Callable, Sequence
from pathlib import Path

import napari
from qtpy.QtCore import QTimer

from napari_pamreg.core.errors import PamregError
from napari_pamreg.jobs.sources import job_of
from napari_pamreg.widgets.docks import PLUGIN

WIDGETS = {"lines": "Correct lines", "sections": "Align sections"}


def get_reader(path: str | Sequence[str]) -> Callable[[str], list[tuple[None]]] | None:
    return _read if isinstance(path, str | Path) and Path(path).is_file() else None


def _read(path: str) -> list[tuple[None]]:
    if not (viewer := napari.current_viewer()):
        raise PamregError("A fit opens in a napari window. Without one, use load_fit.")
    open_fit(viewer, Path(path))
    return [(None,)]  # which tells napari that there is no layer: the widget adds them


def open_fit(viewer: napari.Viewer, path: Path, source: Path | None = None) -> None:
    """Show a saved fit in its widget. `source` is what it was made from, if the caller knows."""
    holder, dock = viewer.window.add_plugin_dock_widget(PLUGIN, WIDGETS[job_of(path)])
    holder.show()
    holder.raise_()

    def hand_over() -> None:
        dock.panel.attempt(dock.panel.open_fit, path, source)

    if dock.panel:  # later, as napari would take layers that come while it reads for the fit file's own
        QTimer.singleShot(0, hand_over)
    else:
        dock.ready.connect(hand_over)
