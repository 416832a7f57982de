"""Running means of the frames so far, which show a lag that is too faint to be seen in one frame."""

from collections import deque
from collections.abc import Callable
from statistics import median

from torch import Tensor

from napari_pamreg.core.lines.lag.matching import agreement
from napari_pamreg.core.lines.lag.measure import (
    CHANCE,
    GROUP,
    GROUP_SLACK,
    STARVED,
    Geometry,
    better_of,
    measure,
)
from napari_pamreg.core.lines.lag.texture import bin_sizes, texture_of

SPANS = (GROUP // 2, 64, 512)  # frames in each mean. The first is a run's, and the shortest follows drift best.
CLEAR = 0.8  # the correlation in a mean from which the next shorter one will do


class Pool:
    """Even and odd frames are averaged apart, since some scanners start them in opposite directions."""

    def __init__(self) -> None:
        self._means: deque[Tensor | float] = deque([0.0, 0.0], maxlen=2)  # (span, line, sample); the next one's first
        self._count = self._span = 0
        self._matches: deque[float] = deque(maxlen=GROUP)  # of each recent frame by itself
        self._scores: deque[float] = deque(maxlen=GROUP)  # and at its mean's lag
        self._latest: Tensor | None = None

    def measure(self, frame: Tensor, check_cancelled: Callable[[], object]) -> Geometry:
        """As `measure` for one merged frame, but with the help of the means while most frames are faint."""
        alone, length = measure(frame, check_cancelled), frame.shape[-1]
        shares = 1 / frame.new_tensor(SPANS).clamp(max=self._count // 2 + 1)[:, None, None]
        self._latest = self._means[0] * (1 - shares) + frame * shares
        texture = texture_of(frame, bin_sizes(length)[0])
        self._matches.append(float(alone.score) * texture.chance)
        if self._count < 2 or median(self._matches) > max(STARVED, CHANCE * texture.chance):
            return alone
        grouped = measure(self._latest[self._span][None], check_cancelled)
        match = float(grouped.score) * texture.chance
        is_filled = self._count > 2 * SPANS[self._span]
        self._span = min(max(0, self._span + (match < STARVED and is_filled) - (match > CLEAR)), len(SPANS) - 1)
        self._scores.append(float(agreement(texture, grouped.lag)) / texture.chance)
        is_blank = self._scores[-1] < min(CHANCE, median(self._scores) - GROUP_SLACK)
        return alone if is_blank else better_of(alone, grouped, texture)

    def advance(self) -> None:
        """Keep the frame that was last measured. One that needed no measuring was clear, and ends the run of means."""
        if self._latest is None:
            self._count = self._span = 0
        else:
            self._means.append(self._latest)
            self._count, self._latest = self._count + 1, None
