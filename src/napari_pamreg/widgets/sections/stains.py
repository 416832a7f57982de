"""The part of Align sections that carries layers and files from one section onto another."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from napari.layers import Image, Labels, Layer, Points, Shapes
from qtpy.QtCore import QSignalBlocker

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.transfer.routes import Routes
from napari_pamreg.io.formats import read, write
from napari_pamreg.io.geojson import write_geojson
from napari_pamreg.io.paths import stem
from napari_pamreg.jobs.transfer import kind_of, transfer_file, write_merged
from napari_pamreg.jobs.writing import RESULT_NAMES, check_spares_inputs
from napari_pamreg.viewer.files import path_of
from napari_pamreg.viewer.layers import find, result_in
from napari_pamreg.viewer.stains import Arrival, Index, Stains
from napari_pamreg.viewer.transfer import as_geojson, carrying
from napari_pamreg.widgets.common.dialogs import ask_open, ask_save
from napari_pamreg.widgets.common.job import OFF, JobPanel
from napari_pamreg.widgets.common.parts import Choice, Fold, labelled, row
from napari_pamreg.widgets.common.picker import LayerPicker

FILES = "Annotations, points or images (*.geojson *.json *.csv *.tsv *.txt *.tif *.tiff *.png *.jpg *.jpeg)"


class PlaceChoice(Choice):
    """Lists the sections and, last, one place that is none of them."""

    def __init__(self, hint: str, other: str) -> None:
        super().__init__(hint)
        self._other = other

    @property
    def place(self) -> Index:
        return self.currentIndex() if self.currentIndex() < self.count() - 1 else None

    def choose(self, place: Index) -> None:
        self.setCurrentIndex(self.count() - 1 if place is None else place)

    def offer(self, routes: Routes, default: Index) -> None:
        names = [f"{at}: {routes.names[at]}" if routes.names else routes.name(at) for at in range(len(routes.fit))]
        if [*names, self._other] != [self.itemText(at) for at in range(self.count())]:
            with QSignalBlocker(self):
                self.clear()
                self.addItems([*names, self._other])
                self.choose(default)


class StainsFold(Fold):
    """Its results are the user's own layers: a later run leaves them as they are."""

    def __init__(self, panel: JobPanel[SectionFit]) -> None:
        start = PlaceChoice("The original section that the layer or file lies on. Choosing shows it.", "aligned canvas")
        end = PlaceChoice("Where it is to go. Choosing shows it.", "aligned canvas")
        picker = LayerPicker(panel.viewer, (Shapes, Points, Labels, Image), "What to carry. It is never changed.")
        button = partial(panel.button, when=lambda: panel.run)
        layer = panel.button(
            "Transfer", "Carry it, into a new layer.", self.transfer, lambda: panel.run and picker.layers
        )
        file = button("Transfer a file…", "Carry QuPath's GeoJSON, a CSV of points or an image.", self.transfer_file)
        hint = "Write the latest transferred layer, with any edits: GeoJSON for QuPath, or an OME-TIFF."
        save = panel.button("Save transferred…", hint, self.save, lambda: panel.run and self._latest is not None)
        show = button("Show each stain", "Add a layer for each stain, or each channel of each round.", self.show_stains)
        merge = button("Save merged…", "Write all the stains or rounds as one image of named channels.", self.merge)
        rows = labelled("From", start), labelled("To", end), labelled("Carry", picker, layer)
        super().__init__("Stain to stain", *rows, row(file, save), row(show, merge))
        self.panel, self.start, self.end, self.picker = panel, start, end, picker
        self.stains: Stains | None = None
        self._places: WeakKeyDictionary[Layer, Index] = WeakKeyDictionary()  # of transferred layers, oldest first
        self._stain_layers: WeakKeyDictionary[Layer, None] = WeakKeyDictionary()
        for choice in (start, end):
            choice.activated.connect(lambda _, choice=choice: panel.attempt(self.look_at, choice.place))
        picker.activated.connect(self._follow_layer)

    def refresh(self) -> None:
        run, source = self.panel.run, self.panel.source
        self.setEnabled(run is not None)
        if not (run and source):
            self.stains = None
            return self.picker.sync()  # which lets go of deleted layers
        if not self.stains or self.stains.fit is not run.fit or self.stains.source is not source:
            self.stains = Stains(source, run.fit)
        self.start.offer(self.stains.routes, run.fit.reference)
        self.end.offer(self.stains.routes, None)
        active, known = self.panel.viewer.layers.selection.active, self.picker.layers
        is_new = isinstance(active, Shapes | Points | Labels) and self.picker.findText(active.name) < 0
        self.picker.sync((active,) if active is not None and is_new and active not in self._places else ())
        if self.picker.layers != known:
            self._follow_layer()

    def look_at(self, place: Index, shown: bool = True) -> None:
        """Go to one original section, or to the aligned ones, and hide all else of the series."""
        panel, stains = self.panel, self._stains
        layers = stains.source.layers
        panel.overlay.setCurrentText(OFF)
        for at, layer in enumerate(layers):
            layer.visible = shown and place is not None and (len(layers) == 1 or at == stains.order[place])
        if (aligned := self._aligned) is not None:
            aligned.visible = shown and place is None
        for layer, lies_on in self._places.items():
            layer.visible = lies_on == place and layer not in self._stain_layers
        grid, position = stains.home(place)
        grid.go_to(panel.viewer.dims, dict(enumerate(position)))

    def transfer(self) -> None:
        (layer,), stains, end = self.picker.layers, self._stains, self.end.place
        if result_in(layer) and self.start.place is not None:
            raise PamregError(f"{layer.name} is aligned already. Choose the aligned canvas as From.")
        work = carrying(stains, layer, self.start.place, end, self._slider)
        self.panel.start(work, partial(self._arrive, end, f"Carried {layer.name} {self._journey()}."), [layer])

    def transfer_file(self) -> None:
        stains, start, end = self._stains, self.start.place, self.end.place
        if not (path := ask_open(self, f"Choose a file that lies on {stains.routes.title(start)}", FILES)):
            return
        is_image = kind_of(path) == "image"
        name, ending = (stem(path), ".ome.tif") if is_image else (path.stem, path.suffix.lower())
        if not (output := self._ask_save(path.with_name(f"{_plain(stains.named_on(name, end))}{ending}"), [path])):
            return

        def work(progress: Progress) -> Arrival:
            data, remarks, _ = transfer_file(stains.routes, path, start, end, output, progress=progress)
            layers, more = stains.file_layers(read(output) if is_image else data, end, name)
            return Arrival(layers, remarks + more)

        self.panel.start(work, partial(self._arrive, end, f"Carried {path.name} {self._journey()}. Saved {output}."))

    def save(self) -> None:
        layer: Any = self._latest
        is_image, name = isinstance(layer, Image | Labels), _plain(layer.name)
        if path := self._ask_save(Path(f"{name}.ome.tif" if is_image else f"{name}.geojson")):
            if is_image:
                image = layer.metadata["transferred"]
                self._write(path, lambda progress: write(path, image, overwrite=True, progress=progress))
            else:
                objects = as_geojson(self._stains, layer, self._places[layer])
                self._write(path, lambda _: write_geojson(path, objects))

    def show_stains(self) -> None:
        stains, end = self._stains, self.end.place

        def done(arrival: Arrival) -> None:
            self.look_at(end, shown=False)
            self._stain_layers.update(dict.fromkeys(self._add(arrival, end)))
            self._say(f"Added {len(arrival.layers)} layers, on {stains.routes.title(end)}.", arrival.remarks)

        self.panel.start(partial(stains.each_stain, end), done, stains.source.layers)

    def merge(self) -> None:
        drawing = self._stains.merged(self.end.place)
        if path := self._ask_save(Path(f"{_plain(self._stains.source.name)}_merged.ome.tif")):
            self._write(path, partial(write_merged, drawing, self._stains.fit, path), drawing.remarks)

    @property
    def _stains(self) -> Stains:
        assert self.stains
        return self.stains

    @property
    def _aligned(self) -> Layer | None:
        return find(self.panel.viewer, self._stains.source.layers, RESULT_NAMES["sections"])

    @property
    def _slider(self) -> int:
        stains = self._stains
        at = stains.source.grid().position(self.panel.viewer.dims)[stains.along]
        return min(max(at, 0), len(stains.fit) - 1)

    @property
    def _on_show(self) -> Index:
        """The original section that the user sees, or None if they see the aligned ones."""
        if stains := [layer for layer in self._stain_layers if layer.visible and layer in self.panel.viewer.layers]:
            return self._places[stains[-1]]
        layers = self._stains.source.layers
        shown = [at for at, layer in enumerate(layers) if layer.visible]
        if not shown or (self._aligned is not None and self._aligned.visible):
            return None
        return self._stains.order.index(shown[-1] if len(layers) > 1 else self._slider)

    @property
    def _latest(self) -> Layer | None:
        transferred = [layer for layer in self._places if layer not in self._stain_layers]
        return next((layer for layer in reversed(transferred) if layer in self.panel.viewer.layers), None)

    def _journey(self) -> str:
        routes = self._stains.routes
        return f"from {routes.title(self.start.place)} onto {routes.title(self.end.place)}"

    def _follow_layer(self) -> None:
        """Set From to where the chosen layer lies, if that is known."""
        layers: Sequence[Layer] = self._stains.source.layers
        for layer in self.picker.layers:
            if layer in self._places:
                self.start.choose(self._places[layer])
            elif layer in layers and len(layers) > 1:
                self.start.choose(self._stains.order.index(layers.index(layer)))
            elif isinstance(layer, Shapes | Points) and not len(layer.data):  # it will be drawn on what is in view
                self.start.choose(self._on_show)

    def _arrive(self, end: Index, outcome: str, arrival: Arrival) -> None:
        self.look_at(end)
        self._add(arrival, end)
        self._say(outcome, arrival.remarks)

    def _add(self, arrival: Arrival, end: Index) -> list[Layer]:
        layers = [Layer.create(*each) for each in arrival.layers]
        self._places.update(dict.fromkeys(layers, end))
        listed = self.panel.viewer.layers
        for layer in layers:
            images = [at for at, other in enumerate(listed) if isinstance(other, Image)]
            self.panel.viewer.add_layer(layer)
            if isinstance(layer, Image):  # under the annotations
                listed.move(len(listed) - 1, images[-1] + 1)
        return layers

    def _ask_save(self, suggestion: Path, inputs: Sequence[Path] = ()) -> Path | None:
        if path := ask_save(self, "Save", str(suggestion)):
            check_spares_inputs(path, [*inputs, *filter(None, map(path_of, self.panel.viewer.layers))], overwrite=True)
        return path

    def _write(self, path: Path, work: Callable[[Progress], None], remarks: Sequence[str] = ()) -> None:
        self.panel.start(work, lambda _: self._say(f"Saved {path}.", remarks))

    def _say(self, outcome: str, remarks: Sequence[str]) -> None:
        self.panel.say(" ".join([outcome, *remarks]), "warning" if remarks else "plain")


def _plain(name: str) -> str:
    return re.sub(r"[^\w .-]", "_", name)
