"""Small pieces that the widgets are built from."""

import html
from collections.abc import Sequence

from napari.resources import get_colorized_svg, get_icon_path
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QIcon, QPixmap
from qtpy.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

GREY = "#84878e"
QWIDGETSIZE_MAX = 2**24 - 1  # not in every Qt binding
SPACING = 4
LABEL_WIDTH = 90
ROW_HEIGHT = 22


def tip(text: str) -> str:
    """Return text as a tooltip that wraps, and shows any markup in it as it is."""
    return f"<p>{html.escape(text)}</p>"


def label_of(field: str) -> str:
    return field.replace("_", " ").capitalize()


def shortened(name: str, most: int = 20) -> str:
    """Keep the start of a file's name, and the end, where its number is."""
    return name if len(name) <= most else f"{name[: most // 2 - 2]}…{name[-most // 2 - 1 :]}"


def _box(box: QWidget, layout: QBoxLayout, widgets: Sequence[QWidget], stretch: int | None = None) -> QWidget:
    box.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(SPACING)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == stretch))
    return box


def column(*widgets: QWidget, into: QWidget | None = None) -> QWidget:
    return _box(into or QWidget(), QVBoxLayout(), widgets)


def row(*widgets: QWidget, stretch: int | None = None, into: QWidget | None = None) -> QWidget:
    """Put widgets side by side. `stretch` indexes one that takes all the spare room."""
    return _box(into or QWidget(), QHBoxLayout(), widgets, stretch)


def labelled(text: str, widget: QWidget, *more: QWidget) -> QWidget:
    label = QLabel(text)
    label.setMinimumWidth(LABEL_WIDTH)
    label.setToolTip(widget.toolTip())
    return row(label, widget, *more, stretch=1)


class _WheelGuard(QObject):
    def eventFilter(self, watched: QWidget, event: QEvent) -> bool:  # type: ignore[override]
        if event.type() == QEvent.Type.Wheel and not watched.hasFocus():
            event.ignore()
            return True
        return False


def ignore_wheel(control: QWidget) -> None:
    """Let the wheel scroll the widget past a control, rather than change its value unnoticed."""
    control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    control.installEventFilter(_WheelGuard(control))


class Choice(QComboBox):
    """A drop-down list whose long entries do not widen the dock."""

    def __init__(self, hint: str, entries: Sequence[str] = ()) -> None:
        super().__init__()
        self.setToolTip(tip(hint))
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumWidth(60)
        self.addItems(entries)
        ignore_wheel(self)


class Fold(QCollapsible):
    """A heading that shows and hides what is under it."""

    def __init__(self, title: str, *widgets: QWidget) -> None:
        super().__init__(title, expandedIcon=_icon("down_arrow"), collapsedIcon=_icon("right_arrow"))
        self.setDuration(0)
        self.toggleButton().setStyleSheet("text-align: left; background: transparent; font-weight: bold; border: none")
        outer, inner = self.layout(), self.content().layout()
        assert outer is not None and inner is not None
        outer.setContentsMargins(0, 0, 0, 0)
        outer.setSpacing(0)
        inner.addWidget(column(*widgets))
        self.toggled.connect(self._let_grow)
        self._let_grow(False)

    def _let_grow(self, is_open: bool) -> None:
        """superqt would hold the height that the content has now, but tables and messages grow."""
        self.content().setMaximumHeight(QWIDGETSIZE_MAX)
        self.content().setVisible(is_open)


def _icon(name: str) -> QIcon:
    """Return one of napari's icons, in a grey that suits both of its themes."""
    picture = QPixmap()
    picture.loadFromData(get_colorized_svg(get_icon_path(name), GREY).encode())
    return QIcon(picture)


class Table(QTableWidget):
    """A compact table of plain text that grows with its rows, up to `most` of them."""

    def __init__(self, headings: Sequence[str], wide: int, most: int = 8) -> None:
        super().__init__(0, len(headings))
        self._most = most
        self.setHorizontalHeaderLabels(headings)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setWordWrap(False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._across, down = QHeaderView(Qt.Orientation.Horizontal), QHeaderView(Qt.Orientation.Vertical)
        self.setHorizontalHeader(self._across)
        self.setVerticalHeader(down)
        down.setMinimumSectionSize(ROW_HEIGHT)
        down.setDefaultSectionSize(ROW_HEIGHT)
        down.hide()
        self._across.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self._across.setSectionResizeMode(wide, QHeaderView.ResizeMode.Stretch)
        self.fill([])

    def fill(self, rows: Sequence[Sequence[str]]) -> None:
        self.setRowCount(len(rows))
        for index, cells in enumerate(rows):
            self.set_row(index, cells)
        self.setFixedHeight(self._across.sizeHint().height() + ROW_HEIGHT * min(len(rows), self._most) + 6)

    def set_row(self, index: int, cells: Sequence[str]) -> None:
        for place, text in enumerate(cells):
            if (cell := self.item(index, place)) is None:
                self.setItem(index, place, cell := QTableWidgetItem())
                cell.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable)
            if cell.text() != text:
                cell.setText(text)
                cell.setToolTip(tip(text))
