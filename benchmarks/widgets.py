"""How quickly the widgets answer, in a real viewer: python benchmarks/widgets.py

Each time runs from the user's action until the widget has its answer in the layer or the table.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import napari
import numpy as np
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import mouse_move_callbacks, mouse_press_callbacks
from qtpy.QtWidgets import QApplication

import napari_pamreg as pr
from napari_pamreg.widgets.docks import PLUGIN

REPEATS = 11


def wait(condition: Callable[[], object]) -> tuple[float, float]:
    """Run the event loop until the condition holds. Return the seconds that took, and the longest stall."""
    began = last = time.perf_counter()
    stall = 0.0
    while not condition():
        QApplication.processEvents()
        time.sleep(0.001)
        now = time.perf_counter()
        stall, last = max(stall, now - last), now
    return last - began, stall


def timed(panel: Any, action: Callable[[], object], answer: Callable[[], object]) -> float:
    """Return the seconds from the action until the answer is another one."""
    wait(lambda: panel.is_idle)
    QApplication.processEvents()
    old, began = answer(), time.perf_counter()
    action()
    wait(lambda: answer() != old)
    return time.perf_counter() - began


def report(name: str, seconds: list[float], target: str = "") -> None:
    median, worst = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"{name:<48} median {median:5.0f} ms   worst {worst:5.0f} ms   {target}", flush=True)


def open_panel(viewer: napari.Viewer, name: str) -> tuple[Any, float]:
    dock = viewer.window.add_plugin_dock_widget(PLUGIN, name)[1]
    _, stall = wait(lambda: dock.panel and dock.panel.is_idle)
    return dock.panel, stall


def previews(panel: Any) -> list[float]:
    dims = panel.viewer.dims

    def step() -> None:
        dims.set_current_step(0, (dims.current_step[0] + 1) % dims.nsteps[0])

    return [timed(panel, step, lambda: panel.frame) for _ in range(REPEATS)]


def drags(panel: Any) -> list[float]:
    panel.draw()
    shapes = panel.viewer.layers["ROIs"]
    shapes.add_rectangles([[(40, 40), (240, 240)], [(300, 40), (480, 240)], [(300, 300), (480, 480)]])
    shapes.mode = "select"
    position = np.array(shapes.data_to_world((140, 140)))

    def move() -> None:
        position[:] += 14
        event = read_only_mouse_event(type="mouse_move", is_dragging=True, position=position.copy())
        mouse_move_callbacks(shapes, event)

    def scores() -> list[str]:
        return [panel.table.item(1, column).text() for column in range(panel.table.columnCount())]

    mouse_press_callbacks(shapes, read_only_mouse_event(type="mouse_press", position=position.copy()))
    move()
    return [timed(panel, move, scores) for _ in range(REPEATS)]


def cancels(panel: Any) -> list[float]:
    """Cancel at several moments of a run, and time how long the worker takes to stop."""
    panel.fit()
    whole, _ = wait(lambda: panel.is_idle)
    if not panel.run:
        raise SystemExit(panel.status.message.text())
    seconds = []
    for share in np.linspace(0.05, 0.7, 5):
        panel.fit()
        due = time.perf_counter() + share * whole
        wait(lambda due=due: time.perf_counter() > due)
        panel.status.cancel.click()
        seconds.append(wait(lambda: not panel.jobs.is_busy)[0])
    return seconds


def long_run(panel: Any) -> None:
    """Correct a long layer in the widget, and the same array in Python."""
    frames = np.resize(panel.viewer.layers[0].data, (600, 512, 512))
    panel.viewer.layers.clear()
    panel.viewer.add_image(frames)
    wait(lambda: panel.is_idle)
    began = time.perf_counter()
    pr.correct_lines(frames)
    call = time.perf_counter() - began
    panel.fit()
    widget, _ = wait(lambda: panel.run)
    print(f"600 frames of 512 × 512: {widget:.1f} s in the widget, {widget / call:.2f}× the Python call")


def main() -> None:
    viewer = napari.Viewer()
    viewer.open_sample(PLUGIN, "lines")
    QApplication.processEvents()
    lines, stall = open_panel(viewer, "Correct lines")
    report("Longest stall of the window while torch loads", [stall])
    report("Preview of 512 × 512 after a step of the slider", previews(lines), "target 200")
    report("Cancel of Correct lines", cancels(lines), "target 1000")
    report("ROI table during a drag, three ROIs", drags(open_panel(viewer, "Vessel continuity")[0]), "target 100")
    long_run(lines)
    viewer.layers.clear()
    viewer.open_sample(PLUGIN, "sections")
    report("Cancel of Align sections", cancels(open_panel(viewer, "Align sections")[0]), "target 1000")
    print(lines.status.device.text())
    viewer.close()


if __name__ == "__main__":
    main()
