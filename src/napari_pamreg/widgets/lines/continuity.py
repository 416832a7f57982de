"""The Vessel continuity widget."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Shapes
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QSpinBox, QTableWidgetItem

from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.scores import WHOLE, score_lines
from napari_pamreg.core.progress import Progress
from napari_pamreg.io.tables import Roi, read_rois, write_csv, write_rois
from napari_pamreg.jobs.writing import RESULT_NAMES
from napari_pamreg.viewer import lines, rois
from napari_pamreg.viewer.continuity import Readout, Scores
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.layers import Result, find, result_in
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_open, ask_save
from napari_pamreg.widgets.common.panel import LiveView, Panel
from napari_pamreg.widgets.common.parts import Fold, Table, ignore_wheel, labelled, row, tip
from napari_pamreg.widgets.common.picker import ImagePicker, LayerPicker
from napari_pamreg.widgets.common.plots import Plot
from napari_pamreg.widgets.common.switch import Switch

COLUMNS = [f"{score}_{when}" for score in ("vci", "ncc", "ssim") for when in ("before", "after")]
MAP = "local VCI"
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
        self.picker = ImagePicker(viewer, "lines", "The raw recording. After is its corrected layer.")
        self.shapes = LayerPicker(
            viewer, (Shapes,), "The layer whose rectangles, ellipses and polygons are scored.", rois.is_free
        )
        self.live, self.mapper = LiveView(self), LiveView(self)
        self.table = Table(["ROI", *(f"{a.upper()}\n{b}" for a, b in (c.split("_") for c in COLUMNS))], 0)
        self.table.itemChanged.connect(partial(self.attempt, self._rename))
        self.live.failed.connect(self._forget_frame)
        self.plot = Plot("VCI by frame", "Click to go to a frame.", 130)
        self.plot.picked.connect(self._go_to)
        self.plot.hide()
        self.show_map, self.switch, self.window_size = QCheckBox("Show as a layer"), Switch(viewer), QSpinBox()
        self.show_map.setToolTip(tip("The VCI round each pixel of this frame."))
        self.window_size.setToolTip(tip("The side, in pixels, of the square that is scored round each pixel."))
        self.window_size.setRange(5, 255)
        self.window_size.setValue(31)
        ignore_wheel(self.window_size)
        changes = self.show_map.toggled, self.switch.changed, self.window_size.valueChanged
        for signal in (self.picker.currentIndexChanged, self.shapes.currentIndexChanged, *changes):
            signal.connect(self.poke)
        self._lay_out()

    def _lay_out(self) -> None:
        def button(text: str, hint: str, action: Callable[[], object]) -> Any:
            return self.button(text, hint, action, lambda: self.source)

        plot = button("Plot", "Score every frame, and plot each ROI's VCI.", self.plot_over_time)
        export = button("Export CSV…", "Write the scores of every frame, channel and ROI.", self.export)
        save = self.button("Save ROIs…", "Write the ROIs as CSV.", self.save_rois, lambda: self.source and self._shown)
        load = button("Load ROIs…", "Open saved ROIs as a new layer.", self.load_rois)
        self.time_fold = Fold("VCI over time", plot, self.plot)
        hint = "Draw a rectangle. Ellipses and polygons are among the layer's tools."
        self.lay_out(
            self.picker.rows(),
            labelled("ROIs", self.shapes),
            self.main_button("Draw an ROI", hint, self.draw, lambda: self.source),
            self.table,
            self.live.note,
            self.time_fold,
            Fold("Local VCI map", row(self.show_map, self.switch), labelled("Window", self.window_size)),
            self.mapper.note,
            Fold("Export, save and load", export, row(save, load)),
        )

    @property
    def result(self) -> Result | None:
        """The correction of the chosen layer, if it has one and still holds the same pixels."""
        result = self._correction
        return result if result and self.source and self.source.has_pixels_of(result.source) else None

    def rois(self) -> dict[int, Roi]:
        return rois.rois_of(self._shapes, self._plane) if self.shapes.layers else {}

    def draw(self) -> None:
        if not self.shapes.layers:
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
            curves: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
            for each in (each for each in rows if each["channel"] == channel):
                for column in {"vci", "vci_before", "vci_after"} & set(each):
                    curves[column][each["roi"]].append(each[column])
            self._plotted = scored
            self.plot.title = "VCI by frame, with before dotted:" if scored[1] else "VCI by frame:"
            self.plot.draw(curves["vci_after"] or curves["vci"], faint=curves["vci_before"])

        self._score_all(done)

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
            self._plotted = None
        self.plot.setVisible(self._plotted is not None)
        self.switch.offer_after(result is not None)
        if result is not self._scored:  # the last frame's result may have been deleted
            self._scored = result
            self._read = lru_cache(1)(partial(_read, self._scan)) if self._scan else None
        if not (read := self._read):
            self.live.note.say("" if self.picker.layers else "Open an image, or try File > Open Sample > PAMReg.")
            return
        drawn, position = self.rois(), self._position
        outlines = [(index, roi.name, roi.shape_type, roi.vertices.tobytes()) for index, roi in drawn.items()]

        def work(progress: Progress) -> tuple[Readout, list[tuple[str, Scores]]]:
            readout = read(position, result)
            return readout, readout.table(drawn.values())

        key = position, result, self.shapes.layers, outlines
        self.live.want(key, work, lambda found: self._receive(key[2], list(drawn), *found))
        self._refresh_map()

    @property
    def _correction(self) -> Result | None:
        return result_in(find(self.viewer, self.picker.layers, RESULT_NAMES["lines"]))

    @property
    def _shapes(self) -> Any:
        return self.shapes.layers[0]

    @property
    def _position(self) -> tuple[int, ...]:
        assert self.source
        return (*self.source.grid().position(self.viewer.dims)[:-2], 0, 0)

    @property
    def _plane(self) -> Grid:
        assert self.source
        return self.source.grid().plane(self._position)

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
        side = max(self.picker.layers[0].data.shape[: self.picker.layers[0].ndim][-2:])
        self.shapes.choose([rois.add_layer(self.viewer, self._plane, side, drawn)])

    def _receive(self, shapes: tuple, indices: list[int], readout: Readout, table: list[tuple[str, Scores]]) -> None:
        self.readout, frame = readout, readout.frame
        self._fill(indices, table)
        self.plot.mark(frame.index)
        for layer in shapes:
            rois.caption(layer, {index: _caption(*line) for index, line in zip(indices, table[1:], strict=True)})
        notes = [f"Frame {frame.index}" + (f", channel {frame.channel}." if frame.channel else ".")]
        if frame.fit is None:
            notes.append("Run Correct lines on this layer to fill in After.")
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

    def _rename(self, cell: QTableWidgetItem) -> None:
        self.live.reset()  # the table is filled again, whether or not the name is accepted
        rois.rename(self._shapes, self._shown[cell.row() - 1], cell.text())

    def _refresh_map(self) -> None:
        if self.aids.was_deleted(MAP):
            self.show_map.setChecked(False)
        if not (self.readout and self.show_map.isChecked() and self.may_overlay):
            self.mapper.reset()
            self.aids.clear()
            return
        readout, options, plane = self.readout, (self.switch.is_after, self.window_size.value()), self._plane

        def done(local: np.ndarray) -> None:
            look: dict[str, Any] = {"colormap": "viridis", "contrast_limits": (0.5, 1), "opacity": 0.7}
            is_new = self.aids[MAP] is None
            self.aids.show(MAP, MAP, Image, local, plane, **look).colorbar.visible |= is_new

        self.mapper.want((readout, options), lambda progress: readout.local(*options), done)

    def _score_all(self, done: Callable[[Rows], object]) -> None:
        source, fit = self.source, self.result.fit if self.result else None
        assert source
        regions = {WHOLE: None} | {roi.name: roi.polygon() for roi in self.rois().values()}
        assert fit is None or isinstance(fit, LineFit)
        self.start(
            lambda progress: score_lines(source.stack, fit, rois=regions, progress=progress), done, source.layers
        )

    def _go_to(self, index: int) -> None:
        if self._scan:
            self._scan.source.grid().go_to(self.viewer.dims, lines.indices_of(self._scan.recording, index))


def _read(scan: lines.Scan, position: tuple[int, ...], result: Result | None) -> Readout:
    return Readout(scan.corrected(position, result) if result else scan.raw(position))


def _number(score: float | None) -> str:
    return "" if score is None else "–" if math.isnan(score) else f"{score:.3f}"


def _caption(name: str, scores: Scores) -> str:
    values = [scores[column] for column in COLUMNS[:2] if column in scores]
    if any(map(math.isnan, values)):
        return f"{name}: no vessel"
    return f"{name}: VCI {' to '.join(f'{value:.2f}' for value in values)}"
