"""From the user's sections and masks to the images that are matched."""

from collections.abc import Callable

import numpy as np

from napari_pamreg.core.arrays import cast
from napari_pamreg.core.sections.prepare.levels import to_reduce
from napari_pamreg.core.sections.prepare.marks import NOTHING, at_size, painted_out
from napari_pamreg.core.sections.prepare.reduce import reduced, stretched
from napari_pamreg.core.sections.series import Section
from napari_pamreg.core.sections.settings import SectionSettings


def working_image(
    section: Section,
    scale: np.ndarray,
    settings: SectionSettings,
    check_cancelled: Callable[[], object],
    ignored: np.ndarray = NOTHING,
) -> np.ndarray:
    """Return the section small, grey and in 8 bits, with the `ignored` working pixels painted out."""
    image = reduced(*to_reduce(section, scale), settings.channel, check_cancelled)
    if ignored.any():  # they may be far brighter than the tissue, so they must not set the contrast
        return painted_out(stretched(image, ~at_size(ignored, image.shape)), ignored)
    if settings.preset == "paper" and section.data.dtype == np.uint8:  # α and β act on the grey levels as they are
        return cast(np.nan_to_num(image), np.uint8)
    return stretched(image)
