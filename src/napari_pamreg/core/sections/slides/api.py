"""Splitting slides into their sections."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_pamreg.core.arrays import as_image, cast
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.naming import is_described, named
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.names import ENDING
from napari_pamreg.core.sections.prepare.bodies import Body, mask_of, tissue_on
from napari_pamreg.core.sections.prepare.grouping import Group, sections_among
from napari_pamreg.core.sections.prepare.overview import contrast_in, overview
from napari_pamreg.core.sections.series import Section, Sections, as_series
from napari_pamreg.core.sections.slides.boxes import Box, in_order
from napari_pamreg.core.sections.slides.crops import Crop, intruders
from napari_pamreg.core.sections.slides.settings import SplitSettings
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.stack import Stack, combined, unnamed

SIDE = 640  # pixels; a whole slide is then seen at about 70 µm
SMALLEST_BOX = 2  # pixels across


@dataclass(frozen=True, eq=False)
class Slide:
    """One slide, and the sections that were found on it."""

    name: str
    image: Section
    described: Stack  # its pixel size and channels
    shape: tuple[int, ...]  # of the overview, whose pixels the groups are in
    groups: list[Group]
    glass: np.ndarray  # a value for each channel

    @property
    def zoom(self) -> np.ndarray:
        return np.divide(self.shape, self.image.shape)

    def boxes(self, index: int, margin: float) -> list[Box]:
        boxes = []
        for group in self.groups:
            low, high = group.hull.min(0)[::-1], group.hull.max(0)[::-1] + 1
            room = margin * np.sqrt(np.prod(high - low)) + 1
            corners = np.rint(np.array([low - room, high + room]) / self.zoom).clip(0, self.image.shape)
            boxes.append(Box(index, *corners.astype(int).ravel().tolist()))
        return boxes

    def crops(self, boxes: list[Box]) -> list[Crop]:
        bodies = [body for group in self.groups for body in group.bodies]
        hidden = intruders(boxes, bodies, self.zoom, self.shape)
        return [Crop(self.image, box, flags, self.glass) for box, flags in zip(boxes, hidden, strict=True)]


@options_from(SplitSettings)
def find_sections(
    slides: Sections, *, axes: str | None = None, progress: Progress | None = None, **options: Any
) -> list[Box]:
    """Return the boxes that `split_slides` would crop, to be corrected and given to it."""
    settings = SplitSettings.of(**options)
    return boxes_on(surveyed(as_slides(slides, axes), settings, progress), settings)


@options_from(SplitSettings)
def split_slides(
    slides: Sections,
    *,
    axes: str | None = None,
    boxes: Iterable[Sequence[int]] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Any]:
    """Return the sections on some slides as a list of images: slide by slide, and in reading order on each.

    A section's loose pieces stay together, and labels and marks are not taken for tissue. Each image is a crop at
    full size, in which any part of a neighbouring section is replaced by glass. A lazy slide gives lazy crops,
    and a `Stack` gives a `Stack` for each. This warns of a slide on which nothing was found.

    Parameters
    ----------
    slides, axes
        One slide, or several as `fit_sections` takes its sections.
    boxes
        The sections to crop, in their order, each as (slide, top, left, bottom, right). See `find_sections`.
    """
    settings = SplitSettings.of(**options)
    found = surveyed(as_slides(slides, axes), settings, progress)
    chosen = boxes_on(found, settings) if boxes is None else [Box(*map(round, box)) for box in boxes]
    if boxes is None and len({box.slide for box in chosen}) < len(found):
        warnings.warn(summary(found, chosen), stacklevel=2)
    stacks = [_loaded_if_at_hand(part) for part in cropped(found, chosen).parts.values()]
    return stacks if is_described(slides) else [stack.data for stack in stacks]


def _loaded_if_at_hand(section: Stack) -> Stack:
    is_in_memory = isinstance(section.data.slide.data, np.ndarray)
    return replace(section, data=np.array(section.data)) if is_in_memory else section


def as_slides(slides: Sections, axes: str | None) -> Stack:
    """Name the axes as for sections, but let one picture be one slide, whatever its colours or channels."""
    if not isinstance(slides, list | tuple):
        stack = slides if isinstance(slides, Stack) else unnamed(as_image(slides))
        if set(axes or stack.axes) <= set("YXCS"):
            return named([stack.renamed(axes or stack.axes)], None, "sections")
    return named(slides, axes, "sections")


def surveyed(stack: Stack, settings: SplitSettings, progress: Progress | None, name: str = "slide") -> list[Slide]:
    """Find the sections on each slide. `name` is for slides that have none."""
    series, stage, slides = as_series(stack), Stage(progress, "Finding sections"), []
    parts = list(stack.parts.values()) if len(stack.parts) == len(series) else [stack] * len(series)
    numbered = [name] if len(series) == 1 else [f"{name}{index + 1}" for index in range(len(series))]
    names = stack.names if len(stack.names) == len(series) else numbered
    for index in stage.through(range(len(series))):
        image = series[index]
        coarsest = [image, *(level for level in image.levels if np.prod(level.shape) >= SIDE**2)][-1]
        small = overview(coarsest, SIDE, stage.check_cancelled)
        shape, bodies = small.shape[:2], tissue_on(contrast_in(small))
        if bodies is None:  # the tissue fills the image
            bodies = [Body((slice(0, shape[0]), slice(0, shape[1])), np.ones(shape, bool))]
        bare = small[~mask_of(bodies, shape)]
        glass = np.median(bare if len(bare) else small[0], axis=0)
        opacity = image.read(slice(0, 1), slice(0, 1))[0, 0, 3:] if image.channels > len(glass) else np.zeros(0)
        glass = cast(np.r_[glass, opacity], image.data.dtype)
        described = replace(stack, spacing={**parts[index].spacing, **stack.spacing})
        slides.append(
            Slide(
                ENDING.sub("", names[index]), image, described, shape, sections_among(bodies, settings.per_slide), glass
            )
        )
    return slides


def boxes_on(slides: list[Slide], settings: SplitSettings) -> list[Box]:
    return in_order(
        [box for index, slide in enumerate(slides) for box in slide.boxes(index, settings.margin)], settings
    )


def cropped(slides: list[Slide], boxes: list[Box]) -> Stack:
    """Return the boxes as one lazy series. Each section is named after its slide, with its number in the series."""
    if not boxes:
        raise PamregError("No section was found: there is no tissue that stands out from the glass.")
    boxes, crops = [_within(slides, box) for box in boxes], dict[Box, Crop]()
    for index in {box.slide for box in boxes}:
        own = [box for box in boxes if box.slide == index]
        crops |= dict(zip(own, slides[index].crops(own), strict=True))
    parts = {}
    for number, box in enumerate(boxes):
        slide = slides[box.slide]
        axes, spacing = slide.image.own_axes, slide.described.spacing
        spacing = {letter: spacing[letter] for letter in axes if letter in spacing}
        parts[f"{slide.name}_s{number:03}"] = Stack(crops[box], axes, spacing, slide.described.channels)
    return replace(combined(parts), data=[part.data for part in parts.values()], names=tuple(parts))


def _within(slides: list[Slide], box: Box) -> Box:
    if not 0 <= box.slide < len(slides):
        raise PamregError(f"A box is on slide {box.slide}, but the slides count from 0 to {len(slides) - 1}.")
    slide = slides[box.slide]
    corners = np.sort(np.reshape(box[1:], (2, 2)), axis=0).clip(0, slide.image.shape)
    if (corners[1] - corners[0]).min() < SMALLEST_BOX:
        raise PamregError(f"The box from {box[1:3]} to {box[3:]} holds nothing of {slide.name}.")
    return Box(box.slide, *corners.ravel().tolist())


def summary(slides: list[Slide], boxes: list[Box]) -> str:
    """Say how many sections each slide gave, so that a miscount is seen."""
    counts = Counter(box.slide for box in boxes)
    each = ", ".join(str(counts[index]) for index in range(len(slides)))
    where = f"{len(slides)} slides: {each}" if len(slides) > 1 else "1 slide"
    empty = [slide.name for index, slide in enumerate(slides) if not counts[index]]
    nothing = f" None on {', '.join(empty)}." if empty else ""
    return f"{len(boxes)} section{'s' * (len(boxes) != 1)} on {where}.{nothing}"
