"""The demo: both samples, side by side, corrected by the real widgets."""

from functools import partial
from typing import Any

import napari
from napari.layers import Layer

from napari_pamreg.widgets.docks import PLUGIN, Dock

WIDGETS = {"sections": "Align sections", "lines": "Correct lines"}  # the last one's tab is in front
GAP = 1.4  # from the left of one sample to the left of the next, in widths


def open_demo() -> None:
    """Open napari with both samples corrected, and return when it is closed."""
    viewer = napari.Viewer(title="napari-pamreg demo")
    start_demo(viewer)
    napari.run()


def start_demo(viewer: napari.Viewer) -> list[Dock]:
    """Add the samples and their widgets, each of which runs as soon as it has loaded."""
    layers: dict[str, Any] = {key: viewer.open_sample(PLUGIN, key)[0] for key in WIDGETS}
    layers["sections"].translate = 0, 0, GAP * layers["lines"].extent.world[1, -1]
    docks = []
    for key, name in WIDGETS.items():
        dock = viewer.window.add_plugin_dock_widget(PLUGIN, name)[1]
        dock.ready.connect(partial(_run, dock, layers[key]))
        docks.append(dock)
    return docks


def _run(dock: Dock, layer: Layer) -> None:
    def show_all() -> None:
        panel.jobs.settled.disconnect(show_all)
        dock.viewer.reset_view()

    panel = dock.panel
    panel.jobs.settled.connect(show_all)
    panel.picker.choose([layer])
    panel.attempt(panel.fit)
    dock.viewer.reset_view()
