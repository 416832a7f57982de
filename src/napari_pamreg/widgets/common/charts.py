"""What a plot shows, and the large window in which it is zoomed and saved."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from pyqtgraph.exporters import Exporter
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QImage, QPaintDevice, QPainter
from qtpy.QtSvg import QSvgGenerator
from qtpy.QtWidgets import QDialog, QPushButton, QVBoxLayout, QWidget

from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.errors import PamregError
from napari_pamreg.jobs.pictures import COLOURS
from napari_pamreg.widgets.common.dialogs import ask_save
from napari_pamreg.widgets.common.parts import row
from napari_pamreg.widgets.common.status import Message

RED = "#e5534b"
MOST_DOTS = 100
PNG_ZOOM = 3  # pixels saved for each one on the screen, which is enough for print
HINT = "Turn the wheel to zoom, and over an axis to zoom only that. Drag to move."


@dataclass(frozen=True, eq=False)
class Chart:
    """Curves over an index. A `faint` one is dotted, in the colour of its namesake. Flagged points are red."""

    quantity: str
    along: str
    curves: Mapping[str, np.ndarray] = field(default_factory=dict)
    faint: Mapping[str, np.ndarray] = field(default_factory=dict)
    colours: Mapping[str, str] = field(default_factory=dict)
    flagged: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    step: float = 1  # along the axis, from one index to the next
    limits: tuple[float, float] | None = None

    @property
    def count(self) -> int:
        return max(map(len, self.curves.values()), default=0)

    @property
    def legend(self) -> str:
        """The curves' names in their colours, as HTML."""
        names = (f'<span style="color: {self.colour(name)}">{html.escape(name)}</span>' for name in self.curves if name)
        return " &nbsp; ".join(names)

    def colour(self, name: str) -> str:
        return self.colours.get(name, COLOURS[list(self.curves).index(name) % len(COLOURS)])

    def index_at(self, x: float) -> int:
        return min(max(0, round(x / self.step)), self.count - 1)

    def paint(self, item: Any) -> None:
        item.clear()
        for name, values in self.curves.items():
            colour, x, is_short = self.colour(name), self.step * np.arange(len(values)), len(values) <= MOST_DOTS
            dots = {"symbol": "o", "symbolSize": 4, "symbolPen": None, "symbolBrush": colour} if is_short else {}
            pen = pg.mkPen(colour, width=1 + is_short)  # Qt is slow to draw long, wide lines
            item.plot(x, values, pen=pen, connect="finite", antialias=is_short, **dots)
            if name in self.faint:
                pen = pg.mkPen(colour, width=1 + is_short, style=Qt.PenStyle.DotLine)
                item.plot(x, self.faint[name], pen=pen, connect="finite", antialias=is_short)
            if len(self.flagged):
                item.plot(x[self.flagged], values[self.flagged], pen=None, symbol="x", symbolPen=RED, symbolBrush=RED)

    def frame(self, item: Any) -> None:
        """Show all of it."""
        item.setXRange(-0.5 * self.step, (max(self.count, 1) - 0.5) * self.step, padding=0.01)
        item.getAxis("bottom").setTickSpacing(*((1, 1) if self.count < 12 and self.step == 1 else ()))
        if self.limits:
            item.setYRange(*self.limits, padding=0.08)
        else:
            item.enableAutoRange(axis="y")


class ChartWindow(QDialog):
    """A chart on white, as it will be saved. `picked` gives the index nearest to a click."""

    picked = Signal(int)

    def __init__(self, parent: QWidget, chart: Chart) -> None:
        super().__init__(parent)
        self.canvas, self.message = pg.PlotWidget(background="white", enableMenu=False), Message(HINT)
        self.item = self.canvas.getPlotItem()
        self.item.hideButtons()
        self.item.setContentsMargins(8, 12, 16, 8)
        for axis in map(self.item.getAxis, ("left", "bottom")):
            axis.setPen("black")
            axis.setTextPen("black")
            axis.enableAutoSIPrefix(False)
        self.canvas.scene().sigMouseClicked.connect(self._pick)
        buttons = [QPushButton(text) for text in ("Show all", "Save as SVG…", "Save as PNG…")]
        actions = [lambda: self.chart.frame(self.item), lambda: self._ask(".svg"), lambda: self._ask(".png")]
        for button, action in zip(buttons, actions, strict=True):
            button.clicked.connect(action)
            button.setAutoDefault(False)
        layout = QVBoxLayout(self)
        layout.addWidget(self.canvas, 1)
        layout.addWidget(row(self.message, *buttons, stretch=0))
        self.resize(900, 560)
        self.draw(chart)

    def draw(self, chart: Chart) -> None:
        self.chart = chart
        self.setWindowTitle(f"{chart.quantity} by {chart.along}")
        self.item.setLabels(
            left=chart.quantity + " (before dotted)" * bool(chart.faint), bottom=chart.along.capitalize()
        )
        self.item.setTitle(chart.legend or None)
        chart.paint(self.item)
        chart.frame(self.item)

    def save(self, path: Path) -> None:
        """Write what is in view."""
        size = self.item.size().toSize()
        with atomic(path) as scratch:
            if path.suffix.lower() == ".svg":
                svg = QSvgGenerator()
                svg.setFileName(str(scratch))
                svg.setSize(size)
                svg.setViewBox(self.item.sceneBoundingRect())
                svg.setResolution(self.logicalDpiX())
                return self._paint_on(svg)
            picture = QImage(size * PNG_ZOOM, QImage.Format.Format_RGB32)
            picture.setDevicePixelRatio(PNG_ZOOM)
            self._paint_on(picture)
            if not picture.save(str(scratch), "PNG"):
                raise PamregError(f"{path} could not be written. Is the disk full?")

    def _paint_on(self, device: QPaintDevice) -> None:
        """pyqtgraph's own exporters thin the lines of a large PNG, and fail on the SVG paths of recent Qt versions."""
        painter, exporter, box = QPainter(device), Exporter(self.item), self.item.sceneBoundingRect()
        exporter.setExportMode(True)  # which draws the dots as shapes
        painter.fillRect(box, Qt.GlobalColor.white)
        self.canvas.scene().render(painter, box, box)
        painter.end()
        exporter.setExportMode(False)

    def _ask(self, suffix: str) -> None:
        try:
            if path := ask_save(self, "Save the plot", f"plot{suffix}"):
                self.save(path)
                self.message.say(f"Saved {path}.")
        except Exception as error:
            self.message.fail(error)

    def _pick(self, click: Any) -> None:
        if self.chart.count:
            self.picked.emit(self.chart.index_at(self.item.getViewBox().mapSceneToView(click.scenePos()).x()))
