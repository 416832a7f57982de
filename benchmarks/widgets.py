"""How quickly the widgets answer, in a real viewer: python benchmarks/widgets.py [PART ...]

The parts are lines, sections and repairs. Each time runs from the user's action until the widget has its answer in
the layer or the table.
"""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import napari
import numpy as np
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import mouse_move_callbacks, mouse_press_callbacks
from qtpy.QtWidgets import QApplication, QPushButton

import napari_pamreg as pr
from napari_pamreg.core.sections.stack.placement import place
from napari_pamreg.core.sections.transforms import move
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.recipes import Recipe
from napari_pamreg.widgets.docks import PLUGIN

REPEATS = 11
LENGTHS, SIDE = (5, 100, 1000), 1024  # of the series that are repaired
MARKS = np.array([(400.0, 400.0), (650.0, 420.0), (500.0, 640.0)])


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

    def drag() -> None:
        position[:] += 14
        event = read_only_mouse_event(type="mouse_move", is_dragging=True, position=position.copy())
        mouse_move_callbacks(shapes, event)

    def scores() -> list[str]:
        return [panel.table.item(1, column).text() for column in range(panel.table.columnCount())]

    mouse_press_callbacks(shapes, read_only_mouse_event(type="mouse_press", position=position.copy()))
    drag()
    return [timed(panel, drag, scores) for _ in range(REPEATS)]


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


def there_and_back(sections: np.ndarray, fit: pr.SectionFit, count: int) -> tuple[np.ndarray, pr.SectionFit]:
    """Make a series of any length by going to and fro through a fitted one, so that it need not be matched."""
    last, known = len(fit) - 1, fit.measurements
    order = last - np.abs(np.arange(count) % (2 * last) - last)
    links = []
    for lap, start in enumerate(range(0, count, last)):
        at = start + np.arange(len(fit))[:: -1 if lap % 2 else 1]
        links += [replace(link, fixed=int(at[link.fixed]), moving=int(at[link.moving])) for link in known.links]
    each = {name: getattr(known, name)[order] for name in ("shapes", "scales", "blank", "excluded")}
    long = replace(known, links=[link for link in links if max(link.fixed, link.moving) < count], **each)
    placement = replace(place(long, fit.settings, count // 2), posed=None)  # as it is in a fit that was loaded
    return sections[order], pr.SectionFit(fit.settings, long, placement)


def press(panel: Any, text: str) -> float:
    """Return the seconds from a click on a button until all is painted, and the window answers again."""
    wait(lambda: panel.is_idle)
    QApplication.processEvents()
    began = time.perf_counter()
    next(button for button in panel.findChildren(QPushButton) if button.text() == text).click()
    wait(lambda: not (panel.jobs.is_busy or panel.live.is_busy) and panel.is_idle)  # the last is slow to tell
    QApplication.processEvents()
    return time.perf_counter() - began


def repaired(panel: Any, index: int) -> dict[str, float]:
    """Repair a section in every way. The first flip is wrong, so that its search finds nothing."""
    panel.go_to(index)
    seconds = {name: press(panel, name.split()[0]) for name in ("Exclude", "Include", "Flip in vain", "Flip", "Undo")}
    press(panel, "Undo")
    press(panel, "Drag")
    panel.viewer.layers.selection.active.affine = [[1, 0, 4], [0, 1, -3], [0, 0, 1]]
    seconds["Drag"] = press(panel, "Solve again")
    press(panel, "Click pairs")
    clicks, left = panel.viewer.layers.selection.active, panel.run.fit.map_points(index, MARKS)
    to_layer = Grid.of(panel.source.layers[0]).plane().onto(Grid.of(clicks))
    clicks.add(move(to_layer, np.r_[left, left + panel.pair.shift + 2]))
    seconds["Click pairs"] = press(panel, "Solve again")
    if panel.run.fit.status[index] != "placed":
        raise SystemExit(f"The repairs failed. {panel.status.message.text()}")
    return seconds


def show(panel: Any, sections: np.ndarray, fit: pr.SectionFit) -> None:
    panel.viewer.layers.clear()
    panel.viewer.add_image(sections)
    wait(lambda: panel.is_idle)
    panel.commit(lambda progress: fit, Recipe(fit.settings))
    wait(lambda: panel.is_idle)


def repairs(viewer: napari.Viewer) -> None:
    panel, colour = open_panel(viewer, "Align sections")[0], pr.sample_sections(100, SIDE, seed=2027, thickness=0.5)
    sections = np.array([cv2.cvtColor(section, cv2.COLOR_RGB2GRAY) for section in colour.sections])
    for model in ("rigid", "elastic"):
        fit = pr.fit_sections(sections, model=model)
        for count in LENGTHS:
            show(panel, *there_and_back(sections, fit, count))
            trials = [repaired(panel, count // 2 + step) for step in (-1, 1)]
            for name in trials[0]:
                report(f"{name}, {count:,} sections, {model}", [each[name] for each in trials], "target 500")


def lines(viewer: napari.Viewer) -> None:
    viewer.open_sample(PLUGIN, "lines")
    QApplication.processEvents()
    panel, stall = open_panel(viewer, "Correct lines")
    report("Longest stall of the window while torch loads", [stall])
    report("Preview of 512 × 512 after a step of the slider", previews(panel), "target 200")
    report("Cancel of Correct lines", cancels(panel), "target 1000")
    report("ROI table during a drag, three ROIs", drags(open_panel(viewer, "Vessel continuity")[0]), "target 100")
    long_run(panel)
    print(panel.status.device.text())


def sections(viewer: napari.Viewer) -> None:
    viewer.open_sample(PLUGIN, "sections")
    report("Cancel of Align sections", cancels(open_panel(viewer, "Align sections")[0]), "target 1000")


PARTS = {"lines": lines, "sections": sections, "repairs": repairs}

if __name__ == "__main__":
    if set(sys.argv[1:]) - set(PARTS):
        raise SystemExit(__doc__)
    for part in sys.argv[1:] or PARTS:
        PARTS[part](window := napari.Viewer())
        window.close()
