"""The Correct lines widget."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels

from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.io.paths import check_output
from napari_pamreg.jobs import comparison, pictures
from napari_pamreg.viewer import lines
from napari_pamreg.viewer.files import path_of
from napari_pamreg.viewer.layers import OVERLAY, Result
from napari_pamreg.viewer.lines import DIRECTIONS, HOT, Frame, Scan
from napari_pamreg.viewer.planes import Plane, face
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_save
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.job import OFF, Run
from napari_pamreg.widgets.common.keeping import KeepingPanel
from napari_pamreg.widgets.common.parts import Fold
from napari_pamreg.widgets.lines.following import FollowingFold
from napari_pamreg.widgets.lines.lag import LagFold, ManualLag, MotionFold, verdict
from napari_pamreg.widgets.lines.pictures import PicturesFold
from napari_pamreg.widgets.lines.training import TrainingFold

EDITED = "The layer was edited after the run."


class LinesPanel(KeepingPanel[LineFit]):
    FIT = LineFit
    TARGETS = Image, Labels
    OVERLAYS = DIRECTIONS, HOT
    OVERLAY_HINT = (
        "directions shows forward lines in magenta and backward lines in green, so white where they agree. "
        "hot shows the frame itself. Both lie on top of the layers until you choose off."
    )

    def __init__(self, viewer: Viewer) -> None:
        self.lag = lag = ManualLag()
        super().__init__(viewer, Form(LineSettings, lag=lag))
        self.frame: Frame | None = None
        self._scan: Scan | None = None
        self._plane: Plane | None = None  # of `frame`
        self._plotted: Run[LineFit] | None = None
        self._drawn: object = None
        self.lag_fold, self.motion_fold = LagFold(self._go_to, self.form.rows("lag")), MotionFold(self._go_to)
        self.lag_fold.toggled.connect(self.poke)
        self.lag_fold.toggled.connect(lambda: self.lag_fold.show_frame(self.frame))
        self.training, self.pictures = TrainingFold(self), PicturesFold(self)
        self.following = FollowingFold(self)
        self.run_button = self.main_button(
            "Correct lines", "Correct every frame, into a new layer.", self.fit, lambda: self.source
        )
        hint = "{} before and after, side by side, as the overlay shows {}. With that off, in grey."
        picture = self.button("Save picture…", hint.format("This frame", "it"), self.save_picture, lambda: self.result)
        movie = self.button("Save movie…", hint.format("Every frame", "them"), self.save_movie, lambda: self.result)
        self.lay_out(
            self.picker.rows(),
            self.form.rows("method", "motion"),
            self.run_button,
            self.overlay_row(),
            self.live.note,
            self.pictures,
            self.lag_fold,
            self.motion_fold,
            self.following,
            Fold("More settings", self.reading.rows("axes"), self.form.other_rows("axes")),
            self.keeping_fold(picture, movie),
            self.training,
        )

    @property
    def scan(self) -> Scan:
        assert self.source
        if not self._scan or self._scan.source is not self.source:
            self._scan = Scan(self.source, self.live.check_cancelled)
        return self._scan

    @property
    def may_overlay(self) -> bool:
        return self.is_on_top and face(self.viewer, self.picker.layers[0], self.scan.plane(self.viewer.dims))

    def refresh(self) -> None:
        super().refresh()
        self.pictures.refresh()
        if (run := self.run) is not self._plotted:
            self._plotted = run
            self.lag_fold.show_fit(run.fit if run else None)
            self.motion_fold.show_fit(*((run.fit, self.scan) if run else ()))
        if not self.source:
            self._scan = None
        if not self.picker.layers:
            self.live.note.say("Open an image, or try File > Open Sample > PAMReg.")

    def applied(self, source: Source, fit: LineFit, target: Source, device: str, progress: Progress) -> Result:
        return lines.apply(source, fit, target, device, progress)

    def refresh_overlay(self, source: Source) -> None:
        scan, settings, run = self.scan, self.form.value(), self.run
        is_edited = bool(run and not source.is_unedited_since(run.source))
        result = self.result if run and run.recipe.settings == settings and not is_edited else None
        plane = scan.plane(self.viewer.dims)

        def work(progress: Progress) -> Frame:
            position = plane.position
            return scan.corrected(position, result) if result else scan.preview(position, settings, progress)

        self.live.want((plane.position, settings, result), work, partial(self._receive, plane, not result, is_edited))
        self._draw()

    def needs_frame(self) -> bool:
        return super().needs_frame() or self.lag_fold.isExpanded() or self.motion_fold.isExpanded()

    def drop_overlay(self) -> None:
        super().drop_overlay()
        self.frame = self._drawn = None
        self.lag_fold.show_frame(None)

    def save_picture(self) -> None:
        self._save_pair("before-and-after.png")

    def save_movie(self) -> None:
        self._save_pair("before-and-after.mp4")

    def _save_pair(self, suggestion: str) -> None:
        """Every frame gets the contrast of the one in view, so that changes in brightness can be seen."""
        result, look = self.result, self.overlay.currentText()
        assert result
        if not (path := ask_save(self, "Save before and after", suggestion)):
            return
        check_output(path, filter(None, map(path_of, self.viewer.layers)), overwrite=True)
        scan = Scan(result.source, self.jobs.check_cancelled)
        shown, channel = scan.locate(scan.plane(self.viewer.dims).position)

        def pairs(indices: range, progress: Progress) -> Iterator[np.ndarray]:
            stretch = pictures.contrast_of(scan.of_run(shown, channel, result).before)
            for index in tracked(indices, progress, "Drawing"):
                frame = scan.of_run(index, channel, result)
                assert frame.after is not None
                before, after = (frame.picture(stretch(each), look) for each in (frame.before, frame.after))
                note = f"{index * scan.interval:.2f} s" if scan.interval else f"frame {index}"
                yield comparison.side_by_side(before, after, note if scan.recording.count > 1 else "")

        def work(progress: Progress) -> Path:
            if suggestion.endswith(".png"):
                comparison.save_picture(path, *pairs(range(shown, shown + 1), progress))
            else:
                comparison.save_movie(path, pairs(range(scan.recording.count), progress), scan.interval)
            return path

        self.start(work, lambda saved: self.say(f"Saved {saved}."), result.source.layers)

    def _receive(self, plane: Plane, is_preview: bool, is_edited: bool, frame: Frame) -> None:
        self.frame, self._plane = frame, plane
        self._draw()
        self.lag_fold.show_frame(frame)
        self.motion_fold.mark(frame.index)
        self.lag.suggest(float(np.median(frame.lag_profiles[0])))
        text, tone = verdict(frame, is_preview)
        self.live.note.say(f"{text} {EDITED}" if is_edited else text, "warning" if is_edited else tone)

    def _draw(self) -> None:
        frame, look, is_after = wanted = self.frame, self.overlay.currentText(), self.switch.is_after
        if frame is None or frame.after is None or self._plane is None or wanted == self._drawn:
            return
        self._drawn = wanted
        picture, grid = self._plane.placed(
            frame.picture(pictures.contrast_of(frame.before)(frame.after if is_after else frame.before), look)
        )
        if look == OFF or (self.aids[OVERLAY] is not None and self.aids[OVERLAY].ndim != grid.ndim):
            self.aids.clear()
        if look != OFF:
            self.show_overlay("lines", picture, grid)

    def _go_to(self, index: int) -> None:
        if self.source:
            self.scan.go_to(self.viewer.dims, index)
