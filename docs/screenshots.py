"""Make the pictures in docs/images from the generated samples: python docs/screenshots.py"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np
from PIL import Image
from qtpy.QtWidgets import QApplication

import napari_pamreg as pr
from napari_pamreg.core.echoes.settings import FigureSettings
from napari_pamreg.jobs.figure import Scales, figure
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.widgets.docks import PLUGIN

FOLDER = Path(__file__).with_name("images")


def wait(condition: Callable[[], object]) -> None:
    """Run the event loop until the condition holds, and a little longer so that the window is painted."""
    settled = 0
    while settled < 20:
        QApplication.processEvents()
        time.sleep(0.01)
        settled = settled + 1 if condition() else 0


def open_panel(viewer: napari.Viewer, name: str) -> Any:
    dock = viewer.window.add_plugin_dock_widget(PLUGIN, name)[1]
    wait(lambda: dock.panel and dock.panel.is_idle)
    return dock.panel


def run(viewer: napari.Viewer, sample: str, name: str) -> Any:
    viewer.open_sample(PLUGIN, sample)
    panel = open_panel(viewer, name)
    panel.run_button.click()
    wait(lambda: panel.is_idle)
    if not panel.run:
        raise SystemExit(panel.status.message.text())
    viewer.fit_to_view(layers=[viewer.layers[0]], margin=0.02)
    return panel


def grab(panel: Any, caption: str = "") -> tuple[np.ndarray, np.ndarray]:
    """Return the canvas, and the widget beside it."""
    viewer = panel.viewer
    viewer.canvas.overlays.text.update({"text": caption, "visible": bool(caption), "color": "white", "font_size": 16})
    wait(lambda: panel.is_idle)
    canvas, window = (viewer.screenshot(canvas_only=only, flash=False)[..., :3] for only in (True, False))
    corner = panel.parent().parent().pos() * panel.devicePixelRatio()
    return canvas, window[corner.y() : corner.y() + len(canvas), corner.x() :]


def save(name: str, *parts: np.ndarray) -> None:
    picture = Image.fromarray(np.hstack(parts)).quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    picture.save(FOLDER / f"{name}.png", optimize=True)


def save_before_and_after(name: str, panel: Any) -> None:
    panel.switch.flip()
    before, _ = grab(panel, "Before")
    panel.switch.flip()
    save(name, before, *grab(panel, "After"))


def lines(viewer: napari.Viewer) -> None:
    panel = run(viewer, "lines", "Correct lines")
    panel.lag_fold.expand(False)
    save_before_and_after("lines", panel)

    panel = open_panel(viewer, "Vessel continuity")
    panel.draw()
    shapes = viewer.layers["ROIs"]
    shapes.add_rectangles([[60, 250], [230, 470]])
    shapes.add_ellipses([[370, 260], [80, 130]])
    shapes.mode = "pan_zoom"
    panel.time_fold.expand(False)
    wait(lambda: panel.is_idle)
    panel.plot_over_time()
    save("rois", *grab(panel))


def a_lines(viewer: napari.Viewer) -> None:
    panel = run(viewer, "volume", "Correct lines")
    save("a-lines", *grab(panel))
    pictures = panel.pictures.made.pictures
    save("a-lines-figure", figure(pictures, Scales.of(pictures, FigureSettings())))


def sections(viewer: napari.Viewer) -> None:
    viewer.window.resize(1280, 800)  # for both side views
    panel = run(viewer, "sections", "Align sections")
    save_before_and_after("sections", panel)

    panel.quality.collapse(False)
    panel.repair.expand(False)
    panel.side.expand(False)
    panel.overlay.setCurrentText("off")
    save("side-view", *grab(panel))


def stains(viewer: napari.Viewer) -> None:
    panel = run(viewer, "sections", "Align sections")
    panel.quality.collapse(False)
    panel.stains.expand(False)
    panel.stains.look_at(2)
    outer, hole = [[110, 110], [110, 270], [260, 280], [280, 120]], [[160, 160], [220, 170], [180, 220]]
    outline = [[2, *vertex] for vertex in (*outer, outer[0], *hole, hole[0])]
    grid = Grid.of(viewer.layers[0]).options()
    viewer.add_shapes([outline], shape_type="polygon", name="lesion", face_color="#00c8ff50", edge_width=2, **grid)
    panel.stains.start.choose(2)
    panel.stains.end.choose(3)
    before, _ = grab(panel, "From")
    panel.stains.transfer()
    save("stains", before, *grab(panel, "To"))


def slides(viewer: napari.Viewer) -> None:
    sample = pr.sample_sections(18, 192, thickness=0.4)
    on_glass = np.where(sample.labels[..., None] > 0, sample.sections, np.uint8(245))
    box = on_glass.reshape(3, 2, 3, 192, 192, 3).transpose(0, 1, 3, 2, 4, 5).reshape(3, 384, 576, 3)
    viewer.add_image(box, name="slide", axis_labels=tuple("ZYX"))
    panel = open_panel(viewer, "Split slides")
    panel.find_sections()
    found = grab(panel)
    panel.split()
    panel = open_panel(viewer, "Align sections")
    for step in (panel.fit, panel.volume.switch_3d):
        step()
        wait(lambda: panel.is_idle)
    save("slides", *found, grab(panel)[0][: len(found[0])])


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for job in (lines, a_lines, sections, stains, slides):
        shown = napari.Viewer()
        shown.theme = "dark"
        shown.window.resize(1280, 700)
        job(shown)
        shown.close()
