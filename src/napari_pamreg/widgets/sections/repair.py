"""The part of Align sections that corrects the section on the slider by hand."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Points
from qtpy.QtWidgets import QCheckBox

from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.transforms import move
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.pairs import Pair, Pairing
from napari_pamreg.widgets.common.job import JobPanel
from napari_pamreg.widgets.common.parts import Fold, column, row, tip
from napari_pamreg.widgets.common.status import Message

DRAG, CLICKS = "section to drag", "point pairs"
HOW = {
    DRAG: "Drag the green section roughly onto the magenta one. The handle outside its box turns it.",
    CLICKS: "Click a landmark in green, then the same one in magenta. Three pairs, far apart, are plenty.",
}
CLICK_COLOURS = np.array([(0, 1, 0, 1), (1, 0, 1, 1)], float)


class RepairFold(Fold):
    """An edit is made in a layer of its own, over the After overlay of one pair of sections."""

    def __init__(
        self, panel: JobPanel[SectionFit], pairing: Callable[[], Pairing | None], pair: Callable[[], Pair | None]
    ) -> None:
        """`pairing` and `pair` give what the panel's overlay is showing."""
        self._pairing, self._shown = pairing, pair

        def is_ready() -> bool:
            return panel.run is not None and not self.is_editing

        button = partial(panel.button, when=is_ready)
        exclude = button("Exclude", "Leave this section out of the solution, or take it back.", self.exclude)
        flip = button("Flip", "Turn this section face over, and match it again.", self.flip)
        drag = button("Drag", "Move this section roughly into place by hand.", partial(self.edit, DRAG))
        click = button("Click pairs", "Point out landmarks on it and its neighbour.", partial(self.edit, CLICKS))
        undo = panel.button("Undo", "Go back to the fit before.", panel.undo, lambda: is_ready() and panel.can_undo)
        solve = panel.main_button("Solve again", "Match the section from this pose, and solve the stack.", self.solve)
        how, discard = Message(), panel.button("Discard", "Leave the fit as it is.", self.discard)
        editing = column(how, row(solve, discard, stretch=0))
        keep = QCheckBox("Keep the repairs when aligning again")
        keep.setToolTip(tip("They also hold for another model. Untick this to start afresh."))
        keep.setChecked(True)
        super().__init__("Repair this section", row(exclude, flip, drag, click, undo), editing, keep)
        self.keep = keep
        self.panel, self._exclude, self._how, self._editing = panel, exclude, how, editing
        self._role = ""  # of the edit's layer
        self._pair: Pair | None = None  # that the edit is relative to, once the overlay shows it

    @property
    def is_editing(self) -> bool:
        return self._pair is not None

    @property
    def is_dragging(self) -> bool:
        return self.is_editing and self._role == DRAG

    @property
    def _index(self) -> int:
        pairing = self._pairing()
        assert pairing
        return pairing.on_slider(self.panel.viewer.dims)

    def refresh(self) -> None:
        panel, pair = self.panel, self._shown()
        if not panel.run or (self.is_editing and (panel.aids[self._role] is None or pair is not self._pair)):
            self.discard()
        elif self._role and not self.is_editing and pair and pair.is_after and not panel.live.is_busy:
            self._begin(pair)
        self._editing.setVisible(self.is_editing)
        self._exclude.setText("Include" if panel.run and self._index in panel.run.fit.excluded else "Exclude")

    def to_keep(self) -> SectionFit | None:
        """Return the fit whose repairs the next run is to keep, if there are any."""
        run = self.panel.run
        return run.fit if run and (run.fit.repaired or run.fit.excluded) and self.keep.isChecked() else None

    def exclude(self) -> None:
        assert self.panel.run
        index = self._index
        self._repair({"include" if index in self.panel.run.fit.excluded else "exclude": [index]})

    def flip(self) -> None:
        self._repair({"section": self._index, "flip": True})

    def edit(self, role: str) -> None:
        self._role = role
        self.panel.overlay.setCurrentIndex(0)
        self.panel.switch.after.setChecked(True)

    def solve(self) -> None:
        pairing, pair, layer = self._pairing(), self._pair, self.panel.aids[self._role]
        assert pairing and pair
        if self.is_dragging:
            self._repair(pairing.dragged(pair, Grid.of(layer)))
        else:
            self._repair(pairing.clicked(pair, move(Grid.of(layer).onto(pair.grid), layer.data)))

    def discard(self) -> None:
        self.panel.aids.remove(DRAG, CLICKS)
        self._role, self._pair = "", None

    def _begin(self, pair: Pair) -> None:
        self._pair = pair
        self._how.say(HOW[self._role])
        layer = self._lift(pair) if self.is_dragging else self._add_clicks(pair)
        self.panel.viewer.layers.selection.active = layer
        layer.mode = "transform" if self.is_dragging else "add"

    def _lift(self, pair: Pair) -> Any:
        look: dict[str, Any] = {"colormap": "green", "blending": "additive", "contrast_limits": (0, 255)}
        self.panel.viewer.fit_to_view(margin=0.2)  # so that the handles are in reach
        return self.panel.aids.show(DRAG, DRAG, Image, *pair.cut_out(), **look)

    def _add_clicks(self, pair: Pair) -> Any:
        look: dict[str, Any] = {"size": max(pair.fixed.shape) / 50, "border_color": "white", "border_width": 0.15}
        layer = self.panel.aids.show(CLICKS, CLICKS, Points, np.zeros((0, 2)), pair.grid, **look)
        layer.events.data.connect(self._colour_clicks)
        return layer

    def _colour_clicks(self) -> None:
        if (layer := self.panel.aids[CLICKS]) is not None and len(layer.data):
            layer.face_color = CLICK_COLOURS[np.arange(len(layer.data)) % 2]

    def _repair(self, options: dict[str, Any]) -> None:
        run, source = self.panel.run, self.panel.source
        assert run and source
        recipe = replace(run.recipe, repairs=(*run.recipe.repairs, options), saved=None)
        self.panel.commit(lambda progress: run.fit.repair(source.stack, progress=progress, **options), recipe)
