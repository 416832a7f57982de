"""Choosing a layer, or a group of layers."""

from collections.abc import Callable, Sequence
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer
from qtpy.QtCore import QSignalBlocker, QTimer
from qtpy.QtWidgets import QWidget

from napari_pamreg.core.axes import JobName
from napari_pamreg.viewer import edits
from napari_pamreg.viewer.axes import answer, named_axes, open_question
from napari_pamreg.viewer.layers import is_aid, origin_layer
from napari_pamreg.viewer.source import Source, name_of
from napari_pamreg.widgets.common.axes import AxesQuestion
from napari_pamreg.widgets.common.parts import Choice, column, labelled

LOOK = 500  # milliseconds between looks for pixels that were changed in place


class LayerPicker(Choice):
    """Lists the viewer's layers of some kinds, top first. The choice stays until its layer goes."""

    def __init__(
        self,
        viewer: ViewerModel,
        kinds: tuple[type[Layer], ...],
        hint: str,
        is_safe: Callable[[Any], bool] = lambda layer: True,
        optional: bool = False,
    ) -> None:
        """Only a layer that `is_safe` is chosen unasked. If the choice is `optional`, none is."""
        super().__init__(hint)
        self.viewer, self.kinds, self._is_safe = viewer, kinds, is_safe
        self._nothing: list[tuple[Layer, ...]] = [()] * optional
        self._entries: list[tuple[Layer, ...]] = []
        self.setPlaceholderText("none")

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The chosen layer or layers, or none."""
        return self._entries[self.currentIndex()] if self.currentIndex() >= 0 else ()

    def choose(self, layers: Sequence[Layer]) -> None:
        self.sync(tuple(layers))
        self.currentIndexChanged.emit(self.currentIndex())

    def sync(self, wanted: tuple[Layer, ...] = (), without: Sequence[Layer] = ()) -> None:
        """Bring the list up to date with the viewer."""
        offered = [each for each in reversed(self.viewer.layers) if self._offers(each) and each not in without]
        wanted = wanted or self.layers
        groups = [entry for entry in dict.fromkeys([wanted, *self._entries]) if len(entry) > 1]
        groups.sort(key=lambda group: self._entries.index(group) if group in self._entries else -1)
        entries = (
            self._nothing + [group for group in groups if set(group) <= set(offered)] + [(each,) for each in offered]
        )
        names = [f"{len(e)} layers: {name_of(e)}" if len(e) > 1 else name_of(e) if e else "none" for e in entries]
        wanted = wanted if wanted in entries else () if self._nothing else self._likeliest(offered)
        with QSignalBlocker(self):
            if entries != self._entries or names != [self.itemText(index) for index in range(self.count())]:
                self._entries = entries
                self.clear()
                self.addItems(names)
            self.setCurrentIndex(entries.index(wanted) if wanted in entries else -1)

    def _offers(self, layer: Layer) -> bool:
        return isinstance(layer, self.kinds) and not is_aid(layer)

    def _likeliest(self, offered: list[Layer]) -> tuple[Layer, ...]:
        """Prefer the selected layer, and a source to what was made from it."""
        active = self.viewer.layers.selection.active
        active = origin_layer(active) or active
        ranked = sorted(
            filter(self._is_safe, offered), key=lambda layer: (layer is not active, origin_layer(layer) is not None)
        )
        return tuple(ranked[:1])


class ImagePicker(LayerPicker):
    """Chooses a job's input, and asks what its axes are if that is in doubt. An edit counts as a new choice."""

    def __init__(self, viewer: ViewerModel, job: JobName, hint: str) -> None:
        super().__init__(viewer, (Image,), hint)
        self.job, self.question = job, AxesQuestion()
        self.question.answered.connect(self._answer)
        self._looks = QTimer(self)
        self._looks.timeout.connect(self.look_for_edits)
        self._looks.start(LOOK)

    def rows(self) -> QWidget:
        return column(labelled("Layer", self), self.question)

    def source(self, axes: str | None) -> Source | None:
        """Return a snapshot of the chosen layers, or None while there are none or their axes are unknown."""
        edits.look(self.layers, self.viewer.dims)
        readings = open_question(self.layers[0], self.job) if len(self.layers) == 1 and not axes else {}
        answered = named_axes(self.layers[0]) if readings else None
        self.question.ask(readings, answered)
        return Source.of(self.layers, axes) if self.layers and (answered or not readings) else None

    def look_for_edits(self) -> None:
        if edits.look(self.layers, self.viewer.dims, again=True):
            self.currentIndexChanged.emit(self.currentIndex())

    def _answer(self, axes: str) -> None:
        answer(self.layers[0], axes)
        self.currentIndexChanged.emit(self.currentIndex())
