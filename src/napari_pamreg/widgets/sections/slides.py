"""The Split slides widget."""

from pathlib import Path

from napari import Viewer

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.slides import api as slides
from napari_pamreg.core.sections.slides.boxes import Box, in_order
from napari_pamreg.core.sections.slides.settings import SplitSettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.boxes import read_boxes, write_boxes
from napari_pamreg.io.formats import read, write
from napari_pamreg.jobs.slides import boxes_path
from napari_pamreg.jobs.writing import check_spares_inputs
from napari_pamreg.viewer.files import add_stack, path_of
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.series import add_series
from napari_pamreg.viewer.slides import Boxes
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_folder, ask_open, ask_yes
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.panel import Panel
from napari_pamreg.widgets.common.parts import Fold, Table, labelled, row, shortened
from napari_pamreg.widgets.common.picker import ImagePicker
from napari_pamreg.widgets.common.status import Message
from napari_pamreg.widgets.docks import PLUGIN
from napari_pamreg.widgets.sections.field import FieldFold

HOW = "Drag a box or its corners to correct it, press Delete to remove it, and R to draw another."


class SlidesPanel(Panel):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer)
        self.picker = ImagePicker(viewer, "sections", "One slide, or a stack or folder of slides.")
        self.form, self.note = Form(SplitSettings), Message()
        self.table = Table(["Section", "Slide", "Pixels"], wide=1, most=10)
        self.found: list[slides.Slide] = []
        self.boxes: Boxes | None = None
        self.field, self._is_drawing = FieldFold(self), False
        self.picker.currentIndexChanged.connect(self.poke)
        self.table.cellClicked.connect(lambda line, _: self._go_to(line))
        for name in ("order", "start"):
            self.form.controls[name].changed.connect(lambda: self.attempt(self.renumber))

        def has_boxes() -> bool:
            return bool(self.boxes and self.boxes.layer.nshapes)

        def has_selection() -> bool:
            return bool(self.boxes and self.boxes.layer.selected_data)

        folder = self.button("Open a folder…", "Open a folder with an image for each slide.", self.ask_for_folder)
        self.lay_out(
            self.picker.rows(),
            labelled("", folder),
            self.main_button(
                "Find sections", "Draw a box around each section.", self.find_sections, lambda: self.picker.layers
            ),
            self.form.rows("order", "start"),
            self.table,
            row(
                self.button(
                    "Earlier", "Count the selected box one place earlier.", lambda: self.shift(-1), has_selection
                ),
                self.button("Later", "Count the selected box one place later.", lambda: self.shift(1), has_selection),
                self.button("Join", "Make one box of the selected ones.", self.join, has_selection),
                self.button("Renumber", "Count all boxes as Order and Start say.", self.renumber, has_boxes),
            ),
            self.note,
            self.main_button("Split", "Add the sections as a layer, to be aligned.", self.split, has_boxes),
            row(
                self.button(
                    "Save sections…", "Write a TIFF for each, and the boxes beside them.", self.save, has_boxes
                ),
                self.button("Load boxes…", "Take boxes that were saved.", self.load, lambda: self.picker.layers),
            ),
            Fold("More settings", self.form.other_rows()),
            self.field,
        )

    def ask_for_folder(self) -> None:
        if folder := ask_folder(self, "Open a folder of slides"):
            self.start(
                lambda progress: read(folder), lambda stack: self.picker.choose([add_stack(self.viewer, stack, folder)])
            )

    def find_sections(self, saved: Path | None = None) -> None:
        if not (source := self.picker.source(None)):
            raise PamregError("First choose what the image holds.")
        settings = self.form.value()

        def work(progress: Progress) -> tuple[list[slides.Slide], list[Box]]:
            found = slides.surveyed(slides.as_slides(source.stack, None), settings, progress, source.name)
            return found, read_boxes(saved, [slide.name for slide in found]) if saved else slides.boxes_on(
                found, settings
            )

        self.start(work, lambda result: self._show(source, *result), source.layers)

    def load(self) -> None:
        if path := ask_open(self, "Load boxes", "Tables (*.csv)"):
            self.find_sections(path)

    def renumber(self) -> None:
        if self.boxes:
            self.boxes.show(in_order(self.boxes.boxes, self.form.value()))

    def shift(self, by: int) -> None:
        assert self.boxes
        ranks, selected = self.boxes.ranks, self.boxes.layer.selected_data
        for place in range(len(ranks))[::-by]:
            if ranks[place] in selected and 0 <= place + by < len(ranks) and ranks[place + by] not in selected:
                ranks[place], ranks[place + by] = ranks[place + by], ranks[place]
        self.boxes.number(ranks)

    def join(self) -> None:
        assert self.boxes
        boxes, selected = self.boxes.boxes, self.boxes.layer.selected_data
        chosen = [box for box, index in zip(boxes, self.boxes.ranks, strict=True) if index in selected]
        if len(chosen) < 2:
            raise PamregError("Select two or more boxes on the slide, with Shift.")
        _, tops, lefts, bottoms, rights = zip(*chosen, strict=True)
        boxes[boxes.index(chosen[0])] = joined = Box(chosen[0].slide, min(tops), min(lefts), max(bottoms), max(rights))
        self.boxes.show([box for box in boxes if box is joined or box not in chosen])

    def split(self) -> None:
        assert self.boxes
        source, stack = self.boxes.source, self._cropped()
        for layer in (*source.layers, self.boxes.layer):
            layer.visible = False
        sections = add_series(self.viewer, stack, f"{source.name} sections", source.layers)
        self.say(f"Added {sections.name}.")
        dock = self.viewer.window.add_plugin_dock_widget(PLUGIN, "Align sections", tabify=True)
        dock[0].show()
        dock[0].raise_()
        if panel := getattr(dock[1], "panel", None):
            panel.picker.choose([sections])

    def save(self) -> None:
        assert self.boxes
        if not (folder := ask_folder(self, "Choose an empty folder for the sections")):
            return
        stack, boxes, names = self._cropped(), self.boxes.boxes, [slide.name for slide in self.found]
        check_spares_inputs(folder, [path for path in map(path_of, self.viewer.layers) if path], overwrite=True)
        is_taken = boxes_path(folder).exists() or (folder.exists() and any(folder.iterdir()))
        if is_taken and not ask_yes(self, "Save sections", f"Replace the sections and boxes of {folder.name}?"):
            return

        def work(progress: Progress) -> None:
            write(folder, stack, overwrite=True, progress=progress)
            write_boxes(boxes_path(folder), boxes, names)

        self.start(work, lambda _: self.say(f"Saved {folder} and {boxes_path(folder).name}."))

    def refresh(self) -> None:
        self.picker.sync()
        self.picker.source(None)  # asks what the axes are, if that is in doubt
        self.field.refresh()
        if self.boxes and any(
            layer not in self.viewer.layers for layer in (self.boxes.layer, *self.boxes.source.layers)
        ):
            self.boxes, self.found = None, []
        boxes = self.boxes.boxes if self.boxes else []
        self.table.setVisible(bool(boxes))
        names = [shortened(slide.name, 28) for slide in self.found]
        self.table.fill(
            [
                (str(number), names[min(box.slide, len(names) - 1)], f"{box.bottom - box.top} × {box.right - box.left}")
                for number, box in enumerate(boxes)
            ]
        )
        if not self.boxes:
            return self.note.say("" if self.picker.layers else "Open a slide, or a folder of slides.")
        if not self._is_drawing:
            self.boxes.number(ranks := self.boxes.ranks)
            self.table.clearSelection()
            for index in list(self.boxes.layer.selected_data)[:1]:
                self.table.selectRow(ranks.index(index))
        has_empty_slides = len({box.slide for box in boxes}) < len(self.found)
        self.note.say(f"{slides.summary(self.found, boxes)} {HOW}", "warning" if has_empty_slides else "plain")

    def _show(self, source: Source, found: list[slides.Slide], boxes: list[Box]) -> None:
        if self.boxes and self.boxes.layer in self.viewer.layers:
            self.viewer.layers.remove(self.boxes.layer)
        self.found, self.boxes, self._is_drawing = found, Boxes(self.viewer, source), False
        self.boxes.show(boxes)
        self.boxes.layer.events.data.connect(self._edited)
        self.boxes.layer.selected_data.events.items_changed.connect(self.poke)
        source.layers[0].visible = True
        self.viewer.fit_to_view(layers=list(source.layers))

    def _edited(self, event: object) -> None:
        self._is_drawing = str(getattr(event, "action", "")).endswith("ing")
        self.poke()

    def _go_to(self, line: int) -> None:
        assert self.boxes
        index = self.boxes.ranks[line]
        if self.boxes.is_stack:
            Grid.of(self.boxes.layer).go_to(self.viewer.dims, {self.boxes.along: self.boxes.boxes[line].slide})
        self.viewer.layers.selection.active = self.boxes.layer
        self.boxes.layer.selected_data = {index}

    def _cropped(self) -> Stack:
        assert self.boxes
        return slides.cropped(self.found, self.boxes.boxes)
