"""Placing a small field, taken at a higher magnification, within its whole section."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.naming import named
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.api import fit_series
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.links import Link, anchors_of
from napari_pamreg.core.sections.match.dust import NO_PATTERN
from napari_pamreg.core.sections.match.window import located
from napari_pamreg.core.sections.prepare.reduce import PIXEL_SIZE_RANGE, reduced, stretched, working_scales
from napari_pamreg.core.sections.refine.tiles import refined_on_tiles
from napari_pamreg.core.sections.series import Series, as_series
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.placement import Measurements, place
from napari_pamreg.core.sections.transforms import centre_of, corners, degrees_turned, resizing

SIDES = 2048, 512  # pixels across the section and the field, at most, as they are searched
SETTINGS = SectionSettings(model="similarity", reference=0)  # two instruments' pixel sizes seldom agree exactly


def place_field(
    field: Any, section: Any, *, magnification: float | None = None, progress: Progress | None = None
) -> SectionFit:
    """Find where a small field lies within a whole section, at any angle and on either face.

    Parameters
    ----------
    field, section
        One image each, as an array or a `Stack`.
    magnification
        The field's pixels to one of the section's. By default it follows from their pixel sizes, or is searched for.

    Returns
    -------
    SectionFit
        Of two sections: the whole is section 0 and the reference, and the field is section 1. If the field was not
        found, it is in `failed`.
    """
    stack = named([section, field], None, "sections")
    series, sizes = as_series(stack), stack.pixel_sizes()
    magnification = magnification if magnification is not None else (sizes and sizes[0][1] / sizes[1][1]) or None
    if magnification is not None and not 1 / PIXEL_SIZE_RANGE <= magnification <= PIXEL_SIZE_RANGE:
        raise PamregError(f"The magnification must be above 0 and at most {PIXEL_SIZE_RANGE}, not {magnification:g}.")
    pose, quality = _searched(series, magnification, Stage(progress, "Searching the section"))
    if pose is None and magnification:  # ResNet50 may see the same tissue in another stain
        return fit_series(stack, SETTINGS, progress, [magnification, 1])

    zoom = 1 if pose is None else np.sqrt(abs(np.linalg.det(pose)))
    scales, links, none = working_scales(series.shapes, [1, zoom], SETTINGS.fit_size), [], np.zeros(2, bool)
    if pose is not None:
        matrix, anchors = resizing(scales[0]) @ pose @ resizing(1 / scales[1]), corners(series.shapes[1] * scales[1])
        links = [Link(0, 1, matrix, anchors_of(anchors), scatter=0.5, weight=1, quality=quality)]
    measurements = Measurements(series.shapes, scales, none, none, NO_PATTERN, links)
    measurements = replace(
        measurements, links=refined_on_tiles(links, measurements.sources(series), SETTINGS, progress)
    )
    return SectionFit(SETTINGS, measurements, place(measurements, SETTINGS, 0))


def _searched(series: Series, magnification: float | None, stage: Stage) -> tuple[np.ndarray | None, float]:
    """Return the matrix from the field's pixels to the section's, if one stands out, and how well they then agree."""
    working_scales(series.shapes, None, SETTINGS.fit_size)  # refuses images that are too small
    scales = np.minimum(1, SIDES / np.sqrt(series.shapes.prod(1)))
    section, field = (
        stretched(reduced(series[index], np.full(2, scale), None, stage.check_cancelled))
        for index, scale in enumerate(scales)
    )
    find = located(field, section, magnification and scales[0] / scales[1] / magnification, stage.check_cancelled)
    if not (find and find.is_clear):
        return None, 0
    return resizing(1 / scales[0]) @ find.matrix @ resizing(scales[1]), abs(find.correlation)


def whereabouts(fit: SectionFit) -> str:
    """Say where `place_field` put the field, or raise if it found no place."""
    if fit.failed:
        raise PamregError(
            "The field was not found in the section. If its magnification was not known, give the magnification option."
        )
    (y, x), matrix = fit.map_points(1, centre_of(fit.shapes[1])), fit.matrices[1]
    doubt = f" That is doubtful: {fit.reasons[1]}." if fit.doubtful else ""
    return (
        f"The field's middle is at y {y:.1f}, x {x:.1f} of the section. It is magnified "
        f"{abs(np.linalg.det(matrix)) ** -0.5:.3g} times{', face down' * bool(fit.flipped)} and turned by "
        f"{degrees_turned(matrix):z.1f}°.{doubt}"
    )
