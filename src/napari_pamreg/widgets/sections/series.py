"""The part of Align sections that lists the series as a table."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QLineEdit, QTableWidgetItem

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.series import as_series
from napari_pamreg.core.sections.volume.table import SeriesTable, images_of
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.series import open_table, read_series, write_series
from napari_pamreg.viewer.series import Listing, add_series
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_open, ask_save
from napari_pamreg.widgets.common.job import JobPanel
from napari_pamreg.widgets.common.parts import GREY, Fold, Table, labelled, row, tip
from napari_pamreg.widgets.common.status import Message

HEADINGS = ("Order", "File", "z, µm", "Pixel, µm", "Out")
ORDER, FILE, Z, PIXEL_SIZE, LEFT_OUT = range(len(HEADINGS))


class SeriesFold(Fold):
    """The table of the chosen layer's sections. An edit takes effect at once."""

    def __init__(self, panel: JobPanel[Any]) -> None:
        table, note = Table(HEADINGS, wide=FILE, most=10), Message()
        load = panel.button("Load table…", "Open the sections that a CSV lists, or arrange these by it.", self.load)
        save = panel.button("Save table…", "Write it as CSV.", self.save, lambda: self.listing)
        hint = "Put the sections in the order that their pixels suggest, and align them again."
        take = panel.button(
            "Take the suggested order", hint, self.take_order, lambda: panel.run and panel.run.fit.looks_out_of_order
        )
        super().__init__("Series", table, take, row(load, save))
        self.panel, self.table, self.note = panel, table, note
        self.pixel_size = self._field("Micrometres across a pixel, for all sections.", SeriesTable.with_pixel_size)
        hint = "Micrometres from one section number to the next, as cut. It sets every z."
        self.thickness = self._field(hint, SeriesTable.with_thickness)
        self.fields = row(labelled("Pixel size, µm", self.pixel_size), labelled("Thickness, µm", self.thickness))
        self._listings: list[Listing] = []
        self._shown: object = None
        table.setToolTip(tip("Double-click a number to change it. Tick Out to leave a section out."))
        table.setStyleSheet(f"QTableView::indicator:unchecked {{border: 1px solid {GREY}}}")
        table.setTextElideMode(Qt.TextElideMode.ElideLeft)
        table.itemChanged.connect(lambda cell: panel.attempt(self._edit, cell))

    @property
    def listing(self) -> Listing | None:
        source = self.panel.source
        return next((each for each in self._listings if source and source.is_like(each.source)), None)

    def refresh(self) -> None:
        source, layers = self.panel.source, self.panel.viewer.layers
        self._listings = [each for each in self._listings if all(layer in layers for layer in each.source.layers)]
        if source and not self.listing and _is_series(source):
            self._listings = [each for each in self._listings if each.source.layers != source.layers]
            self._listings.append(Listing.of(source))
        listing = self.listing
        self.fields.setEnabled(listing is not None and not self.panel.jobs.is_busy)
        self.table.setEnabled(self.fields.isEnabled())
        if (table := listing.table if listing else SeriesTable(())) != self._shown:
            self._show(table)

    def take_order(self) -> None:
        assert self.listing and self.panel.run
        table, fit = self.listing.table, self.panel.run.fit
        excluded = [table.kept[index].file for index in fit.excluded]
        table = table.reordered(fit.suggested_order)
        for index, each in enumerate(table.rows):
            table = table.with_row(index, left_out=True) if each.file in excluded else table
        self._take(table)
        self.panel.fit()

    def save(self) -> None:
        assert self.listing
        table = self.listing.table
        suggestion = table.folder.with_name(f"{table.folder.name}.csv") if table.folder else "series.csv"
        if path := ask_save(self, "Save the table", str(suggestion)):
            write_series(path, table)
            self.panel.say(f"Saved {path}.")

    def load(self) -> None:
        if not (path := ask_open(self, "Load a table", "Tables (*.csv)")):
            return
        if self.listing and not self.listing.table.folder:  # these sections are no files, so it may be theirs
            table = read_series(path)
            if {each.file for each in table.rows} <= set(images_of(self.listing.images)):
                return self._take(SeriesTable(table.rows))
        self.panel.start(lambda progress: open_table(path), lambda opened: self._add(path, *opened))

    def _add(self, path: Path, table: SeriesTable, images: Stack) -> None:
        for layer in self.panel.picker.layers:
            layer.visible = False
        layer = add_series(self.panel.viewer, table.arranged(images), path.stem)
        self._listings.append(Listing(table, images, Source.of([layer]), is_own=True))
        self.panel.picker.choose([layer])
        self.expand(False)

    def _field(self, hint: str, change: Callable[[SeriesTable, float | None], SeriesTable]) -> QLineEdit:
        field = QLineEdit()
        field.setToolTip(tip(hint))

        def finish() -> None:
            if field.isModified() and self.listing:
                field.setModified(False)
                self._shown = None
                self._take(change(self.listing.table, typed_number(field.text())))

        field.editingFinished.connect(lambda: self.panel.attempt(finish))
        return field

    def _edit(self, cell: QTableWidgetItem) -> None:
        assert self.listing
        table, index, self._shown = self.listing.table, cell.row(), None  # so that a refused entry is taken back
        if cell.column() == LEFT_OUT:
            table = table.with_row(index, left_out=cell.checkState() == Qt.CheckState.Checked)
        elif (number := typed_number(cell.text())) is not None and cell.column() == ORDER:
            table = table.moved(index, round(number))
        elif cell.column() == Z:
            table = table.with_depth(index, number)
        elif cell.column() == PIXEL_SIZE:
            table = table.with_row(index, pixel_size=number)
        self._take(table)

    def _take(self, table: SeriesTable) -> None:
        listing, panel, run = self.listing, self.panel, self.panel.run
        assert listing
        had_result = panel.result is not None
        panel.drop_overlay()  # it lies on the grid that is about to change
        if listing.show(panel.viewer, table):
            panel.picker.choose(listing.source.layers)
            panel.update_now()
            panel.say("The series has changed, so align it again." if run else "")
        elif run and had_result:  # the same fit, at the new scale
            panel.commit(lambda progress: run.fit, run.recipe)

    def _show(self, table: SeriesTable) -> None:
        self._shown = table
        sizes = {each.pixel_size for each in table.kept}
        self.pixel_size.setText(_text(*sizes) if len(sizes) == 1 else "")
        self.pixel_size.setPlaceholderText("mixed" if len(sizes) > 1 else "unknown")
        self.thickness.setText(_text(table.thickness))
        self.thickness.setPlaceholderText("uneven" if any(each.z for each in table.rows) else "unknown")
        self.note.say(table.gaps(), "warning")
        with QSignalBlocker(self.table):
            self.table.fill([(str(at), r.file, _text(r.z), _text(r.pixel_size), "") for at, r in enumerate(table.rows)])
            for index, each in enumerate(table.rows):
                cells: Any = [self.table.item(index, column) for column in range(len(HEADINGS))]
                for column in (ORDER, Z, PIXEL_SIZE):
                    cells[column].setFlags(cells[column].flags() | Qt.ItemFlag.ItemIsEditable)
                cells[LEFT_OUT].setFlags(cells[LEFT_OUT].flags() | Qt.ItemFlag.ItemIsUserCheckable)
                cells[LEFT_OUT].setCheckState(Qt.CheckState.Checked if each.left_out else Qt.CheckState.Unchecked)


def _is_series(source: Source) -> bool:
    try:
        return bool(as_series(source.stack).along)
    except PamregError:
        return False


def _text(length: float | None) -> str:
    return "" if length is None else f"{length:.8g}"


def typed_number(text: str) -> float | None:
    """Read a number with either decimal mark. Nobody parts the thousands in so small a field."""
    if not text.strip():
        return None
    try:
        if abs(number := float(text.replace(",", ".").lower().strip(" µμum"))) < float("inf"):
            return number
    except ValueError:
        pass
    raise PamregError(f"{text!r} is not a number.")
