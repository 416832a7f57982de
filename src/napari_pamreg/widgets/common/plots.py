"""Small plots that suit both of napari's themes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from qtpy.QtCore import QEvent, Qt, Signal
from qtpy.QtGui import QMouseEvent, QPalette, QWheelEvent
from qtpy.QtWidgets import QLabel, QSizePolicy, QToolButton, QWidget

from napari_pamreg.widgets.common.charts import Chart, ChartWindow
from napari_pamreg.widgets.common.parts import GREY, column, row, tip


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
    """Curves over an index, under a title such as "VCI by frame". `picked` gives the index nearest to a click."""

    picked = Signal(int)

    def __init__(self, title: str, hint: str, height: int = 100, limits: tuple[float, float] | None = None) -> None:
        super().__init__()
        self.title, self.limits = title, limits
        self.large: ChartWindow | None = None
        self.caption, self.canvas, self.enlarger = QLabel(), _Canvas(height), QToolButton()
        self.caption.setTextFormat(Qt.TextFormat.RichText)
        self.caption.setWordWrap(True)
        self.setToolTip(tip(hint))
        self.enlarger.setText("Enlarge")
        self.enlarger.setToolTip(tip("Open the plot in a window, to zoom it or to save it as SVG or PNG."))
        self.enlarger.clicked.connect(self.enlarge)
        column(row(self.caption, self.enlarger, stretch=0), self.canvas, into=self)
        self.canvas.clicked.connect(self._pick)
        self.canvas.plotItem.setContentsMargins(0, 6, 0, 0)  # room for the top number
        self._cursor = pg.InfiniteLine(pen=pg.mkPen(GREY, style=Qt.PenStyle.DashLine))
        self.draw({})

    @property
    def curves(self) -> Mapping[str, np.ndarray]:
        return self.chart.curves

    def draw(
        self,
        curves: Mapping[str, ArrayLike],
        *,
        faint: Mapping[str, ArrayLike] | None = None,
        colours: Mapping[str, str] | None = None,
        flagged: ArrayLike = (),
        least_span: float = 0,
        interval: float | None = None,
    ) -> None:
        """Replace the curves; see `Chart`. With the `interval` in seconds between their points, they run over time."""
        solid, dotted = ({name: np.ravel(v).astype(float) for name, v in of.items()} for of in (curves, faint or {}))
        quantity, _, along = self.title.partition(" by ")
        limits = self.limits or (
            _widened(np.concatenate([*solid.values()]), least_span) if solid and least_span else None
        )
        along, marked = "time (s)" if interval else along, np.asarray(flagged, int)
        self.chart = chart = Chart(quantity, along, solid, dotted, colours or {}, marked, interval or 1, limits)
        chart.paint(self.canvas.plotItem)
        chart.frame(self.canvas.plotItem)
        self.caption.setText(f"{quantity} by {along}{', before dotted' * bool(dotted)} &nbsp; {chart.legend}")
        self.enlarger.setEnabled(bool(solid))
        if self.large and self.large.isVisible():
            self.large.draw(chart)

    def mark(self, index: int) -> None:
        if self.curves and self._cursor.scene() is None:
            self.canvas.addItem(self._cursor, ignoreBounds=True)
        self._cursor.setPos(index * self.chart.step)

    def enlarge(self) -> None:
        if self.large:
            self.large.draw(self.chart)
        else:
            self.large = ChartWindow(self, self.chart)
            self.large.picked.connect(self.picked)
        self.large.show()
        self.large.raise_()

    def _pick(self, x: float, y: float) -> None:
        if self.chart.count:
            self.picked.emit(self.chart.index_at(x))


def _widened(values: np.ndarray, least_span: float) -> tuple[float, float]:
    spare = max(0, least_span - np.ptp(values)) / 2
    return values.min() - spare, values.max() + spare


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
