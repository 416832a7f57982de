"""Drawing a section's image on another section, and merging staining rounds into one image."""

import itertools
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from napari_pamreg.core.arrays import Output, as_image
from napari_pamreg.core.axes import checked, distinct, of_section
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.labels import labels_or_doubt
from napari_pamreg.core.lazy import LazyArray, Part
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.apply.render import render
from napari_pamreg.core.sections.canvas import Canvas
from napari_pamreg.core.sections.series import Section, Series, as_series
from napari_pamreg.core.sections.transfer.routes import Place, Route, Routes
from napari_pamreg.core.sections.warps import Warp
from napari_pamreg.core.stack import Stack, unnamed

COLOURS = ("red", "green", "blue", "alpha")


class Drawing(NamedTuple):
    """An image that has been worked out, but not yet drawn."""

    empty: Stack  # what it will be, with no pixels
    series: Series
    warps: list[Warp]
    area: Canvas
    labels: bool | None  # as `render` takes it
    remarks: list[str]

    def fill(self, out: Output | None = None, progress: Progress | None = None) -> Stack:
        """Draw it a tile at a time, into `out` or a new array."""
        return replace(self.empty, data=render(self.series, self.warps, self.area, self.labels, out, progress))


def one_section(image: Any, axes: str | None, count: int) -> Stack:
    """Name the axes of an image that is one section, whatever other planes it has, and not all `count` of them."""
    stack = image if isinstance(image, Stack) else unnamed(as_image(image))
    if isinstance(stack.data, list) or stack.parts:
        raise PamregError("This is a series of sections. Give the image of one section.")
    shape = stack.data.shape
    lengths = [length for letter, length in zip(stack.axes, shape, strict=True) if letter in "ZIQ"]
    if isinstance(image, Stack) and not axes and count > 1 and count in lengths:
        raise PamregError(
            f"This looks like all {count} sections. Give one section's image. If it is one, give the axes option."
        )
    letters = checked(axes, len(shape)) if axes else of_section(shape) if stack.guessed else stack.axes
    return stack.renamed(distinct(letters, "sections"))


def carried_image(routes: Routes, image: Stack, source: Place, target: Place, labels: bool | None) -> Drawing:
    """`image` is from `one_section`. At a multiple of the fitted size it gives the target at that multiple."""
    section = Section(image.data, image.axes)
    routes = routes.suiting(source, section.shape)
    if routes.pixel_sizes is None and (own := image.pixel_sizes()):
        routes = routes.knowing(source, own[0])
    route = routes.between(source, target)
    series = Series((section,), image.axes, "", section.channel_shape, np.dtype(image.data.dtype))
    empty = replace(
        image,
        data=LazyArray(series.output_shape(route.area.shape), series.dtype),
        spacing={**image.spacing, **_spacing(route)},
        levels=(),
    )
    return Drawing(empty, series, [route.warp], route.area, labels_or_doubt(image, labels), list(route.doubts))


def merged(routes: Routes, rounds: Stack, target: Place) -> Drawing:
    """Lay all the channels of all sections along one axis, C. Sections that are all RGB stay so, one to a channel."""
    series, onto = as_series(rounds), routes.index(target)
    routes.check_placed(onto)
    is_colour = all(section.is_rgb for section in series.sections)
    parts = list(rounds.parts.values()) if len(rounds.parts) == len(series) else [rounds] * len(series)
    planes: list[Section] = []
    warps, names = [], []
    for index, (section, part) in enumerate(zip(series.sections, parts, strict=True)):
        route, name = routes.as_drawn(index, onto), routes.name(index)
        own = {"": section} if is_colour else _channels(section, part.channels)
        planes += own.values()
        warps += [route.warp] * len(own)
        names += [(channel, name, routes.fit.placement.status[index] == "failed") for channel in own]
    axes, samples = ("CYXS", series.channel_shape) if is_colour else ("CYX", ())
    channels = Series(tuple(planes), axes, "C", samples, series.dtype)
    data = LazyArray(channels.output_shape(route.area.shape), series.dtype)
    empty = Stack(data, axes, _spacing(route), _channel_names(names))
    return Drawing(empty, channels, warps, route.area, False, routes.doubts(*range(len(series))))


def _spacing(route: Route) -> dict[str, float]:
    return dict(zip("YX", route.pixel_sizes[1].tolist(), strict=True)) if route.pixel_sizes else {}


def _channels(section: Section, known: tuple[str, ...]) -> dict[str, Section]:
    """Return each plane of the section by name. The only plane needs none."""
    letters = [letter for letter in section.own_axes if letter not in "YX"]
    if sum(size > 1 for size in section.channel_shape) > 1:
        raise PamregError(f"A section has axes {section.own_axes}. Only channels can be merged: project the others.")
    names = list(COLOURS[: section.channels] if section.is_rgb else known)
    if len(set(names)) != section.channels:
        names = [f"channel {k}" for k in range(section.channels)] if section.channels > 1 else [""]
    planes = {}
    for name, position in zip(names, itertools.product(*map(range, section.channel_shape)), strict=True):
        chosen = {section.along: section.index, **dict(zip(letters, position, strict=True))}
        plane = Part(section.data, [chosen.get(letter, slice(None)) for letter in section.axes])
        planes[name] = Section(plane, "".join(letter for letter in section.axes if letter in "YX"))
    return planes


def _channel_names(planes: list[tuple[str, str, bool]]) -> tuple[str, ...]:
    """A marker's own name is enough, unless several rounds have it, as they do DAPI."""
    counts, names = Counter(channel for channel, _, _ in planes), []
    for channel, section, failed in planes:
        is_telling = counts[channel] == 1 and channel not in COLOURS and not channel.startswith("channel ")
        name = channel if channel and is_telling else f"{section} {channel}".strip()
        names.append(f"{name} (not placed)" if failed else name)
    return tuple(names)
