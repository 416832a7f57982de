"""The Vessel continuity widget."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Shapes
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QCheckBox, QSpinBox, QTableWidgetItem

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.scores import WHOLE, pixel_area, score_lines
from napari_pamreg.core.progress import Progress
from napari_pamreg.io.tables import Roi, read_rois, write_csv, write_rois
from napari_pamreg.jobs.pictures import contrast_of
from napari_pamreg.jobs.writing import RESULT_NAMES
from napari_pamreg.viewer import lines, rois
from napari_pamreg.viewer.continuity import Readout, Scores
from napari_pamreg.viewer.layers import OVERLAY, Result, find, result_in
from napari_pamreg.viewer.planes import Plane, face
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_open, ask_save
from napari_pamreg.widgets.common.panel import LiveView, Panel
from napari_pamreg.widgets.common.parts import GREY, Choice, Fold, Table, ignore_wheel, labelled, row, tip
from napari_pamreg.widgets.common.picker import ImagePicker, LayerPicker
from napari_pamreg.widgets.common.plots import Plot
from napari_pamreg.widgets.common.switch import Switch

COLUMNS = [f"{score}_{when}" for score in ("vci", "ncc", "ssim") for when in ("before", "after")]
MAP = "local VCI"
# Clear where there is no comb, so that the anatomy shows.
COMBS = {
    "name": "combs",
    "colors": [(1, 0, 0.1, 0.6), (1, 0.5, 0, 0.45), (1, 0.9, 0, 0), (1, 0.9, 0, 0)],
    "controls": [0, 0.5, 0.85, 1],
}
PLOTTED = {"VCI": "vci", "Mean amplitude": "mean", "NCC": "ncc", "SSIM": "ssim"}
Rows = list[dict[str, Any]]


class ContinuityPanel(Panel):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer)
        self.source: Source | None = None
        self.readout: Readout | None = None
        self._read: Callable[[tuple[int, ...], Result | None], Readout] | None = None
        self._scan: lines.Scan | None = None
        self._scored: Result | None = None
        self._shown: list[int] = []  # the shape of each ROI's row
        self._plotted: tuple[Source, Result | None] | None = None
        self._rows: Rows = []  # of every frame, for the plot
        self._colours: dict[str, str] = {}
        self._captions: dict[int, str] = {}
        self.picker = ImagePicker(viewer, "lines", "The raw recording. After is its corrected layer.")
        self.shapes = LayerPicker(
            viewer, (Shapes,), "The layer whose rectangles, ellipses and polygons are scored.", rois.is_free
        )
        self.live, self.mapper = LiveView(self), LiveView(self)
        self.table = Table(["ROI", *(f"{a.upper()}\n{b}" for a, b in (c.split("_") for c in COLUMNS))], 0)
        self.table.itemChanged.connect(partial(self.attempt, self._rename))
        self.amounts = Table(["ROI", "Area", "Mean\nbefore", "Mean\nafter"], 0)
        self.live.failed.connect(self._forget_frame)
        self.plot = Plot("VCI by frame", "Click to go to a frame.", 220)
        self.quantity = Choice("What to plot for each ROI, in the channel in view.", list(PLOTTED))
        self.quantity.currentIndexChanged.connect(self._plot)
        self.plot.picked.connect(self._go_to)
        self.plot.hide()
        self.show_map, self.switch, self.window_size = QCheckBox("Show as a layer"), Switch(viewer), QSpinBox()
        self.show_map.setToolTip(tip("Tints the combs of this frame, from yellow to red. The rest stays clear."))
        self.window_size.setToolTip(tip("The side, in pixels, of the square that is scored round each pixel."))
        self.window_size.setRange(5, 255)
        self.window_size.setValue(31)
        ignore_wheel(self.window_size)
        changes = self.show_map.toggled, self.switch.changed, self.window_size.valueChanged
        for signal in (self.picker.currentIndexChanged, self.shapes.currentIndexChanged, *changes):
            signal.connect(self.poke)
        viewer.scene.camera.events.zoom.connect(self._caption)
        self._lay_out()

    def _lay_out(self) -> None:
        def button(text: str, hint: str, action: Callable[[], object]) -> Any:
            return self.button(text, hint, action, lambda: self.source)

        plot = button("Plot", "Score every frame, and plot a curve for each ROI.", self.plot_over_time)
        export = button("Export CSV…", "Write the scores of every frame, channel and ROI.", self.export)
        save = self.button("Save ROIs…", "Write the ROIs as CSV.", self.save_rois, lambda: self.source and self._shown)
        load = button("Load ROIs…", "Open saved ROIs as a new layer.", self.load_rois)
        self.time_fold = Fold("Over time", row(self.quantity, plot), self.plot)
        hint = "Draw a rectangle. Ellipses and polygons are among the layer's tools."
        self.lay_out(
            self.picker.rows(),
            labelled("ROIs", self.shapes),
            self.main_button("Draw an ROI", hint, self.draw, lambda: self.source),
            self.table,
            self.live.note,
            Fold("Area and amplitude", self.amounts),
            self.time_fold,
            Fold("Local VCI map", row(self.show_map, self.switch), labelled("Window", self.window_size)),
            self.mapper.note,
            Fold("Export, save and load", export, row(save, load)),
        )

    @property
    def result(self) -> Result | None:
        """The correction of the chosen layer, if it has one and still holds the same pixels."""
        result = self._correction
        return result if result and self.source and self.source.is_unedited_since(result.source) else None

    def rois(self) -> dict[int, Roi]:
        return rois.rois_of(self._shapes, self._plane) if self._has_shapes else {}

    def draw(self) -> None:
        if not self._has_shapes:
            self._add_shapes([])
        self.viewer.layers.selection.active = self._shapes
        self._shapes.mode = "add_rectangle"

    def save_rois(self) -> None:
        if path := ask_save(self, "Save the ROIs", "rois.csv"):
            write_rois(path, self.rois().values())
            self.say(f"Saved {path}.")

    def load_rois(self) -> None:
        if path := ask_open(self, "Load ROIs", "Tables (*.csv)"):
            self._add_shapes(read_rois(path))

    def plot_over_time(self) -> None:
        channel = self.readout.frame.channel if self.readout else 0
        assert self.source
        scored = self.source, self.result

        def done(rows: Rows) -> None:
            self._plotted, self._rows = scored, [each for each in rows if each["channel"] == channel]
            self._plot()

        self._score_all(done)

    def shut_down(self) -> None:
        self.viewer.scene.camera.events.zoom.disconnect(self._caption)
        super().shut_down()

    def export(self) -> None:
        def done(rows: Rows) -> None:
            assert path
            write_csv(path, rows)
            self.say(f"Saved {len(rows)} rows to {path}.")

        if path := ask_save(self, "Export the scores", "scores.csv"):
            self._score_all(done)

    def refresh(self) -> None:
        self.picker.sync()
        self.shapes.sync()
        self._follow_source()
        source, result = self.source, self.result
        if self._plotted != (source, result):
            self._plotted, self._rows = None, []
        self.plot.setVisible(self._plotted is not None)
        self.switch.offer_after(result is not None)
        if result is not self._scored:  # the last frame's result may have been deleted
            self._scored = result
            self._read = lru_cache(1)(partial(_read, self._scan)) if self._scan else None
        if not (read := self._read):
            self.live.note.say("" if self.picker.layers else "Open an image, or try File > Open Sample > PAMReg.")
            return
        try:
            face(self.viewer, self.picker.layers[0], self._plane)
        except PamregError as error:
            return self.live.note.fail(error)
        drawn, position = self.rois(), self._plane.position
        self._colour(drawn)
        outlines = [(index, roi.name, roi.shape_type, roi.vertices.tobytes()) for index, roi in drawn.items()]

        def work(progress: Progress) -> tuple[Readout, list[tuple[str, Scores]]]:
            readout = read(position, result)
            return readout, readout.table(drawn.values())

        key = position, result, self.shapes.layers, outlines, self._colours
        self.live.want(key, work, lambda found: self._receive(list(drawn), *found))
        self._refresh_map()

    @property
    def _correction(self) -> Result | None:
        return result_in(find(self.viewer, self.picker.layers, RESULT_NAMES["lines"]))

    @property
    def _shapes(self) -> Any:
        return self.shapes.layers[0]

    @property
    def _has_shapes(self) -> bool:
        return bool(self.shapes.layers) and rois.lies_on(self._shapes, self._plane)

    @property
    def _plane(self) -> Plane:
        assert self._scan
        return self._scan.plane(self.viewer.dims)

    def _plot(self) -> None:
        if not (self._plotted and self._scan):
            return
        title, curves = self.quantity.currentText(), defaultdict[str, dict[str, list[float]]](lambda: defaultdict(list))
        for each, when in itertools.product(self._rows, ("", "_before", "_after")):
            if (column := PLOTTED[title] + when) in each:
                curves[when][each["roi"]].append(each[column])
        self.plot.title = f"{title} by frame"
        look: dict[str, Any] = {"colours": self._colours, "interval": self._scan.interval}
        self.plot.draw(curves["_after"] or curves[""], faint=curves["_before"], **look)

    def _colour(self, drawn: dict[int, Roi]) -> None:
        """An ROI's outline, label, row and curve have one colour, which is its shape's."""
        own = rois.colours(self._shapes) if drawn else []
        if (colours := {WHOLE: GREY} | {roi.name: own[index] for index, roi in drawn.items()}) != self._colours:
            self._colours = colours
            self._plot()

    def _caption(self) -> None:
        if self._scan and self.readout and self._has_shapes:
            rois.caption(self._shapes, self._captions, self.viewer)

    def _follow_source(self) -> None:
        result = self._correction
        axes = result.source.axes if result else None  # they may have been named in Correct lines
        known, self.source = self.source, self.picker.source(axes)
        if known and self.source and known.is_like(self.source):
            self.source = known
        elif self.source is not known:
            self.live.reset()
            self._plotted = None
            self._forget_frame()
            self._scan = lines.Scan(self.source, self.live.check_cancelled) if self.source else None
            self._read = lru_cache(1)(partial(_read, self._scan)) if self._scan else None

    def _forget_frame(self) -> None:
        self.readout = None
        self._fill([], [])
        self._refresh_map()

    def _add_shapes(self, drawn: list[Roi]) -> None:
        self.shapes.choose([rois.add_layer(self.viewer, self._plane, drawn)])

    def _receive(self, indices: list[int], readout: Readout, table: list[tuple[str, Scores]]) -> None:
        self.readout, frame = readout, readout.frame
        self._fill(indices, table)
        self.plot.mark(frame.index)
        self._captions = {index: _label(*line) for index, line in zip(indices, table[1:], strict=True)}
        self._caption()
        notes = [f"Frame {frame.index}" + (f", channel {frame.channel}." if frame.channel else ".")]
        if frame.fit is None:
            edited = "The layer was edited after its correction. " * (self._correction is not None)
            notes.append(f"{edited}Run Correct lines on this layer to fill in After.")
        elif frame.fit.failed:
            notes.append(f"It could not be fitted: {frame.fit.reasons[0]}.")
        elif frame.fit.doubtful:
            notes.append(f"Its fit is doubtful: {frame.fit.reasons[0]}.")
        if any(math.isnan(scores["vci_before"]) for _, scores in table):
            notes.append("Where there is no vessel, there is no VCI.")
        self.live.note.say(" ".join(notes))
        self._refresh_map()

    def _fill(self, indices: list[int], table: list[tuple[str, Scores]]) -> None:
        self._shown = indices
        with QSignalBlocker(self.table):
            self.table.fill([(name, *(_number(scores.get(c)) for c in COLUMNS)) for name, scores in table])
            for line in range(1, len(table)):
                if cell := self.table.item(line, 0):
                    cell.setFlags(cell.flags() | Qt.ItemFlag.ItemIsEditable)
        area = pixel_area(self.source.stack) if self.source and table else math.nan
        self.amounts.fill([(name, *_amounts(scores, area)) for name, scores in table])
        with QSignalBlocker(self.table):
            for each, (line, (name, _)) in itertools.product((self.table, self.amounts), enumerate(table)):
                if cell := each.item(line, 0):
                    cell.setForeground(QColor(self._colours.get(name, GREY)))

    def _rename(self, cell: QTableWidgetItem) -> None:
        self.live.reset()  # the table is filled again, whether or not the name is accepted
        rois.rename(self._shapes, self._shown[cell.row() - 1], cell.text())

    def _refresh_map(self) -> None:
        if self.aids.was_deleted(MAP):
            self.show_map.setChecked(False)
        if not (
            self.readout and self.show_map.isChecked() and self.is_on_top and self._plane.is_in_view(self.viewer.dims)
        ):
            self.mapper.reset()
            self.aids.clear()
            return
        readout, options, plane = self.readout, (self.switch.is_after, self.window_size.value()), self._plane

        def done(local: np.ndarray) -> None:
            look: dict[str, Any] = {"colormap": COMBS, "contrast_limits": (0, 1)}
            is_new, frame = self.aids[MAP] is None, contrast_of(readout.frame.before)(readout.plane(options[0]))
            self.aids.show(OVERLAY, "scored frame", Image, *plane.placed(frame), contrast_limits=(0, 255))
            self.aids.show(MAP, MAP, Image, *plane.placed(local), **look).colorbar.visible |= is_new

        self.mapper.want((readout, options), lambda progress: readout.local(*options), done)

    def _score_all(self, done: Callable[[Rows], object]) -> None:
        source, result = self.source, self.result
        fit, corrected = (result.fit, result.levels[0]) if result else (None, None)
        assert source and (fit is None or isinstance(fit, LineFit))
        regions = {WHOLE: None} | {roi.name: roi.polygon() for roi in self.rois().values()}
        score = partial(score_lines, source.stack, fit, rois=regions, corrected=corrected)
        self.start(lambda progress: score(progress=progress), done, source.layers)

    def _go_to(self, index: int) -> None:
        if self._scan:
            self._scan.go_to(self.viewer.dims, index)


def _read(scan: lines.Scan, position: tuple[int, ...], result: Result | None) -> Readout:
    return Readout(scan.corrected(position, result) if result else scan.raw(position))


def _number(score: float | None) -> str:
    return "" if score is None else "–" if math.isnan(score) else f"{score:.3f}"


def _amounts(scores: Scores, pixel_area: float) -> list[str]:
    area = f"{scores['pixels']:,.0f} px" if math.isnan(pixel_area) else f"{_figures(scores['pixels'] * pixel_area)} µm²"
    return [area, *(_figures(scores[name]) if name in scores else "" for name in ("mean_before", "mean_after"))]


def _figures(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _label(name: str, scores: Scores) -> str:
    values = [scores[column] for column in COLUMNS[:2] if column in scores]
    if any(map(math.isnan, values)):
        return f"{name}: no vessel"
    return f"{name}: VCI {' to '.join(f'{value:.2f}' for value in values)}"
