"""The part of Align sections that hands a fit to other programs, and holds it against landmarks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qtpy.QtWidgets import QDoubleSpinBox

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.export.folder import earlier_export, export, left_out_of_matrices
from napari_pamreg.core.sections.export.matrix_table import write_matrices
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.transfer.landmarks import landmark_rows, landmark_summary
from napari_pamreg.core.sections.transfer.routes import Routes
from napari_pamreg.io.tables import read_pairs, write_csv
from napari_pamreg.widgets.common.dialogs import ask_folder, ask_open, ask_save, ask_yes
from napari_pamreg.widgets.common.job import JobPanel
from napari_pamreg.widgets.common.parts import Choice, Fold, Table, ignore_wheel, labelled, row, tip
from napari_pamreg.widgets.sections.stains import PlaceChoice, StainsFold

FORMATS = {
    "ITK transforms": "itk",
    "Displacement fields": "field",
    "BigWarp landmarks": "bigwarp",
    "QuPath affine": "qupath",
}
UNITS = {"pixels": "pixel", "µm": "um", "mm": "mm"}
FIGURES = ("median_before", "median_after", "worst_after")
LARGEST_PIXEL = 10_000  # µm


class ExportFold(Fold):
    def __init__(self, panel: JobPanel[SectionFit], stains: StainsFold) -> None:
        kind = Choice("ITK's two formats hold all of a fit. What the others lose is measured and said.", [*FORMATS])
        onto = PlaceChoice("The section that the others are laid on.", "the reference")
        unit = Choice("The unit in which the other program has the images.", [*UNITS])
        size = QDoubleSpinBox()
        size.setRange(0, LARGEST_PIXEL)
        size.setDecimals(4)
        size.setSuffix(" µm")
        size.setSpecialValueText("the layer's own")
        size.setToolTip(tip("For landmark errors, and for exports in µm or mm."))
        ignore_wheel(size)
        table = Table(["Sections", "Points", "Before", "After", "Worst"], wide=0)
        table.setToolTip(tip("The median distance before and after alignment, and the greatest after."))
        write = panel.button("Export…", "Write a file for each section.", self.export, lambda: panel.run)
        matrices = panel.button("Export matrices…", "Write them as CSV.", self.export_matrices, lambda: panel.run)
        hint = "Measure the fit by a CSV of point pairs: section, y, x, onto, onto_y, onto_x."
        measure = panel.button("Landmark error…", hint, self.measure, lambda: panel.run)
        keep = panel.button("Save errors…", "Write the table as CSV.", self.save_errors, lambda: self._rows)
        settings = (
            labelled("Format", kind),
            labelled("Onto", onto),
            labelled("Unit", unit),
            labelled("Pixel size", size),
        )
        super().__init__("Export and landmarks", *settings, row(write, matrices), row(measure, keep), table)
        self.panel, self.kind, self.onto, self.unit, self.pixel_size, self.table = panel, kind, onto, unit, size, table
        self._fold = stains
        self._rows: list[dict[str, Any]] = []
        self._measured: object = None  # the fit that the rows are of

    def refresh(self) -> None:
        stains = self._fold.stains
        self.setEnabled(stains is not None)
        if stains:
            self.onto.offer(stains.routes, None)
        if not stains or stains.fit is not self._measured:
            self._rows, self._measured = [], None
        self.table.setVisible(bool(self._rows))

    def export(self) -> None:
        routes, kind, onto = self._routes(), FORMATS[self.kind.currentText()], self.onto.place
        unit = "pixel" if kind == "qupath" else UNITS[self.unit.currentText()]
        if unit != "pixel" and routes.pixel_sizes is None:
            raise PamregError("The layer has no pixel size. Enter it, or choose pixels as the unit.")
        if not (folder := ask_folder(self, "Choose a folder for the transforms")):
            return
        if earlier_export(folder, kind) and not ask_yes(self, "Export", f"Replace the earlier export in {folder}?"):
            return
        self.panel.start(
            lambda progress: export(routes, folder, kind, onto, unit, True, progress),
            lambda exported: self._say(exported.summary, exported.remarks),
        )

    def export_matrices(self) -> None:
        fit = self._routes().fit
        if path := ask_save(self, "Export the matrices", "matrices.csv"):
            write_matrices(path, fit)
            self.panel.start(lambda _: left_out_of_matrices(fit), lambda remarks: self._say(f"Saved {path}.", remarks))

    def measure(self) -> None:
        routes = replace(self._routes(), is_strict=True)

        def done(result: tuple[list[dict[str, Any]], list[str]]) -> None:
            (self._rows, remarks), self._measured = result, routes.fit
            self.table.fill([_cells(routes, each) for each in self._rows])
            unknown = ["Enter the pixel size for micrometres."] * (routes.pixel_sizes is None)
            self._say(landmark_summary(self._rows), remarks + unknown)

        if path := ask_open(self, "Choose a table of point pairs", "Tables (*.csv *.tsv *.txt)"):
            self.panel.start(lambda _: landmark_rows(routes, read_pairs(path)), done)

    def save_errors(self) -> None:
        if path := ask_save(self, "Save the landmark errors", "landmark-errors.csv"):
            write_csv(path, self._rows)
            self.panel.say(f"Saved {path}.")

    def _routes(self) -> Routes:
        assert self._fold.stains
        routes, size = self._fold.stains.routes, self.pixel_size.value()
        return routes.knowing(None, (size, size)) if size else routes

    def _say(self, outcome: str, remarks: Sequence[str]) -> None:
        self.panel.say(" ".join([outcome, *remarks]), "warning" if remarks else "plain")


def _cells(routes: Routes, errors: dict[str, Any]) -> list[str]:
    ends = errors["section"], errors["onto"]
    title = "all" if "all" in ends else " on ".join(routes.names[k] if routes.names else str(k) for k in ends)
    figures = ["failed" if np.isnan(errors[name]) else f"{errors[name]:.1f} {errors['unit']}" for name in FIGURES]
    return [title, str(errors["points"]), *figures]
