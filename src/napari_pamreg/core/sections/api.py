"""Aligning a series of sections, from the pixels to the fit."""

import warnings
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.device import computing_on
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.labels import holds_labels
from napari_pamreg.core.naming import named
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.gaps import gaps_in
from napari_pamreg.core.sections.match.dust import NO_PATTERN, fixed_pattern, without_dust
from napari_pamreg.core.sections.match.pen import pen_marks
from napari_pamreg.core.sections.match.resnet import weights_file
from napari_pamreg.core.sections.match.working import WorkingImage, setup_for
from napari_pamreg.core.sections.paper import chain_sections
from napari_pamreg.core.sections.pieces import Pieces
from napari_pamreg.core.sections.prepare.crowding import crowded
from napari_pamreg.core.sections.prepare.marks import at_size, painted_out
from napari_pamreg.core.sections.prepare.masks import Mask, Masks
from napari_pamreg.core.sections.prepare.read import working_image
from napari_pamreg.core.sections.prepare.reduce import working_scales
from napari_pamreg.core.sections.prepare.tissue import is_blank
from napari_pamreg.core.sections.refine.tiles import refined_on_tiles
from napari_pamreg.core.sections.repair.rematch import settings_after, with_repairs_of
from napari_pamreg.core.sections.series import Sections, Series, as_series
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.linking import link_sections
from napari_pamreg.core.sections.stack.mending import with_pieces_found
from napari_pamreg.core.sections.stack.placement import Measurements, place
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.stack import Stack

KEPT_PIXELS = 8 << 20  # of the working images whose pyramids are kept from one stage to the next, at about 7 bytes each


@options_from(SectionSettings)
def fit_sections(
    sections: Sections,
    *,
    axes: str | None = None,
    pixel_sizes: ArrayLike | None = None,
    mask: Mask | None = None,
    ignore: Mask | None = None,
    repairs: SectionFit | None = None,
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
    mask, ignore
        What to fit, and what to leave out: all that is not 0 in one image for all sections, or in one image for
        each, at the sections' size or any multiple of it. A section whose `mask` is empty or None is fitted whole.
        They decide only what is matched: the result keeps every pixel.
    repairs
        An earlier fit of these sections, with any model. What `repair` did to it is kept: the corrected poses,
        the exclusions, and the reference unless another is named.
    progress
        Called with the steps done, their total and the stage's name. Raise from it to cancel.

    Returns
    -------
    SectionFit
        Look at its `summary()`, then `apply` it.
    """
    return fit_series(
        named(sections, axes, "sections"),
        SectionSettings.of(**options),
        progress,
        pixel_sizes,
        mask=mask,
        ignore=ignore,
        repairs=repairs,
    )


def fit_series(
    stack: Stack,
    settings: SectionSettings,
    progress: Progress | None = None,
    pixel_sizes: ArrayLike | None = None,
    *,
    mask: Mask | None = None,
    ignore: Mask | None = None,
    repairs: SectionFit | None = None,
) -> SectionFit:
    """`fit_sections`, for callers that hold the settings."""
    series, pixel_sizes = as_series(stack), stack.pixel_sizes() if pixel_sizes is None else pixel_sizes
    if settings.reference is not None and settings.reference >= len(series):
        raise PamregError(f"reference={settings.reference}: the sections count from 0 to {len(series) - 1}.")
    if repairs is not None:
        settings = settings_after(repairs, settings, series)
    masks = Masks.of(series, mask, ignore)
    with computing_on(settings.device):  # a missing device or missing weights must not cost the reading of a series
        if settings.features != "sift" and len(series) > 1:
            weights_file(settings.weights, progress)
        scales = working_scales(series.shapes, pixel_sizes, settings.fit_size)
        measurements = _measured(series, masks, scales, settings, repairs, progress)
        links = refined_on_tiles(measurements.links, measurements.sources(series), settings, progress)
    measurements = replace(measurements, links=links)
    return SectionFit(settings, measurements, place(measurements, settings, settings.reference, progress), stack.names)


def _measured(
    series: Series,
    masks: Masks,
    scales: np.ndarray,
    settings: SectionSettings,
    repairs: SectionFit | None,
    progress: Progress | None,
) -> Measurements:
    images, ignored = _read(series, masks, scales, settings, Stage(progress, "Reading sections"))
    blank = np.array([index not in images for index in range(len(series))])
    pattern, links, stage = NO_PATTERN, [], Stage(progress, "Matching sections", len(images))
    pieces: dict[int, Pieces] = {}

    @lru_cache(max(2, KEPT_PIXELS // max((image.size for image in images.values()), default=1)))
    def image_of(index: int) -> WorkingImage:
        return without_dust(pattern, images[index], setup)

    if len(images) > 1:
        if settings.preset != "paper":
            unmasked = [index for index in images if not masks.fitted[index]]  # a mask says itself what is tissue
            for index, lines in pen_marks(images, unmasked, settings, stage).items():
                images[index] = painted_out(images[index], lines)
                ignored[index] = lines | at_size(ignored[index], lines.shape) if index in ignored else lines
        setup = setup_for(list(images.values()), settings, stage)
        if settings.preset != "paper":
            pattern = fixed_pattern(list(images.values()), setup, settings)
        link = chain_sections if settings.preset == "paper" else link_sections
        links = link(list(images), image_of, settings, stage)
        if settings.preset != "paper":
            links, pieces = with_pieces_found(links, list(images), image_of, settings, progress)
    measured = Measurements(series.shapes, scales, blank, np.zeros_like(blank), pattern, links, ignored, pieces)
    measured = replace(measured, crowded=crowded(images))
    return measured if repairs is None else with_repairs_of(repairs, measured, image_of, settings)


def _read(
    series: Series, masks: Masks, scales: np.ndarray, settings: SectionSettings, stage: Stage
) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray]]:
    """Return the working images that are not blank, and what the masks leave out of those that have any."""
    images, ignored = {}, {}
    for index in stage.through(range(len(series))):
        shape = np.rint(series[index].shape * scales[index]).astype(int).clip(1)
        unwanted = masks.unwanted(index, tuple(shape), stage.check_cancelled)
        if unwanted.any():
            ignored[index] = unwanted
        if not is_blank(
            image := working_image(series[index], scales[index], settings, stage.check_cancelled, unwanted)
        ):
            images[index] = image
    return images, ignored


@options_from(SectionSettings)
def align_sections(
    sections: Sections,
    *,
    axes: str | None = None,
    pixel_sizes: ArrayLike | None = None,
    mask: Mask | None = None,
    ignore: Mask | None = None,
    repairs: SectionFit | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Any:
    """Return the sections aligned, as one array on a canvas that crops nothing. A `Stack` gives a `Stack`.

    This is `fit_sections(...).apply(sections)`, and it warns if a section failed, is doubtful or seems misplaced.
    """
    fit = fit_sections(
        sections,
        axes=axes,
        pixel_sizes=pixel_sizes,
        mask=mask,
        ignore=ignore,
        repairs=repairs,
        progress=progress,
        **options,
    )
    if fit.flagged or gaps_in(fit.names):
        warnings.warn(fit.summary(), stacklevel=2)
    labels = holds_labels(fit.as_fitted(sections, axes), None)  # in doubt, what could be fitted is a picture
    return fit.apply(sections, axes=axes, labels=labels, progress=progress)
