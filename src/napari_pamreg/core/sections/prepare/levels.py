"""Whether a level of a pyramid may stand in for its section, which saves reading nearly all of a slide.

Programs differ in where they put a level's pixels. One that keeps every fourth pixel lies 1.5 px from one that
averages, and a section that is turned by 180° would be out by twice that. So each level is checked on a few patches.
"""

import itertools

import cv2
import numpy as np

from napari_pamreg.core.sections.series import Section

FINER = 6  # times the wanted resolution, which a level must have
PATCHES, PATCH = 3, 96  # along each side of the section, and a patch's side in pixels of the level
IN_PLACE = 0.05  # pixels of the level
UNEXPLAINED = 0.3  # of the patches' variance, which leaves room for JPEG


def to_reduce(section: Section, scale: np.ndarray) -> tuple[Section, np.ndarray]:
    """Return the smallest level that gives the section at a (y, x) scale, and the scale that it then needs."""
    for level in () if isinstance(section.data, np.ndarray) else reversed(section.levels):  # that may have been edited
        factor = round(max(section.shape) / max(level.shape))
        is_whole = (np.abs(np.divide(section.shape, max(factor, 1)) - level.shape) <= 1).all()
        if is_whole and 0 < factor * FINER * scale.max() <= 1 and min(level.shape) > PATCH:
            return (level, scale * factor) if _holds_means(level, section, factor) else (section, scale)
    return section, scale


def _holds_means(level: Section, section: Section, factor: int) -> bool:
    """Whether each pixel of the level is shown to be about the mean of those that it covers."""
    starts = (np.linspace(0, side - PATCH - 1, PATCHES + 2)[1:-1].astype(int) for side in level.shape)
    errors, terms = [], []
    for corner in itertools.product(*starts):
        found, full = (
            each.read(*(slice(at * step, (at + PATCH) * step) for at in corner)).mean(2, np.float32)
            for each, step in [(level, 1), (section, factor)]
        )
        means = cv2.resize(full, (PATCH, PATCH), interpolation=cv2.INTER_AREA)
        errors.append(found - means)
        terms.append(np.dstack([*np.gradient(means), means - means.mean()]))
    error, slopes = np.ravel(errors), np.reshape(terms, (-1, 3))
    if not (np.isfinite(slopes).all() and error.var() < UNEXPLAINED * slopes[:, 2].var()):
        return False
    return bool(np.abs(np.linalg.lstsq(slopes, error)[0][:2]).max() < IN_PLACE)
