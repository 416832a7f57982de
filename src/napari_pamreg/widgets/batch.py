"""The Batch widget: either job over many files."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, get_args

from magicgui.types import FileDialogMode
from napari import Viewer
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QCheckBox, QFileDialog, QListWidget

from napari_pamreg.batch.engine import run_batch
from napari_pamreg.batch.report import REPORT
from napari_pamreg.batch.status import Row, Status, tally
from napari_pamreg.batch.watching import watch
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import read
from napari_pamreg.io.paths import WRITTEN, Compression, ending, fit_path, format_of, stem
from napari_pamreg.viewer.files import add_stack
from napari_pamreg.widgets.common.axes import AxesQuestion
from napari_pamreg.widgets.common.dialogs import ask_folder
from napari_pamreg.widgets.common.forms import Form, path_edit
from napari_pamreg.widgets.common.job import JobPanel
from napari_pamreg.widgets.common.layouts import LayoutForm, latest_layout
from napari_pamreg.widgets.common.panel import LiveView, Panel, panels_of
from napari_pamreg.widgets.common.parts import Choice, Fold, Table, column, labelled, row, shortened, tip
from napari_pamreg.widgets.common.status import STEPS, in_our_words
from napari_pamreg.widgets.reopening import open_fit

JOBS: dict[str, Any] = {"Correct lines": LineSettings, "Align sections": SectionSettings}
ENDINGS = {ending or "folder": ending for ending in WRITTEN}


class BatchPanel(Panel):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer)
        self.rows: Sequence[Row] = ()
        self._latest: Status | None = None  # written by the worker
        self._opened: Any = None
        self.job = Choice("What to do to each input.", list(JOBS))
        self.forms = {name: Form(model) for name, model in JOBS.items()}
        self.reading = LayoutForm(self)
        self.inputs = QListWidget()
        self.inputs.setToolTip(tip("Files, and folders to search. A folder of single sections is one series."))
        self.inputs.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.inputs.setFixedHeight(72)
        self.folder = path_edit(FileDialogMode.EXISTING_DIRECTORY, "For the results, their fits and the report.")
        self.ending = Choice("The format of the results. A folder has a TIFF for each section.", list(ENDINGS))
        hint = "For TIFF. auto is lossless for large planes. jpeg is smaller, but changes the pixels, and needs 8 bits."
        self.compression = Choice(hint, get_args(Compression))
        self.canvas = Choice("union crops nothing. reference is that section's rectangle.", ["union", "reference"])
        self.pictures_only, self.overwrite = QCheckBox(), QCheckBox()
        self.pictures_only.setToolTip(tip("For volumes of A-lines: write their pictures, and no corrected volume."))
        self.overwrite.setToolTip(tip("Also replace files that no batch made, or that were edited or damaged since."))
        hint = "The key file, or else the address, of a cluster whose workers see the same files."
        self.scheduler = path_edit(FileDialogMode.EXISTING_FILE, hint)
        self.scheduler.line_edit.native.setPlaceholderText("this computer")
        self.table = Table(["File", "State", "Lowest\nconfidence", "Score"], wide=0, most=8)
        self.table.setToolTip(tip("Click a file to read about it and to open its result or, if flagged, its fit."))
        self.table.cellClicked.connect(lambda line, _: self.attempt(self.open_result, line))
        self.jobs.progressed.connect(self._show_rows)
        self.opener, self.searcher = LiveView(self), LiveView(self)
        hint = "Saved ROIs, which are measured in every frame of every file, into report-rois.csv."
        self.rois = path_edit(FileDialogMode.EXISTING_FILE, hint)
        self.rois.line_edit.native.setPlaceholderText("none")
        self.watching = QCheckBox("Keep watching for new files")
        self.watching.setToolTip(tip("Do each file once the rig has finished writing it, until you cancel."))
        self.folder.changed.connect(self.poke)
        for signal in (self.job.currentIndexChanged, self.inputs.itemSelectionChanged):
            signal.connect(self.poke)
        for form in self.forms.values():
            form.changed.connect(self.poke)
        self.question = AxesQuestion()
        self.question.answered.connect(lambda axes: self.reading.form.set({"axes": axes}))
        self.reading.form.changed.connect(self.poke)
        self._lay_out()

    def _lay_out(self) -> None:
        files = self.button("Add files…", "Choose files to process.", self.ask_for_files)
        folder = self.button("Add folder…", "Choose a folder to search.", self.ask_for_folder)
        remove = self.button("Remove", "Take the selected ones off the list.", self.remove, self.inputs.selectedItems)
        borrow = self.button(
            "Use the interactive widget's settings", "Copy the settings of this job's own widget.", self.borrow_settings
        )
        self.run_button = self.main_button(
            "Run", "Process what is new or changed. Finished files are not done again.", self.run, self.inputs.count
        )
        self.report = self.button("Open the report", "Show it in the browser.", self.open_report, self._has_report)
        hint = "Read the files as that layer's was read."
        self.offer = self.button("Use the layout", hint, self.borrow_layout)
        self.layout_fold = Fold("Layout of raw files", self.reading.form.other_rows(), self.reading.buttons)
        self._for_lines = column(labelled("ROIs", self.rois.native), labelled("", self.watching))
        self._settings = {name: form.other_rows("axes") for name, form in self.forms.items()}
        self._canvas_row = labelled("Canvas", self.canvas)
        output = [("Format", self.ending), ("Compression", self.compression), ("Overwrite", self.overwrite)]
        output += [("Pictures only", self.pictures_only), ("Scheduler", self.scheduler.native)]
        self.lay_out(
            labelled("Job", self.job),
            row(files, folder, remove),
            self.inputs,
            self.searcher.note,
            self.offer,
            labelled("Save to", self.folder.native),
            self._for_lines,
            borrow,
            self.run_button,
            self.question,
            self.table,
            self.opener.note,
            self.report,
            Fold("Settings", *self._settings.values()),
            self.layout_fold,
            Fold("Output and cluster", self._canvas_row, *(labelled(*each) for each in output)),
        )

    @property
    def form(self) -> Form:
        return self.forms[self.job.currentText()]

    def ask_for_files(self) -> None:
        self.add(QFileDialog.getOpenFileNames(self, "Add files")[0])

    def ask_for_folder(self) -> None:
        if folder := ask_folder(self, "Add a folder"):
            self.add([folder])

    def add(self, paths: Sequence[str | Path]) -> None:
        self.inputs.addItems([name for name in (str(Path(path)) for path in paths) if name not in self._paths()])
        self.poke()

    def remove(self) -> None:
        for item in self.inputs.selectedItems():
            self.inputs.takeItem(self.inputs.row(item))

    def borrow_settings(self) -> None:
        name = self.job.currentText()
        for panel in panels_of(self.viewer):
            if isinstance(panel, JobPanel) and panel.form.model is self.form.model:
                self.form.set(panel.form.value().model_dump())
                if axes := panel.reading.value().axes:
                    self.reading.form.set({"axes": axes})
                self.say(f"Copied the settings of {name}.")
                return
        raise PamregError(f"{name} is not open. Open it from the Plugins menu, or use Settings below.")

    def borrow_layout(self) -> None:
        if latest := latest_layout(self.viewer):
            self.reading.form.set(latest[1].model_dump())
            self.layout_fold.expand(False)
            self.say(f"Copied the layout of {latest[0]}.")

    def run(self) -> None:
        if (folder := self._folder) is None:
            raise PamregError("Choose the folder to save to.")
        paths, settings = self._paths(), self.form.value()
        options: dict[str, Any] = {
            "layout": self.reading.form.value(),
            "ending": ENDINGS[self.ending.currentText()],
            "compression": self.compression.currentText(),
            "canvas": self.canvas.currentText() if isinstance(settings, SectionSettings) else "union",
            "pictures_only": self.pictures_only.isChecked(),
            "overwrite": self.overwrite.isChecked(),
            "scheduler": self.scheduler.line_edit.value.strip() or None,
        }

        is_lines = isinstance(settings, LineSettings)
        batch: Any = watch if is_lines and self.watching.isChecked() else run_batch
        options["rois"] = self.rois.line_edit.value.strip() or None if is_lines else None

        def work(progress: Progress) -> list[Row]:
            def report(status: Status) -> None:
                self._latest = status
                progress(round(STEPS * status.fraction), STEPS, _headline(status, batch is watch))

            return batch(paths, folder, settings, progress=report, **options)

        self._latest = None
        self.opener.reset()
        self.start(work, self._summarise)

    def open_result(self, line: int) -> None:
        """Show a finished file's result, in place of the one opened before, or say why there is none.

        A flagged one opens in its job's widget, with its source and its fit.
        """
        self._explain(chosen := self.rows[line])
        if chosen.state != "done":
            return
        if chosen.flagged:
            return open_fit(self.viewer, fit_path(chosen.output), chosen.source)

        def done(stack: Stack) -> None:
            if self._opened is not None and self._opened in self.viewer.layers:
                self.viewer.layers.remove(self._opened)
            self._opened = add_stack(self.viewer, stack, chosen.output)

        self.opener.submit(lambda progress: read(chosen.output), done)

    def open_report(self) -> None:
        assert self._folder
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._folder.resolve() / REPORT)))

    def refresh(self) -> None:
        for name, rows in self._settings.items():
            rows.setVisible(name == self.job.currentText())
        self._canvas_row.setVisible(self.form.model is SectionSettings)
        self._for_lines.setVisible(self.form.model is LineSettings)
        self._mind_raw_files()
        self._show_rows()
        self.report.setVisible(bool(self.rows))
        readings = next((each.readings for each in self.rows if each.readings), {})
        self.question.ask(readings, self.reading.form.controls["axes"].value, "A file")
        is_unfinished = any(each.verdict == "unfinished" for each in self.rows)
        self.run_button.setText("Resume" if is_unfinished and not self.jobs.is_busy else "Run")
        self.status.show_device(self.form.controls["device"].value)

    @property
    def _folder(self) -> Path | None:
        text = self.folder.line_edit.value.strip()
        return Path(text).expanduser() if text else None

    def _has_report(self) -> bool:
        return self._folder is not None and (self._folder / REPORT).is_file()

    def _paths(self) -> list[str]:
        return [item.text() for line in range(self.inputs.count()) if (item := self.inputs.item(line))]

    def _mind_raw_files(self) -> None:
        """Offer the layout that was just used, and say if files would be left out for want of one."""
        controls, latest, paths = self.reading.form.controls, latest_layout(self.viewer), self._paths()
        has_shape = bool(controls["shape"].value)
        self.offer.setVisible(latest is not None and (latest[1].shape or "") != controls["shape"].value)
        self.offer.setText(f"Use the layout of {shortened(latest[0]).replace('&', '&&')}" if latest else "")
        if has_shape or not paths:
            return self.searcher.reset()
        self.searcher.want(
            paths, partial(_needing_a_layout, paths), lambda text: self.searcher.note.say(text, "warning")
        )

    def _explain(self, chosen: Row) -> None:
        message = in_our_words(chosen.message.removeprefix(f"{chosen.source} "))
        tone = {"failed": "error", "flagged": "warning"}.get(chosen.verdict, "plain")
        self.opener.note.say(f"{chosen.name}: {message or 'waiting'}", tone)

    def _show_rows(self) -> None:
        rows = self._latest.rows if self._latest else ()
        if not self.jobs.is_busy:  # the file in hand was dropped
            rows = tuple(replace(r, state="waiting", message="") if r.state == "running" else r for r in rows)
        if len(rows) != len(self.rows):
            self.table.fill([*map(_cells, rows)])
        else:
            for line in (line for line, each in enumerate(rows) if each is not self.rows[line]):
                self.table.set_row(line, _cells(rows[line]))
        self.rows = rows
        self.table.setVisible(bool(rows))

    def _summarise(self, rows: list[Row]) -> None:
        assert self._latest
        remarks, verdicts = self._latest.remarks, {each.verdict for each in rows}
        self._latest = replace(self._latest, rows=tuple(sorted(rows, key=Row.rank)))
        self._explain(self._latest.rows[0])
        tone = "error" if "failed" in verdicts else "warning" if "flagged" in verdicts or remarks else "plain"
        self.say(" ".join([f"{tally(rows)}. The worst are listed first; click one to open it.", *remarks]), tone)


def _state(row: Row) -> str:
    if row.state in ("waiting", "running"):
        return "waiting" if row.state == "waiting" else f"{row.fraction:.0%}"
    return row.label


def _cells(row: Row) -> tuple[str, str, str, str]:
    """The score is the continuity of the lines, or the correlation of neighbouring sections."""
    name = next((name for name in ("vci", "ncc") if {f"{name}_before", f"{name}_after"} <= set(row.scores)), "")
    score = f"{name.upper()} {row.scores[f'{name}_before']:.2f} to {row.scores[f'{name}_after']:.2f}" if name else ""
    return shortened(stem(row.output)), _state(row), "" if row.quality is None else f"{row.quality:.2f}", score


def _needing_a_layout(paths: Sequence[str], progress: Progress) -> str:
    """Return a sentence on the first file with no header among the inputs, if there is one."""
    for path in map(Path, paths):
        for file in path.rglob("[!.]*") if path.is_dir() and not format_of(path) else [path]:
            progress(0, 0, "")
            if format_of(file) == "raw":
                return (
                    f"{ending(file)} files such as {file.name} have no header, and cannot be read without a layout. "
                    "Give their Shape and Dtype under Layout of raw files."
                )
    return ""


def _headline(status: Status, is_watching: bool) -> str:
    finished = sum(each.state in ("done", "failed") for each in status.rows)
    if is_watching and finished == len(status.rows):
        return f"{tally(status.rows) or 'No file yet'}. Waiting for the next file."
    left = "" if status.seconds_left is None else f", about {timedelta(seconds=round(status.seconds_left))} left"
    return f"{finished} of {len(status.rows)} files finished{left}."
