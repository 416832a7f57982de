"""Telling a slide with several sections on it from one section."""

import itertools
from collections.abc import Mapping

import numpy as np

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.sections.prepare.bodies import tissue_on
from napari_pamreg.core.sections.prepare.grouping import TWINS, likeness, sections_among
from napari_pamreg.core.sections.prepare.overview import contrast_in
from napari_pamreg.core.sections.prepare.reduce import resized

SIDE = 256  # pixels; enough to part two dozen sections
SMALLEST = 0.006  # of the image; a mouse brain covers 0.03 of a slide
MOST = 0.8  # of the tissue on a slide is in bodies of that size
PROBES = 4  # images, and at most half of them; only if one of them is a slide are the others looked at


def crowded(images: Mapping[int, np.ndarray]) -> frozenset[int]:
    """Return those of a series' working images that show several sections."""
    if not any(map(_shows_several, spread_sample(list(images.values()), min(PROBES, (len(images) + 1) // 2)))):
        return frozenset()
    return frozenset(index for index, image in images.items() if _shows_several(image))


def _shows_several(image: np.ndarray) -> bool:
    """Bodies that lie apart may be one section's pieces, unless they have the same outline."""
    small = resized(image, min(1, SIDE / np.sqrt(image.size))).astype(np.float32)
    bodies = tissue_on(contrast_in(small[..., None])) or []
    large = [body for body in bodies if body.area > SMALLEST * small.size]
    if sum(body.area for body in large) <= MOST * sum(body.area for body in bodies):
        return False  # cells or vessels, scattered over one section
    groups = sections_among(large)
    twins = (pair for pair in itertools.combinations(groups, 2) if likeness(*pair) > TWINS)
    covered = sum(group.area for group in set(itertools.chain(*twins)))
    return covered > sum(group.area for group in groups) / 2
