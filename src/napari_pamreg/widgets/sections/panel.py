"""The Align sections widget."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Points, Vectors
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QCheckBox

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.links import SOURCES, Matches
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import read
from napari_pamreg.jobs.fitting import fit_stack
from napari_pamreg.viewer import sections
from napari_pamreg.viewer.files import add_stack
from napari_pamreg.viewer.layers import Result, is_aid
from napari_pamreg.viewer.pairs import Pair, Pairing
from napari_pamreg.viewer.recipes import Recipe
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_folder, ask_yes
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.job import OFF, Run
from napari_pamreg.widgets.common.keeping import KeepingPanel
from napari_pamreg.widgets.common.parts import Fold, column, labelled, row, shortened, tip
from napari_pamreg.widgets.common.status import Message
from napari_pamreg.widgets.sections.export import ExportFold
from napari_pamreg.widgets.sections.masks import MaskFold
from napari_pamreg.widgets.sections.repair import RepairFold
from napari_pamreg.widgets.sections.review import QualityFold, SideFold, headline
from napari_pamreg.widgets.sections.series import SeriesFold
from napari_pamreg.widgets.sections.stains import StainsFold
from napari_pamreg.widgets.sections.volume import VolumeFold
from napari_pamreg.widgets.sections.zoom import Sharpener

SYMBOLS = [("disc", "●"), ("square", "■"), ("cross", "+"), ("star", "★"), ("diamond", "◆"), ("triangle_up", "▲")]
MARKERS = dict(zip(SOURCES, itertools.cycle(SYMBOLS)))
OUTLIER, INLIER = (1, 0.2, 0.2, 1), (1, 0.85, 0.2, 1)
MATCH_ROLES = "matches", "match errors"


class SectionsPanel(KeepingPanel[SectionFit]):
    FIT = SectionFit
    TARGETS = Image, Labels, Points
    OVERLAYS = ("neighbour",)
    OVERLAY_HINT = (
        "The section in green on its neighbour, or on a section of your choice, in magenta: white where they agree. "
        "It lies on top of the layers until you choose off."
    )

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer, Form(SectionSettings))
        self.pairing: Pairing | None = None
        self.pair: Pair | None = None
        self._drawn: object = None
        self._was_apart = self._is_repairing = False
        self.matches, self.legend = QCheckBox("Show matches"), Message()
        self.matches.setToolTip(tip("Mark the matches between the section and its neighbour on the overlay."))
        self.matches.toggled.connect(self.poke)
        self.quality = QualityFold(self.go_to, self.matches, self.legend)
        self.side, self.repair = SideFold(self, self.go_to), RepairFold(self, lambda: self.pairing, lambda: self.pair)
        self.quality.chosen.connect(self.repair.choose)
        self.sharpener = Sharpener(self)
        self.masks, self.series = MaskFold(self), SeriesFold(self)
        self.volume = VolumeFold(self, self.series)
        self.stains = StainsFold(self)
        self.export = ExportFold(self, self.stains)
        self.run_button = self.main_button(
            "Align sections", "Align every section, into a new layer.", self.fit, lambda: self.source
        )
        folder = self.button("Open a folder…", "Open a folder with an image for each section.", self.ask_for_folder)
        group = self.button(
            "Use selected layers", "Take the selected layers as sections, lowest first.", self.use_selected
        )
        self._after_a_run = column(self.repair, self.quality, self.side, self.volume, self.stains, self.export)
        self.lay_out(
            self.picker.rows(),
            labelled("", row(folder, group)),
            self.series.fields,
            self.series.note,
            self.form.rows("model"),
            row(self.run_button, self.save_button(), stretch=0),
            self.overlay_row(),
            self.live.note,
            self.sharpener.note,
            self._after_a_run,
            self.series,
            self.masks,
            Fold("More settings", self.reading.rows("axes"), self.form.other_rows()),
            self.keeping_fold(with_result=False),
        )

    def fit(self) -> None:
        source, settings, masks = self.current_source(), self.form.value(), self.masks.chosen()
        repairs = self.repair.to_keep()

        def work(progress: Progress) -> Fit:
            guides = {name: sections.mask_on(source, mask) for name, mask in masks.items()}
            sizes = sections.pixel_sizes(source)
            return fit_stack(source.stack, settings, progress, pixel_sizes=sizes, repairs=repairs, **guides)

        self.commit(work, Recipe(settings, is_guided=bool(masks or repairs)))

    def commit(
        self,
        make: Callable[[Progress], Any],
        recipe: Recipe,
        undoing: bool = False,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        self._is_repairing = undoing or bool(recipe.repairs)
        super().commit(make, recipe, undoing, then)

    def applied(self, source: Source, fit: SectionFit, target: Source, device: str, progress: Progress) -> Result:
        return sections.apply(source, fit, target, progress, self._is_repairing)

    def headline(self, run: Run[SectionFit]) -> tuple[str, str]:
        return headline(run.fit), "warning" if run.fit.flagged else "plain"

    def folder_of_images(self) -> Path | None:
        return self.series.listing.table.folder if self.series.listing else None

    def show_worst(self) -> None:
        self.update_now()
        if self.run and self.run.fit.flagged:
            self.go_to(self.quality.table.order[0])
            self.repair.expand(False)

    def ask_for_folder(self) -> None:
        if folder := ask_folder(self, "Open a folder of sections"):
            self.open_folder(folder)

    def ask_for_source(self) -> Path | None:
        is_folder = ask_yes(self, "Open the sections", "Are the sections a folder of images, rather than one file?")
        return ask_folder(self, "Open the folder of sections") if is_folder else super().ask_for_source()

    def open_folder(self, folder: Path) -> None:
        def done(stack: Stack) -> None:
            self.picker.choose([add_stack(self.viewer, stack, folder)])

        self.start(lambda progress: read(folder), done)

    def use_selected(self) -> None:
        selected = self.viewer.layers.selection
        layers = [each for each in self.viewer.layers if each in selected and isinstance(each, Image)]
        if len(layers := [layer for layer in layers if not is_aid(layer)]) < 2:
            raise PamregError("Select two or more image layers in the layer list, with Shift or Ctrl.")
        self.picker.choose(layers)
        self.say("")

    def go_to(self, index: int) -> None:
        if self.pairing:
            self.pairing.grid.go_to(self.viewer.dims, {self.pairing.axis: index})

    def refresh(self) -> None:
        super().refresh()
        run = self.run
        if run and self.source:
            self._pair_up(self.source)
        self.quality.show_fit(run.fit if run else None)
        self.side.show_result(self.result)
        self.repair.refresh()
        self.stains.refresh()
        self.export.refresh()
        self.masks.refresh()
        self.series.refresh()
        self.volume.refresh()
        self.switch.offer_after(run is not None)
        self.switch.setEnabled(not self.repair.is_editing)
        self.sharpener.follow(self.pairing, None if self.repair.is_dragging else self.pair)
        self._after_a_run.setVisible(run is not None)
        if run and self.pairing:
            self.quality.plot.mark(self.pairing.on_slider(self.viewer.dims))
        if self.pairing and self.pairing.source is not self.source:
            self.pairing = None
        if not self.picker.layers:
            self.live.note.say("Open a stack or a folder, or try File > Open Sample > PAMReg.")

    def refresh_overlay(self, source: Source) -> None:
        if len(source.layers) == 1 and source.grid().ndim == 2:
            self.live.note.say("This is one image. Choose a stack, a folder or several layers.")
            return
        pairing, after = self._pair_up(source), self.switch.is_after
        if not self.repair.is_dragging:  # which holds the overlay on its section
            position = (*pairing.grid.position(self.viewer.dims)[:-2], 0, 0)
            wanted = position, after, self._compared, self.repair.needs_them_apart
            self.live.want((pairing, wanted), lambda _: pairing.pair(*wanted), self._receive)
        self._draw()

    def drop_overlay(self) -> None:
        super().drop_overlay()
        self.pair = self._drawn = None
        self.legend.say("")

    def _pair_up(self, source: Source) -> Pairing:
        fit = self.run.fit if self.run else None
        if not self.pairing or self.pairing.source is not source or self.pairing.fit is not fit:
            self.live.reset()
            is_other = not self.pairing or self.pairing.source is not source
            earlier, self.pairing, self.pair = self.pairing, Pairing(source, fit, self.live.check_cancelled), None
            if earlier and not is_other:
                self.pairing.take_over(earlier)
            self._offer_sections(fit.names if fit and fit.names else source.parts, len(self.pairing.series), is_other)
        return self.pairing

    def _offer_sections(self, names: Sequence[str], count: int, afresh: bool) -> None:
        """List the sections after the overlay's own entries, to compare with."""
        fixed, chosen = [*self.OVERLAYS, OFF], self.overlay.currentIndex()
        titles = [f"{at}: {shortened(names[at])}" if len(names) == count else f"section {at}" for at in range(count)]
        with QSignalBlocker(self.overlay):
            self.overlay.clear()
            self.overlay.addItems([*fixed, *titles])
            self.overlay.setCurrentIndex(0 if afresh and chosen >= len(fixed) else chosen)

    @property
    def _compared(self) -> int | None:
        """The section that the user chose to compare with."""
        at = self.overlay.currentIndex() - len(self.OVERLAYS) - 1
        return at if at >= 0 else None

    def _receive(self, pair: Pair) -> None:
        was_apart, self.pair = self._was_apart, pair
        self._was_apart = pair.is_apart
        self._draw()
        self.poke()
        if was_apart and not pair.is_apart:
            self.viewer.fit_to_view()
        where = "on the left, and {} on the right" if pair.is_apart else "in green, on {} in magenta"
        text = f"Section {pair.index} {where.format(pair.neighbour)}."
        if self.run:
            text += f" {self.run.fit.status[pair.index].capitalize()}, quality {self.run.fit.quality[pair.index]:.2f}."
        self.live.note.say(text)

    def _draw(self) -> None:
        pair, is_lifted = self.pair, self.repair.is_dragging
        with_matches = self.matches.isChecked() and self.run is not None and not self.repair.is_editing
        if pair is None or (wanted := (pair, is_lifted, with_matches)) == self._drawn:
            return
        self._drawn = wanted
        self.show_overlay("sections", pair.picture(with_moving=not is_lifted), pair.grid)
        self.legend.say(_legend(pair.matches) if with_matches else "")
        if with_matches and len(pair.matches.fixed):
            self._draw_matches(pair)
        else:
            self.aids.remove(*MATCH_ROLES)

    def _draw_matches(self, pair: Pair) -> None:
        """Mark each match on the section, with a line to where it is on the neighbour."""
        matches, size = pair.matches, max(pair.fixed.shape) / 100
        colours = np.array([OUTLIER, INLIER])[matches.inliers.astype(int)]
        symbols = [MARKERS[SOURCES[source]][0] for source in matches.source]
        errors = np.stack([matches.moving, matches.fixed - matches.moving], 1)
        dots, lines = MATCH_ROLES
        each = {"edge_color": colours}
        self.aids.show(lines, lines, Vectors, errors, pair.grid, each, edge_width=size / 5, vector_style="line")
        each = {"face_color": colours, "symbol": symbols, "size": size}
        self.aids.show(dots, dots, Points, matches.moving, pair.grid, each, border_width=0)


def _legend(matches: Matches) -> str:
    if not len(matches.fixed):
        return "These two sections have no matches."
    counts = sorted(Counter(matches.source.tolist()).items())
    kinds = ", ".join(f"{MARKERS[SOURCES[source]][1]} {count} {SOURCES[source]}" for source, count in counts)
    kept = int(matches.inliers.sum())
    return f"{kept} inliers in yellow, {len(matches.inliers) - kept} outliers in red. {kinds}."
