"""What a line fit knows of a recording's A-lines. It is the rig's doing, so all the frames share it."""

from collections.abc import Iterable
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.echoes.pictures import Pictures
from napari_pamreg.core.echoes.pulse import NARROWEST, NYQUIST, USUAL_WIDTH, Pulse
from napari_pamreg.core.lines.alines.directions import Comparison
from napari_pamreg.core.lines.alines.jitter import is_helped, jitter_of, lateness
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.recording import Piece, Recording
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.settings import Settings

PROBES = 4  # frames that are measured
TRIED_LINES = 4  # on which taking out the jitter is tried
LONGEST = 1e4  # samples of delay or jitter, in a file that is not damaged


class ALineFit(Settings):
    """All but the pulse are given for each channel.

    Attributes
    ----------
    pulse
        What the echoes are like. `pulse.gate` counts the samples at the start of each A-line that are left out.
    delay
        The samples by which echoes arrive later on the backward lines.
    gain
        The amplitude of their echoes over that of the forward lines'.
    jitter
        The standard deviation in samples by which the triggers jitter, or 0.
    """

    pulse: Pulse
    delay: tuple[Annotated[float, Field(gt=-LONGEST, lt=LONGEST)], ...]
    gain: tuple[Annotated[float, Field(gt=0)], ...]
    jitter: tuple[Annotated[float, Field(ge=0, lt=LONGEST)], ...]

    @classmethod
    def measured(
        cls, recording: Recording, frames: Frames, raster: Raster, settings: LineSettings, pictures: Pictures | None
    ) -> Self:
        """Measure a few frames of a gated recording. Without its raw pictures, those frames are read."""
        pulse, channels = recording.pulse, range(recording.channels)
        assert pulse
        delay, gain, jitter = ([neutral] * len(channels) for neutral in (0.0, 1.0, 0.0))
        if pulse.counts:
            return cls(pulse=pulse, delay=delay, gain=gain, jitter=jitter)
        probes = spread_sample(np.flatnonzero(frames.trusted).tolist(), PROBES)
        planes = {k: planes_of(recording, k, pictures) for k in probes or [0]}
        first = min(planes)
        jitter = [_jitter(recording, first, channel, planes[first][channel], pulse) for channel in channels]
        places = {k: frames.take(slice(k, k + 1)).places(raster, channels=len(channels)) for k in probes}
        for channel in channels if probes else ():
            pooled = Comparison.joined([Comparison.of(planes[k][channel], places[k], channel, pulse) for k in probes])
            delay[channel] = pooled.sure_delay(pulse)
            gain[channel] = 1 if settings.method == "move" else pooled.sure_gain()
        return cls(pulse=pulse, delay=delay, gain=gain, jitter=jitter)

    def describes(self, recording: Recording) -> bool:
        """Whether this can be about the recording's A-lines, by their length and their channels."""
        (gate, width, band, noise, _), length = self.pulse, recording.size("A")
        is_pulse = NARROWEST <= width <= max(length, USUAL_WIDTH) and 0 < band <= NYQUIST and noise >= 0
        counts = {len(self.delay), len(self.gain), len(self.jitter)}
        return recording.is_volume and is_pulse and 0 <= gate < length and counts == {recording.channels}

    @property
    def gate(self) -> int:
        return self.pulse.gate

    @property
    def evens_directions(self) -> bool:
        return any(self.delay) or any(gain != 1 for gain in self.gain)

    def lateness(self, planes: np.ndarray, frame: Frames, raster: Raster) -> np.ndarray:
        """Return the jitter of a frame's (channel, line, sample) A-lines. Those that are never mixed keep theirs."""
        late = np.stack([lateness(each, jitter) for each, jitter in zip(planes, self.jitter, strict=True)])
        keeps_forward = raster.keeps_forward and raster.times is None
        are_mixed = frame.rigid.any() | (frame.changed(raster) & (frame.backward[0] | (not keeps_forward)))
        return np.asarray(late * are_mixed[:, None])

    def sentences(self, settings: LineSettings) -> list[str]:
        """Say all that is done to the A-lines, besides moving them."""

        def listed(values: Iterable[float]) -> str:
            return " and ".join(f"{value:.2f}" for value in values)

        why = "as asked" if settings.gate is not None else "since the laser rings there"
        late = f"{listed(self.delay)} samples later"
        if max(self.delay) <= 0:
            late = f"{listed(map(abs, self.delay))} samples earlier"
        changes = {
            f"The first {self.gate} samples of each are left out of the fit and the pictures, {why}.": self.gate,
            f"Backward echoes come {late}, which is undone.": any(self.delay),
            f"Backward echoes have a gain of {listed(self.gain)}, which is undone.": set(self.gain) != {1},
            f"Triggers jitter by {listed(self.jitter)} samples, which is evened out where A-lines move.": any(
                self.jitter
            ),
        }
        return [sentence for sentence, is_made in changes.items() if is_made]


def a_lines_for(
    recording: Recording, known: ALineFit | None, frames: Frames, raster: Raster, settings: LineSettings, is_same: bool
) -> ALineFit:
    """Return what is known, unless the recording holds other echoes than the fitted ones. Those are measured."""
    known = known if known and known.describes(recording) else None
    if known and is_same:
        return known
    recording = recording.gated(settings.gate)
    if known and known.pulse == recording.pulse:
        return known
    return ALineFit.measured(recording, frames, raster, settings, None)


def planes_of(recording: Recording, frame: int, pictures: Pictures | None = None) -> np.ndarray:
    """Return a frame's amplitude and depth as (channel, 2, line, sample): from the recording's pictures, or afresh."""
    if pictures is None:
        pictures, frame = recording.frame(frame).project(), 0
    flat = (Recording(each, pictures.axes, recording.rows) for each in (pictures.amplitude, pictures.depth))
    return np.stack([each.read(slice(frame, frame + 1))[0] for each in flat], 1)


def _jitter(recording: Recording, frame: int, channel: int, planes: np.ndarray, pulse: Pulse) -> float:
    """Return the jitter that the depths suggest, if taking it out of the brightest lines does them good."""
    if not (jitter := jitter_of(planes, pulse)):
        return 0
    start = int(np.convolve(planes[0].sum(1), np.ones(TRIED_LINES), "valid").argmax())
    lines = slice(start, start + TRIED_LINES)
    traces = recording.a_lines(frame, Piece(lines, slice(pulse.gate, None)))[channel]
    return jitter if is_helped(traces, lateness(planes[:, lines], jitter)) else 0
