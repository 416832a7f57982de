"""Building a volume from aligned sections."""

from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.labels import holds_labels
from napari_pamreg.core.naming import is_described, named
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.apply.render import background
from napari_pamreg.core.sections.gaps import cuts_of
from napari_pamreg.core.sections.prepare.overview import overview
from napari_pamreg.core.sections.series import MAX_SECTIONS, Sections, Series, as_series
from napari_pamreg.core.sections.summary import in_runs, listed
from napari_pamreg.core.sections.volume.evening import Sample, tones_of
from napari_pamreg.core.sections.volume.measure import look_at
from napari_pamreg.core.sections.volume.planes import Outline, Plane, Volume
from napari_pamreg.core.sections.volume.settings import VolumeSettings
from napari_pamreg.core.sections.volume.table import SeriesTable, names_in, planes_in
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.threads import side_by_side

if TYPE_CHECKING:
    from napari_pamreg.core.sections.fit import SectionFit

SIDE = 512  # pixels, at which the tissue is outlined
SAMPLE = 9  # sections whose background gives that of a blank plane
GAPS = {"blank": "Left blank", "fill": "Filled from the neighbours", "nearest": "Copied from the nearest section"}


@options_from(VolumeSettings)
def build_volume(
    aligned: Sections,
    fit: "SectionFit | None" = None,
    *,
    table: SeriesTable | None = None,
    axes: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Any:
    """Return aligned sections as a volume with even planes, in which each section lies at its true z.

    A `Stack` gives a `Stack`, whose `remarks` say what was done. Lazy sections give a lazy volume.

    Parameters
    ----------
    aligned
        What `align_sections` or a fit's `apply` gave.
    fit
        Their fit. The sections that it excluded, or could not place, become gaps.
    table
        Their depths, and which to leave out. By default those of the table that they were read from, or else the
        numbers in their names.
    """
    stack = named(aligned, axes, "sections")
    volume = volume_of(stack, VolumeSettings.of(**options), fit, table, progress)
    data = np.asarray(volume.data) if isinstance(stack.data, np.ndarray) else volume.data
    return replace(volume, data=data) if is_described(aligned) else data


def volume_of(
    stack: Stack,
    settings: VolumeSettings,
    fit: "SectionFit | None",
    table: SeriesTable | None,
    progress: Progress | None,
    blank: np.ndarray | None = None,
) -> Stack:
    """`build_volume`, for callers that hold the settings. It is always lazy, and may have another `blank` level."""
    stack = named(stack, None, "sections")
    series = as_series(stack)
    _check(stack, series, settings, fit)
    if fit and not stack.names:
        stack = replace(stack, names=fit.names)
    numbers, step = _placed(stack, settings, table)
    count = max(numbers.values()) + 1
    if count > MAX_SECTIONS:
        raise PamregError(f"These depths need {count:,} planes, but the limit is {MAX_SECTIONS:,}. Check them.")
    unplaced = {*fit.excluded, *fit.failed} if fit else set()
    planes = [Plane(number, series[index]) for index, number in numbers.items() if index not in unplaced]
    if not planes:
        raise PamregError("No section is left for the volume.")
    if settings.even or settings.tissue_only:
        planes = _surveyed(planes, settings, Stage(progress, "Finding the tissue"))

    spacing = {letter: size for letter, size in stack.spacing.items() if letter != series.along}
    if table and len(sizes := {row.pixel_size for row in table.kept} - {None}) == 1:
        spacing |= dict.fromkeys("YX", *sizes)  # type: ignore[arg-type]
    data = Volume(series, planes, count, settings.gaps, _blank(planes, settings) if blank is None else blank)
    volume = Stack(data, stack.axes, spacing, stack.channels, colormap=stack.colormap)
    depth = series.along if "Z" in stack.axes else "Z"
    volume = volume.renamed(stack.axes.replace(series.along, depth))
    remarks = _remarks(planes, count, step, settings)
    return replace(volume, spacing=spacing | ({depth: step} if step else {}), remarks=remarks)


def _check(stack: Stack, series: Series, settings: VolumeSettings, fit: "SectionFit | None") -> None:
    if not series.along or len(np.unique(series.shapes, axis=0)) > 1:
        raise PamregError(
            "A volume is made of aligned sections, which are several images of one size. Align them first."
        )
    series.check_channels()
    if fit and len(fit) != len(series):
        raise PamregError(f"The fit is for {len(fit)} sections, but the data has {len(series)}.")
    if (settings.even or settings.gaps == "fill") and holds_labels(stack, None):
        raise PamregError(
            "These are labels, which must gain no new values. Do not even them, and fill gaps by nearest."
        )


def _placed(stack: Stack, settings: VolumeSettings, table: SeriesTable | None) -> tuple[dict[int, int], float | None]:
    """Return the plane of each section that has one, in order, and the micrometres between planes."""
    names, step = names_in(stack), stack.spacing.get(as_series(stack).along)
    if table:
        planes, own_step = (table.with_thickness(settings.thickness) if settings.thickness else table).planes()
        return dict(zip(map(names.index, table.names_among(names)), planes, strict=True)), own_step or step
    planes = planes_in(stack)
    if settings.thickness and len(planes) > 1:
        cuts = cuts_of(names)
        # The names count cuts if they skip any. Otherwise each plane is one.
        step = settings.thickness * max(1, abs(cuts[-1] - cuts[0]) / planes[-1])
    return dict(enumerate(planes)), step


def _surveyed(planes: list[Plane], settings: VolumeSettings, stage: Stage) -> list[Plane]:
    def survey(plane: Plane) -> tuple[Outline | None, Sample | None]:
        look = look_at(small := overview(plane.section, SIDE, stage.check_cancelled))
        return (
            Outline.of(look.tissue) if settings.tissue_only else None,
            Sample.of(small, look) if settings.even else None,
        )

    with closing(side_by_side(survey, planes, waiting=stage.check_cancelled)) as surveys:
        outlines, samples = zip(*(next(surveys) for _ in stage.through(planes)), strict=True)
    numbers, is_rgb = [plane.number for plane in planes], planes[0].section.is_rgb
    tones = tones_of(samples, numbers, settings.trend, is_rgb) if settings.even else [None] * len(planes)
    return [Plane(*plane[:2], tone, outline) for plane, tone, outline in zip(planes, tones, outlines, strict=True)]


def _blank(planes: list[Plane], settings: VolumeSettings) -> np.ndarray:
    section = planes[0].section
    if settings.tissue_only:
        return np.zeros(section.channels, section.data.dtype)
    levels = np.sort([background(plane.section) for plane in spread_sample(planes, SAMPLE)], axis=0)
    return levels[len(levels) // 2]


def _remarks(planes: list[Plane], count: int, step: float | None, settings: VolumeSettings) -> tuple[str, ...]:
    apart = f", {step:g} µm apart" if step else ""
    empty = sorted(set(range(count)) - {plane.number for plane in planes})
    return (
        f"The volume has {count} planes{apart}, from {len(planes)} sections.",
        *listed(f"{GAPS[settings.gaps]}, as planes counted from 0", in_runs(empty)),
    )
