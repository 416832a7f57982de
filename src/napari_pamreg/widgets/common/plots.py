"""Small plots that suit both of napari's themes."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from qtpy.QtCore import QEvent, Qt, Signal
from qtpy.QtGui import QMouseEvent, QPalette, QWheelEvent
from qtpy.QtWidgets import QLabel, QSizePolicy, QWidget

from napari_pamreg.widgets.common.parts import GREY, column, tip

RED = "#e5534b"
COLOURS = ("#3d9be9", "#e08a1e", "#3fae6a", "#b877d9", "#d9608f", "#29b0b8")
MOST_DOTS = 100


class _Canvas(pg.PlotWidget):
    clicked = Signal(float, float)
    plotItem: Any = None  # events arrive before pyqtgraph has made it

    def __init__(self, height: int) -> None:
        super().__init__(background=None, enableMenu=False)
        self.setFixedHeight(height)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        for side in ("left", "bottom"):
            self.getAxis(side).setPen(GREY)
            self.getAxis(side).setStyle(maxTickLevel=0, tickLength=3)

    def changeEvent(self, event: QEvent) -> None:
        """Write the axes in the theme's colour of text."""
        if event.type() == QEvent.Type.PaletteChange and self.plotItem:
            for side in ("left", "bottom"):
                self.getAxis(side).setTextPen(
                    self.palette().color(QPalette.ColorGroup.Active, QPalette.ColorRole.WindowText)
                )
        super().changeEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = self.getViewBox().mapSceneToView(self.mapToScene(event.pos()))
        self.clicked.emit(point.x(), point.y())

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class Plot(QWidget):
    """Curves over an index. `picked` gives the index nearest to a click."""

    picked = Signal(int)

    def __init__(self, title: str, hint: str, height: int = 100, limits: tuple[float, float] | None = None) -> None:
        super().__init__()
        self.title, self.limits = title, limits
        self.curves: dict[str, np.ndarray] = {}
        self.caption, self.canvas = QLabel(title), _Canvas(height)
        self.caption.setTextFormat(Qt.TextFormat.RichText)
        self.caption.setWordWrap(True)
        self.setToolTip(tip(hint))
        column(self.caption, self.canvas, into=self)
        self.canvas.clicked.connect(self._pick)
        self._cursor = pg.InfiniteLine(pen=pg.mkPen(GREY, style=Qt.PenStyle.DashLine))

    def draw(
        self,
        curves: Mapping[str, ArrayLike],
        *,
        faint: Mapping[str, ArrayLike] | None = None,
        flagged: ArrayLike = (),
        least_span: float = 0,
    ) -> None:
        """Replace the curves. A `faint` one is dotted, in the colour of its namesake. Flagged points are red."""
        self.canvas.clear()
        self.curves = {name: np.asarray(values, float).ravel() for name, values in curves.items()}
        legend = [self.title]
        for index, (name, values) in enumerate(self.curves.items()):
            colour = COLOURS[index % len(COLOURS)]
            dots = {"symbol": "o", "symbolSize": 4, "symbolPen": None, "symbolBrush": colour}
            self.canvas.plot(values, pen=colour, connect="finite", **(dots if len(values) <= MOST_DOTS else {}))
            if faint and name in faint:
                dotted = pg.mkPen(colour, width=2, style=Qt.PenStyle.DotLine)
                self.canvas.plot(np.asarray(faint[name], float), pen=dotted, connect="finite")
            if len(marked := np.asarray(flagged, int)):
                self.canvas.plot(marked, values[marked], pen=None, symbol="x", symbolPen=RED, symbolBrush=RED)
            legend += [f'<span style="color: {colour}">{html.escape(name)}</span>'] * bool(name)
        self.caption.setText(" &nbsp; ".join(legend))
        self._frame(least_span)

    def mark(self, index: int) -> None:
        if self.curves and self._cursor.scene() is None:
            self.canvas.addItem(self._cursor, ignoreBounds=True)
        self._cursor.setPos(index)

    @property
    def _count(self) -> int:
        return max(map(len, self.curves.values()), default=0)

    def _frame(self, least_span: float) -> None:
        self.canvas.setXRange(-0.5, max(self._count, 1) - 0.5, padding=0.01)
        self.canvas.getAxis("bottom").setTickSpacing(*((1, 1) if self._count < 12 else ()))
        if self.limits:
            self.canvas.setYRange(*self.limits, padding=0.08)
        elif self.curves and least_span:
            values = np.concatenate(list(self.curves.values()))
            spare = max(0, least_span - np.ptp(values)) / 2
            self.canvas.setYRange(values.min() - spare, values.max() + spare)
        else:
            self.canvas.enableAutoRange(axis="y")

    def _pick(self, x: float, y: float) -> None:
        if self._count:
            self.picked.emit(min(max(0, round(x)), self._count - 1))


class Picture(QWidget):
    """A captioned 8-bit image, stretched to fill its box. `picked` gives the row that was clicked."""

    picked = Signal(int)

    def __init__(self, title: str, height: int = 110) -> None:
        super().__init__()
        self.canvas, self.image = _Canvas(height), pg.ImageItem(axisOrder="row-major")
        self.canvas.addItem(self.image)
        self.canvas.invertY()
        for side in ("left", "bottom"):
            self.canvas.hideAxis(side)
        self.canvas.clicked.connect(self._pick)
        column(QLabel(title), self.canvas, into=self)

    def draw(self, pixels: np.ndarray) -> None:
        self.image.setImage(pixels, autoLevels=False)
        self.canvas.autoRange(padding=0)

    def _pick(self, x: float, y: float) -> None:
        if self.image.image is not None and 0 <= y < len(self.image.image):
            self.picked.emit(int(y))
