"""Users' masks of what to fit and what to ignore, brought to the size of the working images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.prepare.marks import NOTHING
from napari_pamreg.core.sections.prepare.reduce import STRIP_VALUES
from napari_pamreg.core.sections.series import Section, Sections, Series, as_series
from napari_pamreg.core.stack import Stack

Mask = Sections | Sequence[Stack | Array | None]
"""One image for all sections, or one for each, which in a list may be None. What is not 0 is marked."""

ROUNDING = 2  # pixels of the coarser of a mask and its section, by which their proportions may differ
UNWANTED = 0.25  # a working pixel is ignored if more of it than this is, so that a thin line survives reduction


@dataclass(frozen=True)
class Masks:
    """For each section, what to fit and what to ignore."""

    fitted: Sequence[Section | None]
    ignored: Sequence[Section | None]

    @classmethod
    def of(cls, series: Series, mask: Mask | None, ignore: Mask | None) -> "Masks":
        """Check the masks against the sections, without reading any pixels."""
        return cls(_for_each(series, mask, "mask"), _for_each(series, ignore, "ignore"))

    def unwanted(self, index: int, shape: tuple[int, ...], check_cancelled: Callable[[], object]) -> np.ndarray:
        """Flag what is left out of a working image of this shape. An empty mask leaves nothing out."""
        if not (self.fitted[index] or self.ignored[index]):
            return NOTHING
        fitted, ignored = (_marked_share(masks[index], shape, check_cancelled) for masks in (self.fitted, self.ignored))
        return (ignored > UNWANTED) | (fitted.any() & (1 - fitted > UNWANTED))


def _for_each(series: Series, mask: Mask | None, name: str) -> list[Section | None]:
    if mask is None:
        return [None] * len(series)
    planes: list[Section | None]
    if isinstance(mask, list | tuple):
        planes = [None if image is None else as_series([image])[0] for image in mask]
    else:
        planes = list(as_series(mask).sections)
        planes *= len(series) if len(planes) == 1 else 1
    if len(planes) != len(series):
        raise PamregError(f"{name} has {len(planes)} images, but there are {len(series)} sections.")
    for index, (plane, section) in enumerate(zip(planes, series.sections, strict=True)):
        if plane and not _is_multiple(plane.shape, section.shape):
            raise PamregError(
                "{} is {} × {} pixels for section {}, which is {} × {}. It must cover the same field, at that size "
                "or a multiple of it.".format(name, *plane.shape, index, *section.shape)
            )
    return planes


def _is_multiple(first: tuple[int, int], second: tuple[int, int]) -> bool:
    coarse, fine = sorted([np.array(first), np.array(second)], key=np.prod)
    return bool(np.abs(fine * coarse.max() / fine.max() - coarse).max() <= ROUNDING)


def _marked_share(mask: Section | None, shape: tuple[int, ...], check_cancelled: Callable[[], object]) -> np.ndarray:
    if not mask:
        return np.zeros(shape, np.float32)
    rows, strips = max(1, STRIP_VALUES // (mask.shape[1] * mask.channels)), []
    for top in range(0, mask.shape[0], rows):
        check_cancelled()
        strip = mask.read(slice(top, top + rows), slice(None))
        marked = np.nan_to_num(strip[..., :3] if mask.is_rgb else strip).any(-1).astype(np.float32)
        strips.append(cv2.resize(marked, (shape[1], len(marked)), interpolation=cv2.INTER_AREA))
    return cv2.resize(np.vstack(strips), shape[::-1], interpolation=cv2.INTER_AREA)
