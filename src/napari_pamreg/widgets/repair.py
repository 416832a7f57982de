"""The part of Align sections that corrects the section on the slider by hand."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image, Points

from napari_pamreg.core.sections.transforms import move
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.pairs import Pair
from napari_pamreg.widgets.parts import Fold, column, row
from napari_pamreg.widgets.status import Message

if TYPE_CHECKING:
    from napari_pamreg.widgets.sections import SectionsPanel

DRAG, CLICKS = "section to drag", "point pairs"
HOW = {
    DRAG: "Drag the green section roughly onto the magenta one. The handle above its box turns it.",
    CLICKS: "Click a landmark in green, then the same one in magenta. Three pairs, far apart, are plenty.",
}
CLICK_COLOURS = np.array([(0, 1, 0, 1), (1, 0, 1, 1)], float)


class RepairFold(Fold):
    def __init__(self, panel: "SectionsPanel") -> None:
        def is_ready() -> bool:
            return panel.run is not None and not self.is_editing

        def is_in_view() -> bool:
            return is_ready() and panel.pair is not None and panel.pair.is_after

        button = panel.button
        exclude = button("Exclude", "Leave this section out of the solution, or take it back.", self.exclude, is_ready)
        flip = button("Flip", "Turn this section face over, and match it again.", self.flip, is_ready)
        drag = button("Drag", "Move it roughly into place on the After overlay.", self.drag, is_in_view)
        click = button("Click pairs", "Point out landmarks on the After overlay.", self.click, is_in_view)
        undo = button(
            "Undo", "Go back to the fit before.", panel.undo, lambda: is_ready() and panel.run and panel.run.earlier
        )
        solve = panel.main_button("Solve again", "Match the section from this pose, and solve the stack.", self.solve)
        how = Message()
        editing = column(how, row(solve, button("Discard", "Leave the fit as it is.", self.discard), stretch=0))
        super().__init__("Repair this section", row(exclude, flip, drag, click, undo), editing)
        self.panel, self._exclude, self._how, self._editing = panel, exclude, how, editing
        self._role = ""  # of the layer that is being edited
        self._pair: Pair | None = None

    @property
    def is_editing(self) -> bool:
        return bool(self._role)

    @property
    def is_dragging(self) -> bool:
        return self._role == DRAG

    def refresh(self) -> None:
        panel = self.panel
        if self._role and (panel.aids[self._role] is None or panel.pair is not self._pair):
            self.discard()
        self._editing.setVisible(self.is_editing)
        self._exclude.setText("Include" if panel.run and panel.index in panel.run.fit.excluded else "Exclude")

    def exclude(self) -> None:
        assert self.panel.run
        index = self.panel.index
        self._repair({"include" if index in self.panel.run.fit.excluded else "exclude": [index]})

    def flip(self) -> None:
        self._repair({"section": self.panel.index, "flip": True})

    def drag(self) -> None:
        pair = self._hold(DRAG)
        look: dict[str, Any] = {"colormap": "green", "blending": "additive", "contrast_limits": (0, 255)}
        self._edit(self.panel.aids.show(DRAG, DRAG, Image, pair.moving, pair.grid, **look), "transform")

    def click(self) -> None:
        pair = self._hold(CLICKS)
        look = {"size": max(pair.fixed.shape) / 50, "border_color": "white", "border_width": 0.15}
        layer = self.panel.aids.show(CLICKS, CLICKS, Points, np.zeros((0, 2)), pair.grid, **look)
        layer.events.data.connect(self._colour_clicks)
        self._edit(layer, "add")

    def solve(self) -> None:
        pairing, pair, layer = self.panel.pairing, self._pair, self.panel.aids[self._role]
        assert pairing and pair
        if self.is_dragging:
            self._repair(pairing.dragged(pair, Grid.of(layer)))
        else:
            self._repair(pairing.clicked(pair, move(Grid.of(layer).onto(pair.grid), layer.data)))

    def discard(self) -> None:
        self.panel.aids.remove(DRAG, CLICKS)
        self._role, self._pair = "", None
        self.panel.poke()

    def _hold(self, role: str) -> Pair:
        """Keep the overlay on the pair that it shows, which is what an edit is relative to."""
        assert self.panel.pair
        self.panel.live.reset()
        self._role, self._pair = role, self.panel.pair
        self._how.say(f"Section {self._pair.index}: {HOW[role]}")
        return self._pair

    def _edit(self, layer: Any, mode: str) -> None:
        self.panel.viewer.layers.selection.active = layer
        layer.mode = mode

    def _colour_clicks(self) -> None:
        if (layer := self.panel.aids[CLICKS]) is not None and len(layer.data):
            layer.face_color = CLICK_COLOURS[np.arange(len(layer.data)) % 2]

    def _repair(self, options: dict[str, Any]) -> None:
        run, source = self.panel.run, self.panel.source
        assert run and source
        recipe = replace(run.recipe, repairs=(*run.recipe.repairs, options), saved=None)
        self.panel.commit(
            lambda progress: run.fit.repair(source.data, axes=source.axes, progress=progress, **options), recipe
        )
