"""The parts of Align sections that show how well it went."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QSizePolicy, QSlider, QToolButton, QVBoxLayout, QWidget

from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.summary import in_runs, listed
from napari_pamreg.viewer.layers import Result
from napari_pamreg.viewer.sections import side_views_of
from napari_pamreg.widgets.common.panel import LiveView, Panel
from napari_pamreg.widgets.common.parts import (
    QWIDGETSIZE_MAX,
    ROW_HEIGHT,
    Choice,
    Fold,
    Table,
    ignore_wheel,
    row,
    shortened,
    tip,
)
from napari_pamreg.widgets.common.plots import Picture, Plot
from napari_pamreg.widgets.common.status import Message

URGENCY = {"failed": 0, "doubtful": 1, "excluded": 4}  # any other that needs a look is 2, and the rest are 3
STATUS_COLOURS = {"failed": "#e5534b", "doubtful": "#b87900"}
SHORT_REASON = 15  # characters that fit beside a status
TALLEST_TABLE = 14 * ROW_HEIGHT
PADDING = 12  # pixels round the text of a cell
SIDE_VIEW_HEIGHT = 140  # pixels
LARGE_SIDE_VIEWS = 1100, 800  # pixels


def headline(fit: SectionFit) -> str:
    """Count what was placed, and leave the reasons to the table."""
    placed, count = len(fit) - len(fit.failed) - len(fit.excluded), len(fit.flagged)
    look = f"{count} need{'s' * (count == 1)} a look: see Quality."
    return " ".join([f"Placed {placed} of {len(fit)} sections.", *listed("Excluded", fit.excluded), *[look][:count]])


class SectionTable(Table):
    """A line for each section, worst first. A long reason has a line of its own, and is wrapped."""

    def __init__(self) -> None:
        self.order: list[int] = []  # the section on each line
        self._reasons: dict[int, str] = {}  # by line
        super().__init__(["Worst first", "Quality", "Status"], wide=2)
        self.setWordWrap(True)
        self.setSelectionMode(Table.SelectionMode.ExtendedSelection)
        self.setVerticalScrollMode(Table.ScrollMode.ScrollPerPixel)
        self.setToolTip(tip("Click a section to go to it. Choose several with Shift or Ctrl, to repair them at once."))

    @property
    def selected(self) -> list[int]:
        return sorted({self.order[cell.row()] for cell in self.selectedIndexes()})

    def show_fit(self, fit: SectionFit | None) -> None:
        self.clearSelection()
        self.clearSpans()
        for line in self._reasons:
            self.setRowHeight(line, ROW_HEIGHT)
        self.order, self._reasons, lines = [], {}, []
        for index, cells, reason in _entries(fit) if fit else ():
            self.order += [index] * (1 + bool(reason))
            lines.append(cells)
            if reason:
                self._reasons[len(lines)] = reason
                lines.append((reason, "", ""))
        self.fill(lines)
        for line, (_, _, status) in enumerate(lines):
            if line in self._reasons:
                self.setSpan(line, 0, 1, self.columnCount())
            elif cell := self.item(line, 2):
                colour = QColor(STATUS_COLOURS[status]) if status in STATUS_COLOURS else None
                cell.setData(Qt.ItemDataRole.ForegroundRole, colour)
        self._make_room()

    def sizeHintForColumn(self, column: int) -> int:
        """Leave the reasons out, which run across all the columns."""
        cells = (self.item(line, column) for line in range(self.rowCount()) if line not in self._reasons)
        longest = max((cell.text() for cell in cells if cell), key=len, default="")
        return self.fontMetrics().horizontalAdvance(longest) + 2 * PADDING

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._make_room()

    def _make_room(self) -> None:
        width = self._across.length() - PADDING
        for line, reason in self._reasons.items():
            text = self.fontMetrics().boundingRect(0, 0, width, 0, int(Qt.TextFlag.TextWordWrap), reason)
            self.setRowHeight(line, text.height() + PADDING)
        height = sum(map(self.rowHeight, range(self.rowCount())))
        self.setFixedHeight(self._across.sizeHint().height() + min(height, TALLEST_TABLE) + PADDING // 2)


def _entries(fit: SectionFit) -> list[tuple[int, tuple[str, str, str], str]]:
    """Return each section's index, its cells and any reason that is too long for them, worst first."""
    quality, status, flagged = fit.quality, fit.status, set(fit.flagged)
    twins, entries = {second: first for first, second in fit.duplicates}, []
    for index in sorted(range(len(fit)), key=lambda k: (URGENCY.get(status[k], 3 - (k in flagged)), quality[k])):
        twin = f"it seems to be section {twins[index]}, scanned twice" if index in twins else ""
        word, reason = status[index], ", ".join(filter(None, [fit.reasons[index], twin]))
        if reason and len(reason) <= SHORT_REASON and word not in STATUS_COLOURS:
            word, reason = f"{word}, {reason}", ""
        title = f"{index}: {shortened(fit.names[index])}" if fit.names else str(index)
        entries.append((index, (title, f"{quality[index]:.2f}", word), reason and f"{reason[0].upper()}{reason[1:]}."))
    return entries


class QualityFold(Fold):
    """Quality along the stack, and the sections worst first. A click on either goes to the section."""

    chosen = Signal(list)  # the sections that are selected in the table

    def __init__(self, go_to: Callable[[int], object], *more: QWidget) -> None:
        plot = Plot("Quality by section", "Click to go to a section. Red ones need a look.", 80, (0, 1))
        table, order = SectionTable(), Message()
        super().__init__("Quality", plot, order, table, *more)
        self.plot, self.table, self.order = plot, table, order
        self._fit: SectionFit | None = None
        plot.picked.connect(go_to)
        table.cellClicked.connect(lambda line, _: go_to(table.order[line]))
        table.cellActivated.connect(lambda line, _: go_to(table.order[line]))
        table.itemSelectionChanged.connect(lambda: self.chosen.emit(table.selected))

    def show_fit(self, fit: SectionFit | None) -> None:
        if fit is self._fit:
            return
        if self._fit is None:
            self.expand(False)
        self._fit = fit
        self.plot.draw({"": fit.quality} if fit else {}, flagged=fit.flagged if fit else ())
        self.table.show_fit(fit)
        runs = in_runs(fit.suggested_order) if fit and fit.looks_out_of_order else []
        advice = ["Under Series, you can take that order."] if runs else []
        self.order.say(" ".join(listed("The cutting order seems to be", runs) + advice))


class SideFold(Fold):
    """A cut through the stack, before and after. It is computed only while it is open."""

    def __init__(self, panel: Panel, go_to: Callable[[int], object]) -> None:
        plane = Choice("The direction of the cut. Each row of the picture is one section.", ["XZ", "YZ"])
        place, live, enlarger = QSlider(Qt.Orientation.Horizontal), LiveView(panel), QToolButton()
        pictures = [Picture(title, SIDE_VIEW_HEIGHT) for title in ("Before", "After")]
        super().__init__("Side view", row(plane, place, enlarger, stretch=1), *pictures, live.note)
        self.plane, self.place, self.live, self.pictures = plane, place, live, pictures
        self.large = _LargeViews(self)
        place.setToolTip(tip("Where the stack is cut."))
        place.setRange(0, 200)
        place.setValue(100)
        ignore_wheel(place)
        enlarger.setText("Enlarge")
        enlarger.setToolTip(tip("Open the two in a window of their own."))
        enlarger.clicked.connect(self.large.show)
        enlarger.clicked.connect(self.large.raise_)
        for signal in (self.toggled, plane.currentIndexChanged, place.valueChanged):
            signal.connect(panel.poke)
        for picture in (*pictures, *self.large.pictures):
            picture.picked.connect(go_to)

    def show_result(self, result: Result | None) -> None:
        across, share = self.plane.currentText()[0], self.place.value() / self.place.maximum()
        if result and (self.isExpanded() or self.large.isVisible()):
            self.live.want((result, across, share), lambda p: side_views_of(result, across, share, p), self._draw)
            return
        self.live.reset()
        for picture in (*self.pictures, *self.large.pictures):
            picture.image.clear()

    def _draw(self, views: Sequence[np.ndarray]) -> None:
        self.live.note.say("")
        for picture, view in zip((*self.pictures, *self.large.pictures), [*views, *views], strict=True):
            picture.draw(view)


class _LargeViews(QWidget):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setWindowTitle("Side view")
        self.pictures, layout = [Picture(title) for title in ("Before", "After")], QVBoxLayout(self)
        for picture in self.pictures:
            picture.canvas.setMaximumHeight(QWIDGETSIZE_MAX)
            picture.canvas.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
            layout.addWidget(picture)
        self.resize(*LARGE_SIDE_VIEWS)
