"""The parts of Correct lines that show the lag and the motion, and set the lag by hand."""

from collections.abc import Callable

from magicgui import widgets
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.viewer.lines import Frame, Scan
from napari_pamreg.widgets.common.parts import Fold, ignore_wheel, row
from napari_pamreg.widgets.common.plots import Plot
from napari_pamreg.widgets.common.status import Message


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


class LagFold(Fold):
    def __init__(self, go_to: Callable[[int], object], by_hand: QWidget) -> None:
        along = Plot("Lag (px) by sample", "The mean lag at each sample along this frame's lines.")
        across = Plot("Lag (px) by line pair", "The mean lag of each pair of lines of this frame.")
        confidence = Plot("Confidence by frame", "Click to go to a frame. Red ones need a look.", 80, (0, 1))
        super().__init__("Lag", along, across, confidence, by_hand)
        self.along, self.across, self.confidence = along, across, confidence
        confidence.picked.connect(go_to)
        confidence.hide()

    def show_fit(self, fit: LineFit | None) -> None:
        self.confidence.draw({"": fit.confidence} if fit else {}, flagged=fit.flagged if fit else ())
        self.confidence.setVisible(fit is not None and fit.confidence.size > 1)

    def show_frame(self, frame: Frame | None) -> None:
        """A closed fold draws nothing, which spares a third of the time for a step of the slider."""
        if frame and self.isExpanded():
            for plot, profile in zip((self.along, self.across), frame.lag_profiles, strict=True):
                plot.draw({"": profile}, least_span=1)
            self.confidence.mark(frame.index)
        elif self.along.curves:
            self.along.draw({})
            self.across.draw({})


class MotionFold(Fold):
    def __init__(self, go_to: Callable[[int], object]) -> None:
        hint = "How far each frame had moved. Breaths are regular peaks. Click to go to a frame."
        plots = Plot("Shift by frame", hint, 150), Plot("Turn (degrees) by frame", hint)
        note = Message("Set Motion to rigid or elastic and correct the lines, to see how the frames moved.")
        super().__init__("Motion over time", note, *plots)
        self.note, self.plots = note, plots
        for plot in plots:
            plot.picked.connect(go_to)
            plot.hide()

    def show_fit(self, fit: LineFit | None = None, scan: Scan | None = None) -> None:
        has_motion = fit is not None and fit.settings.motion != "none"
        self.note.setVisible(not has_motion)
        for plot in self.plots:
            plot.setVisible(has_motion)
        if fit and scan and has_motion:
            (shift, turn), sizes = self.plots, scan.source.stack.pixel_sizes()
            y, x, degrees = (fit.motion_trace.reshape(-1, 3) * [*(sizes[0] if sizes else (1, 1)), 1]).T
            shift.title = f"Shift ({'µm' if sizes else 'px'}) by frame"
            shift.draw({"y": y, "x": x}, flagged=fit.flagged, interval=scan.interval)
            turn.draw({"": degrees}, flagged=fit.flagged, least_span=0.2, interval=scan.interval)

    def mark(self, index: int) -> None:
        for plot in self.plots:
            plot.mark(index)


def verdict(frame: Frame, is_preview: bool) -> tuple[str, str]:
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
    low, high = (f"{value:.1f}" for value in fit.lag_range)
    span = low if low == high else f"{low} to {high}"
    return f"{name}: {fit.lines}, lag {span} px, confidence {float(fit.confidence):.2f}.", "plain"
