"""Each section of a source at several resolutions, so that what is in view can be read quickly."""

from functools import partial
from typing import ClassVar
from weakref import WeakSet

import numpy as np

from napari_pamreg.core.lazy import Part
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.series import Section, as_series
from napari_pamreg.io.pyramid import pyramid
from napari_pamreg.viewer import scratch
from napari_pamreg.viewer.source import Source

QUICK_SIDE = 2048  # pixels; an image up to this size is read whole without a wait
SHARP_ENOUGH = 0.7  # of the resolution that is wanted: midway to the next halving


class Pyramids:
    """For each section, its levels, largest first. `of` shares them, since any that had to be made were slow to."""

    _in_use: ClassVar[WeakSet["Pyramids"]] = WeakSet()

    def __init__(self, source: Source) -> None:
        self.source, self.series = source, as_series(source.stack)
        self._levels = [[section, *section.levels] for section in self.series.sections]
        self.depth = max(map(len, self._levels))  # of the source's own pyramids

    @classmethod
    def of(cls, source: Source) -> "Pyramids":
        known = next((each for each in list(cls._in_use) if each.source.is_unedited_since(source)), None)
        cls._in_use.add(pyramids := known or cls(source))
        return pyramids

    def in_order_of(self, fit: SectionFit | None) -> list[list[Section]]:
        """Return the sections as the fit counts them. One that was loaded may have the files in another order."""
        shown = self.source.stack.names
        fitted = fit.as_fitted(self.source.stack).names if fit else shown
        return self._levels if fitted == shown else [self._levels[shown.index(name)] for name in fitted]

    def complete(self, progress: Progress) -> None:
        """Give every large section that lacks small levels some, on disk."""
        stage = Stage(progress, "Making small copies of the sections")
        for levels in stage.through([each for each in self._levels if max(each[-1].shape) > QUICK_SIDE]):
            last, axes = levels[-1], levels[-1].own_axes
            image = Part(last.data, [last.index if letter == last.along else slice(None) for letter in last.axes])
            empty = partial(scratch.on_disk, dtype=image.dtype, axes=axes)
            halves = pyramid(image, axes, empty, large=QUICK_SIDE, progress=lambda *_: stage.check_cancelled())
            levels += [Section(half, axes) for half in halves[1:]]


def level_for(levels: list[Section], zoom: float) -> tuple[Section, np.ndarray]:
    """Return the smallest level that shows a section well at a zoom, and that level's own (y, x) zoom."""
    zooms = [np.divide(level.shape, levels[0].shape) for level in levels]
    at = max((at for at, own in enumerate(zooms) if own.max() >= SHARP_ENOUGH * zoom), default=0)
    return levels[at], zooms[at]
