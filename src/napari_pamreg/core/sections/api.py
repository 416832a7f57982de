"""Aligning a series of sections, from the pixels to the fit."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.device import pick_device
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.naming import named
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.match.dust import NO_PATTERN, fixed_pattern, without_dust
from napari_pamreg.core.sections.match.resnet import weights_file
from napari_pamreg.core.sections.match.working import setup_for
from napari_pamreg.core.sections.paper import Chain
from napari_pamreg.core.sections.prepare.reduce import working_images, working_scales
from napari_pamreg.core.sections.prepare.tissue import is_blank
from napari_pamreg.core.sections.series import Sections, as_series
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.linking import Walk
from napari_pamreg.core.sections.stack.placement import Measurements, place
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.stack import Stack


@options_from(SectionSettings)
def fit_sections(
    sections: Sections,
    *,
    axes: str | None = None,
    pixel_sizes: ArrayLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> SectionFit:
    """Find where each section of a series lies on the reference section.

    Parameters
    ----------
    sections
        A `Stack` from `read`, an array, or a list of grey, RGB or multichannel images of any sizes and dtypes,
        in cutting order. Lazy arrays are read one strip at a time, and only a small grey copy of each is kept.
    axes
        One letter for each axis, as in "ZYX", "ZYXS" (S holds RGB samples) or "ZCYX". Z counts the
        sections; without it T or any other letter does. For a list, Z stands for the list itself.
        By default a `Stack`'s own; otherwise the first axis counts the sections,
        and a last axis of 3 or 4 is RGB.
    pixel_sizes
        Each section's pixel size in any one unit, as N numbers or N (y, x) pairs. It matters only where
        sections differ in it, or pixels are not square. By default a `Stack`'s own.
    progress
        Called with the steps done, their total and the stage's name. Raise from it to cancel.

    Returns
    -------
    SectionFit
        Look at its `failed` or `summary()`, then `apply` it.
    """
    return fit_series(named(sections, axes, "sections"), SectionSettings.of(**options), progress, pixel_sizes)


def fit_series(
    stack: Stack, settings: SectionSettings, progress: Progress | None = None, pixel_sizes: ArrayLike | None = None
) -> SectionFit:
    """`fit_sections`, for callers that hold the settings."""
    series, pixel_sizes = as_series(stack), stack.pixel_sizes() if pixel_sizes is None else pixel_sizes
    if settings.reference is not None and settings.reference >= len(series):
        raise PamregError(f"reference={settings.reference}: the sections count from 0 to {len(series) - 1}.")
    pick_device(settings.device)  # a missing device or missing weights must not cost the reading of a series
    if settings.features != "sift" and len(series) > 1:
        weights_file(settings.weights, progress)
    scales = working_scales(series.shapes, pixel_sizes, settings.fit_size)
    images = working_images(series, scales, settings, Stage(progress, "Reading sections"))
    blank = np.array([is_blank(image) for image in images])
    sound = np.flatnonzero(~blank).tolist()

    linker, pattern = Chain(settings) if settings.preset == "paper" else Walk(settings), NO_PATTERN
    if len(sound) > 1:
        stage, pictures = Stage(progress, "Matching sections", len(sound)), [images[k] for k in sound]
        setup = setup_for(pictures, settings, stage)
        if settings.preset != "paper":
            pattern = fixed_pattern(pictures, setup, settings)
        for index in stage.through(sound):
            linker.add(index, without_dust(pattern, images[index], setup))
    measurements = Measurements(series.shapes, scales, blank, np.zeros_like(blank), pattern, linker.links)
    return SectionFit(settings, measurements, place(measurements, settings, settings.reference, progress))


@options_from(SectionSettings)
def align_sections(
    sections: Sections,
    *,
    axes: str | None = None,
    pixel_sizes: ArrayLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Any:
    """Return the sections aligned, as one array on a canvas that crops nothing. A `Stack` gives a `Stack`.

    This is `fit_sections(...).apply(sections)`, and it warns if a section could not be placed.
    """
    fit = fit_sections(sections, axes=axes, pixel_sizes=pixel_sizes, progress=progress, **options)
    if fit.failed:
        warnings.warn(fit.summary(), stacklevel=2)
    return fit.apply(sections, axes=axes, progress=progress)
