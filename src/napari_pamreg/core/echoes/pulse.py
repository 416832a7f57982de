"""What a rig's echoes look like, from a sample of its A-lines."""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft, ndimage

from napari_pamreg.core.echoes.ringing import end_of_ringing
from napari_pamreg.core.echoes.sample import are_counts
from napari_pamreg.core.errors import PamregError

LOUD = 6  # standard deviations of the noise. The envelope of 1000 samples of noise peaks at about 4.
MEDIAN_SWING = 0.6745  # standard deviations
MOST_ECHOES = 128  # that are measured
NYQUIST = 0.5  # cycles a sample
USUAL_WIDTH, NARROWEST = 8, 2  # samples. The first stands in where no echo is loud.
BAND_EDGE, ABOVE_NOISE = 0.01, 1.3  # the band ends below this share of the highest power, plus the noise's times this
BAND_MARGIN = 1.2  # with which a Gaussian or an N-shaped pulse loses less than 0.5% of its amplitude
SPECTRUM_STEPS = 32  # the spectrum is smoothed over one of so many


class Pulse(NamedTuple):
    gate: int  # the first sample that counts
    width: float  # samples over which an echo's envelope is above half its peak
    band: float  # cycles a sample, above which there is only noise
    noise: float  # its standard deviation
    counts: bool = False  # whether the traces count events, and hold no echoes to time or to scale

    @property
    def loud(self) -> float:
        """The amplitude from which a peak is surely an echo."""
        return LOUD * self.noise

    @classmethod
    def of(cls, traces: np.ndarray, gate: int | None = None) -> Self:
        """Measure (channel, A-line, sample) traces. Without a gate, it is put where the ringing ends."""
        length = traces.shape[-1]
        if gate is None:
            gate = max(map(end_of_ringing, traces))
        elif gate >= length:
            raise PamregError(f"The A-lines have {length} samples, so the gate option, {gate}, leaves none of them.")
        gated = traces[..., gate:].reshape(-1, length - gate)
        swings = gated - gated.mean(1, keepdims=True)
        sizes = np.abs(swings)
        noise, peaks = float(np.median(sizes[:: 1 + sizes.size // 2**14])) / MEDIAN_SWING, sizes.max(1)
        loud = np.flatnonzero(peaks > LOUD * noise)
        if not len(loud):
            return cls(gate, USUAL_WIDTH, NYQUIST, noise, are_counts(gated))
        chosen = loud[:: 1 + len(loud) // MOST_ECHOES]
        scales = 1 / peaks[chosen, None]  # so that faint echoes, from finer vessels, have their say
        spectra = fft.rfft(swings[chosen] * scales)
        frequencies = fft.rfftfreq(length - gate)
        band = _band(spectra, frequencies, (length - gate) * np.mean((noise * scales) ** 2))
        envelopes = np.abs(fft.ifft(spectra * (frequencies <= band), length - gate))
        return cls(gate, _width(envelopes), band, noise, are_counts(gated))


def _band(spectra: np.ndarray, frequencies: np.ndarray, noise_power: float) -> float:
    power = ndimage.uniform_filter1d(np.mean(np.abs(spectra) ** 2, 0), 1 + len(frequencies) // SPECTRUM_STEPS)
    heard = frequencies[power > BAND_EDGE * power.max() + ABOVE_NOISE * noise_power]
    return min(NYQUIST, BAND_MARGIN * float(heard[-1])) if heard.any() else NYQUIST


def _width(envelopes: np.ndarray) -> float:
    """Count the samples round each peak, as far as the first on either side that is below half of it."""
    is_low = envelopes < envelopes.max(1, keepdims=True) / 2
    lobes = is_low.cumsum(1)
    in_highest = (lobes == np.take_along_axis(lobes, envelopes.argmax(1, keepdims=True), 1)) & ~is_low
    return max(NARROWEST, float(np.median(in_highest.sum(1))))
