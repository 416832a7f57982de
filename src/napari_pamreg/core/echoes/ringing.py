"""Finding the laser's ringing: a burst at the start of the A-lines that, unlike tissue, is alike in all of them."""

import numpy as np
from scipy import ndimage

SPANS, SHORTEST_SPAN = 32, 8  # loudness is taken over this share of an A-line, and over at least a cycle or so
WEAK, STRONG, STRONGEST = 0.25, 0.9, 0.995  # quantiles of the A-lines' loudness
EVEN = 0.4  # weak over strong: 0.55 or more for noise and for ringing, even at a gain of 0.6, and below 0.3 for vessels
AUDIBLE, CLEAR = 1.2, 3  # times the noise: where ringing has died away, and what it must reach to count
SHALLOW_VESSEL = 4  # strongest over weak, from which an echo stands out of the ringing's tail. Noise gives 2.3.
QUIET = 0.2  # the share of an A-line, at least, in which weak ones hold only noise
SILENCE = 1e-3  # of the loudest, which stands in for the noise of A-lines that have none
LATEST_START, LATEST_END = 0.25, 0.75  # shares of an A-line


def end_of_ringing(traces: np.ndarray) -> int:
    """Return the first sample of (A-line, sample) traces that is clear of ringing, or 0 if they have none."""
    length = traces.shape[1]
    span = max(SHORTEST_SPAN, length // SPANS)
    swings = traces - traces[:, length // 2 :].mean(1, keepdims=True)
    power = np.sort(ndimage.uniform_filter1d(swings**2, span).T.clip(0))
    weak, strong, strongest = (np.sqrt(power[:, int(share * len(traces))]) for share in (WEAK, STRONG, STRONGEST))
    recorded = 1 + np.flatnonzero(np.diff(traces).any(0)).max(initial=0)  # padding at the end is quieter than noise
    noise = max(np.quantile(weak[:recorded], QUIET), SILENCE * weak.max())
    rings = (weak > AUDIBLE * noise) & (weak > EVEN * strong)
    clear = np.flatnonzero(rings & (weak > CLEAR * noise))
    if not len(clear) or clear[0] > LATEST_START * length:
        return 0
    has_faded = weak < np.maximum.accumulate(weak) / CLEAR
    rings &= ~(has_faded & (strongest > SHALLOW_VESSEL * weak))
    end = int(clear[0] + np.append(rings[clear[0] :], False).argmin())
    if end > LATEST_END * length:
        return 0
    # A flat, even target also gives a burst in every A-line, but later than the trigger, and with nothing behind it.
    is_at_trigger = weak[:end].argmax() < span
    return end if is_at_trigger or strongest[end:].max() > CLEAR * noise else 0
