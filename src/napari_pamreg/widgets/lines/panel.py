"""The Correct lines widget."""

from functools import partial

import numpy as np
from magicgui import widgets
from napari import Viewer
from napari.layers import Image, Labels
from qtpy.QtCore import QObject, Signal

from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress
from napari_pamreg.jobs import pictures
from napari_pamreg.viewer import lines
from napari_pamreg.viewer.layers import Result
from napari_pamreg.viewer.lines import Frame, Scan, indices_of
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.job import OFF, JobPanel, Run
from napari_pamreg.widgets.common.parts import Fold, ignore_wheel, row
from napari_pamreg.widgets.common.plots import Plot
from napari_pamreg.widgets.lines.training import TrainingFold

DIRECTIONS, HOT = "directions", "hot"


class ManualLag(QObject):
    """The control of `lag`: None while it is measured. Ticking the box starts from the measured value."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.by_hand = widgets.CheckBox(text="set by hand")
        self.pixels = widgets.FloatSpinBox(min=-9999, max=9999, step=0.25, value=0, enabled=False)
        self.pixels.native.setSuffix(" px")
        ignore_wheel(self.pixels.native)
        self.native = row(self.by_hand.native, self.pixels.native, stretch=1)
        self.by_hand.changed.connect(self._announce)
        self.pixels.changed.connect(self._announce)

    @property
    def value(self) -> float | None:
        return self.pixels.value if self.by_hand.value else None

    @value.setter
    def value(self, lag: float | None) -> None:
        self.pixels.value, self.by_hand.value = lag or 0, lag is not None

    def suggest(self, lag: float) -> None:
        if not self.by_hand.value:
            with self.pixels.changed.blocked():
                self.pixels.value = lag

    def _announce(self) -> None:
        self.pixels.enabled = self.by_hand.value
        self.changed.emit()


class LinesPanel(JobPanel[LineFit]):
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
        self._plotted: Run[LineFit] | None = None
        self._position: tuple[int, ...] = ()  # of `frame`
        self._drawn: object = None
        self.along = Plot("Lag along the lines, px", "The mean lag at each sample of this frame's lines.")
        self.across = Plot("Lag across the lines, px", "The mean lag of each backward line of this frame.")
        self.confidence = Plot("Confidence by frame", "Click to go to a frame. Red ones need a look.", 80, (0, 1))
        self.confidence.picked.connect(self._go_to)
        self.lag_fold = Fold("Lag", row(self.along, self.across), self.confidence, self.form.rows("lag"))
        self.lag_fold.toggled.connect(self.poke)
        self.training = TrainingFold(self)
        self.run_button = self.main_button(
            "Correct lines", "Correct every frame, into a new layer.", self.fit, lambda: self.source
        )
        self.lay_out(
            self.picker.rows(),
            self.form.rows("method", "motion"),
            self.run_button,
            self.overlay_row(),
            self.live.note,
            self.lag_fold,
            Fold("More settings", self.reading.rows("axes"), self.form.other_rows("axes")),
            self.keeping_fold(),
            self.training,
        )

    def refresh(self) -> None:
        super().refresh()
        if (run := self.run) is not self._plotted:
            self._plotted = run
            self.confidence.draw({"": run.fit.confidence} if run else {}, flagged=run.fit.flagged if run else ())
        self.confidence.setVisible(run is not None and run.fit.confidence.size > 1)
        if self._scan and self._scan.source is not self.source:
            self._scan = None
        if not self.picker.layers:
            self.live.note.say("Open an image, or try File > Open Sample > PAMReg.")

    def applied(self, source: Source, fit: LineFit, target: Source, device: str, progress: Progress) -> Result:
        return lines.apply(source, fit, target, device, progress)

    def refresh_overlay(self, source: Source) -> None:
        if not self._scan or self._scan.source is not source:
            self._scan, self.frame = Scan(source, self.live.check_cancelled), None
        scan, settings, run = self._scan, self.form.value(), self.run
        result = self.result if run and run.recipe.settings == settings else None
        position = (*source.grid().position(self.viewer.dims)[:-2], 0, 0)

        def work(progress: Progress) -> Frame:
            return scan.corrected(position, result) if result else scan.preview(position, settings, progress)

        self.live.want((position, settings, result), work, partial(self._receive, position, result is None))
        self._draw()

    def needs_frame(self) -> bool:
        return super().needs_frame() or self.lag_fold.isExpanded()

    def drop_overlay(self) -> None:
        super().drop_overlay()
        self.frame = self._drawn = None
        for plot in (self.along, self.across):
            if plot.curves:
                plot.draw({})

    def _receive(self, position: tuple[int, ...], is_preview: bool, frame: Frame) -> None:
        assert frame.fit
        self.frame, self._position = frame, position
        self._draw()
        along, across = frame.lag_profiles()
        self.along.draw({"": along}, least_span=1)
        self.across.draw({"": across}, least_span=1)
        self.confidence.mark(frame.index)
        self.lag.suggest(float(np.median(along)))
        self.live.note.say(*_verdict(frame, along, is_preview))

    def _draw(self) -> None:
        frame, wanted = self.frame, (self.frame, self.overlay.currentText(), self.switch.is_after)
        if frame is None or frame.after is None or self.source is None or wanted == self._drawn:
            return
        self._drawn = wanted
        if self.overlay.currentText() == OFF:
            self.aids.clear()
            return
        plane = pictures.stretched_alike(frame.before, frame.after)[self.switch.is_after]
        is_hot = self.overlay.currentText() == HOT
        picture = pictures.hot(plane) if is_hot else pictures.by_direction(plane, frame.rows)
        self.show_overlay("lines", picture, self.source.grid().plane(self._position))

    def _go_to(self, index: int) -> None:
        if self.run and self.source:
            recording = Recording(self.source.data, self.run.fit.axes)
            self.source.grid().go_to(self.viewer.dims, indices_of(recording, index))


def _verdict(frame: Frame, lag: np.ndarray, is_preview: bool) -> tuple[str, str]:
    """Return a sentence on the frame, and its tone."""
    fit = frame.fit
    assert fit
    name = f"{'Preview of frame' if is_preview else 'Frame'} {frame.index}"
    if fit.failed:
        return f"{name} failed: {fit.reasons[0]}.", "warning"
    if fit.doubtful:
        return f"{name} is doubtful: {fit.reasons[0]}.", "warning"
    if fit.aligned:
        return f"{name}: the lines need no correction.", "plain"
    low, high = (f"{value:.1f}" for value in np.quantile(lag, [0.05, 0.95]))
    span = low if low == high else f"{low} to {high}"
    return f"{name}: {fit.lines}, lag {span} px, confidence {float(fit.confidence):.2f}.", "plain"
