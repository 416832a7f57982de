"""The part of Align sections that corrects sections by hand."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Points
from qtpy.QtWidgets import QCheckBox, QLineEdit

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.summary import in_runs
from napari_pamreg.core.sections.transforms import move
from napari_pamreg.jobs.pictures import COLOURS
from napari_pamreg.viewer.garbage import spare_old_objects
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.pairs import Pair, Pairing
from napari_pamreg.widgets.common.job import OFF, JobPanel
from napari_pamreg.widgets.common.parts import Fold, column, labelled, row, tip
from napari_pamreg.widgets.common.status import Message

DRAG, CLICKS = "section to drag", "point pairs"
HOW = {
    DRAG: "Drag the green section roughly onto the magenta one. The handle outside its box turns it.",
    CLICKS: "Click a landmark on the left, then the same one on the right. Three pairs, far apart, are plenty. "
    "To repair more sections at once, move the slider and go on clicking.",
}
MARKER = 8, 14  # the least and the most pixels on the screen


class RepairFold(Fold):
    """An edit is made in a layer of its own, over the After overlay."""

    def __init__(
        self, panel: JobPanel[SectionFit], pairing: Callable[[], Pairing | None], pair: Callable[[], Pair | None]
    ) -> None:
        """`pairing` and `pair` give what the panel's overlay is showing."""
        self._pairing, self._shown = pairing, pair

        def is_ready() -> bool:
            return panel.run is not None and not self.is_editing

        sections = QLineEdit()
        sections.setPlaceholderText("the one in view")
        sections.setToolTip(
            tip("To exclude, flip or drag several at once, select them in the table, or type 3, 7 to 9.")
        )
        sections.textChanged.connect(panel.poke)
        button = partial(panel.button, when=is_ready)
        exclude = button("Exclude", "Leave the section out of the solution, or take it back.", self.exclude)
        flip = button("Flip", "Turn the section face over, and match it again.", self.flip)
        drag = button("Drag", "Move the section roughly into place by hand.", partial(self.edit, DRAG))
        click = button("Click pairs", "Point out landmarks on it and its neighbour.", partial(self.edit, CLICKS))
        undo = panel.button("Undo", "Go back to the fit before.", panel.undo, lambda: is_ready() and panel.can_undo)
        solve = panel.main_button("Solve again", "Match the section from this pose, and solve the stack.", self.solve)
        how, discard = Message(), panel.button("Discard", "Leave the fit as it is.", self.discard)
        editing = column(how, row(solve, discard, stretch=0))
        keep = QCheckBox("Keep the repairs when aligning again")
        keep.setToolTip(tip("They also hold for another model. Untick this to start afresh."))
        keep.setChecked(True)
        super().__init__("Repair", labelled("Sections", sections), row(exclude, flip, drag, click, undo), editing, keep)
        self.keep, self.sections = keep, sections
        self.panel, self._exclude, self._how, self._editing = panel, exclude, how, editing
        self._role = ""  # of the edit's layer
        self._pair: Pair | None = None  # that the edit is relative to, once the overlay shows it
        self._clicks: dict[tuple[int, int], tuple[Pair, np.ndarray]] = {}  # by the two sections that they are on

    @property
    def is_editing(self) -> bool:
        return self._pair is not None

    @property
    def is_dragging(self) -> bool:
        return self.is_editing and self._role == DRAG

    @property
    def needs_them_apart(self) -> bool:
        return self._role == CLICKS

    def choose(self, sections: Sequence[int]) -> None:
        self.sections.setText(", ".join(in_runs(sections)) if len(sections) > 1 else "")

    def refresh(self) -> None:
        panel, pair = self.panel, self._shown()
        is_lost = pair is None or panel.aids[self._role] is None or (self.is_dragging and pair is not self._pair)
        is_new = pair and pair is not self._pair and pair.is_after and pair.is_apart == self.needs_them_apart
        if not panel.run or (self.is_editing and is_lost):
            self.discard()
        elif self._role and pair and is_new and (self.is_editing or not panel.live.is_busy):
            self._begin(pair)
        if not self._role and not panel.live.is_busy:
            panel.aids.remove(*HOW)
        self._editing.setVisible(self.is_editing)
        self._exclude.setText("Include" if self._are_excluded() else "Exclude")

    def to_keep(self) -> SectionFit | None:
        """Return the fit whose repairs the next run is to keep, if there are any."""
        run = self.panel.run
        return run.fit if run and (run.fit.repaired or run.fit.excluded) and self.keep.isChecked() else None

    def exclude(self) -> None:
        self._repair([{"include" if self._are_excluded() else "exclude": self._chosen()}])

    def flip(self) -> None:
        self._repair([{"section": index, "flip": True} for index in self._chosen()])

    def edit(self, role: str) -> None:
        pairing, chosen = self._pairing(), self._chosen()
        assert pairing
        if pairing.on_slider(self.panel.viewer.dims) not in chosen:
            pairing.grid.go_to(self.panel.viewer.dims, {pairing.axis: chosen[0]})
        self.panel.aids.remove(*HOW)
        spare_old_objects(self.panel.viewer)
        self._role = role
        self.panel.say("")
        if self.panel.overlay.currentText() == OFF:
            self.panel.overlay.setCurrentIndex(0)
        self.panel.switch.after.setChecked(True)

    def solve(self) -> None:
        pairing, pair = self._pairing(), self._pair
        assert pairing and pair
        if self.is_dragging:
            sections = sorted({pair.index, *(self._chosen() if self.sections.text().strip() else ())})
            return self._repair(pairing.dragged(pair, Grid.of(self.panel.aids[DRAG]), sections))
        self._keep_clicks()
        if not (repairs := [pairing.clicked(*each) for each in self._clicks.values() if len(each[1])]):
            raise PamregError("Click in pairs: a landmark on the left, then the same landmark on the right.")
        self._repair(repairs)

    def discard(self) -> None:
        if self._role:
            if (layer := self.panel.aids[self._role]) is not None:
                layer.visible = False
            self.panel.poke()
        self._role, self._pair, self._clicks = "", None, {}

    def _chosen(self) -> list[int]:
        pairing, run = self._pairing(), self.panel.run
        assert pairing and run
        return typed_sections(self.sections.text(), run.fit) or [pairing.on_slider(self.panel.viewer.dims)]

    def _are_excluded(self) -> bool:
        try:
            return bool(self.panel.run and set(self._chosen()) <= set(self.panel.run.fit.excluded))
        except PamregError:  # the user is still typing
            return False

    def _begin(self, pair: Pair) -> None:
        panel, is_first = self.panel, not self.is_editing
        if not is_first:
            self._keep_clicks()
        self._pair = pair
        self._how.say(HOW[self._role])
        layer = self._lift(pair) if self.is_dragging else self._show_clicks(pair)
        if is_first:  # a margin keeps the handles in reach
            panel.viewer.fit_to_view(margin=0.2 if self.is_dragging else 0.02)
            panel.viewer.layers.selection.active = layer
            layer.mode = "transform" if self.is_dragging else "add"

    def _lift(self, pair: Pair) -> Any:
        look: dict[str, Any] = {"colormap": "green", "blending": "additive", "contrast_limits": (0, 255)}
        return self.panel.aids.show(DRAG, DRAG, Image, *pair.cut_out(), **look)

    def _show_clicks(self, pair: Pair) -> Any:
        _, points = self._clicks.get((pair.index, pair.neighbour), (pair, np.zeros((0, 2))))
        look: dict[str, Any] = {"size": max(pair.fixed.shape) / 80, "canvas_size_limits": MARKER}
        layer = self.panel.aids.show(CLICKS, CLICKS, Points, points, pair.grid, border_color="white", **look)
        layer.events.data.connect(self._colour_clicks)
        self._colour_clicks()
        return layer

    def _on_picture(self) -> np.ndarray:
        layer = self.panel.aids[CLICKS]
        assert self._pair
        return move(Grid.of(layer).onto(self._pair.grid), layer.data)

    def _keep_clicks(self) -> None:
        assert self._pair
        self._clicks[self._pair.index, self._pair.neighbour] = self._pair, self._on_picture()

    def _colour_clicks(self) -> None:
        """Give the two points of a pair one colour."""
        if self._pair and (layer := self.panel.aids[CLICKS]) is not None and len(layer.data):
            is_left = self._pair.is_on_the_left(self._on_picture())
            numbers = np.where(is_left, np.cumsum(is_left), np.cumsum(~is_left)) - 1
            layer.face_color = [COLOURS[number % len(COLOURS)] for number in numbers]

    def _repair(self, repairs: Sequence[dict[str, Any]]) -> None:
        """Make the repairs one after another, as one step to undo."""
        run, source = self.panel.run, self.panel.source
        assert run and source
        made = list(run.recipe.repairs)
        spare_old_objects(self.panel.viewer)

        def make(progress: Progress) -> SectionFit:
            fit = run.fit
            for options in repairs:
                # Beyond a break, the other sections of a part turn over with the first.
                if not (options.get("flip") and options["section"] in {*fit.flipped} ^ {*run.fit.flipped}):
                    fit = fit.repair(source.stack, progress=progress, **options)
                    made.append(options)
            return fit

        def then() -> None:
            self.sections.clear()
            self.discard()

        self.panel.commit(make, replace(run.recipe, repairs=made, saved=None), then=then)


def typed_sections(text: str, fit: SectionFit) -> list[int]:
    """Read a list such as "3, 7 to 9" or "3 7-9"."""
    sections: set[int] = set()
    for entry in re.sub(r"\s*(to|-|–)\s*", "-", text.lower()).replace(",", " ").replace(";", " ").split():
        if not re.fullmatch(r"[0-9]{1,9}(-[0-9]{1,9})?", entry):
            raise PamregError(f"{text!r} is not a list of sections, such as 3, 7 to 9.")
        ends = [fit.checked(int(end)) for end in entry.split("-")]
        sections.update(range(min(ends), max(ends) + 1))
    return sorted(sections)
