"""A section cut from its slide, at full size and without reading the pixels."""

from typing import Any

import numpy as np
from scipy import ndimage

from napari_pamreg.core import lazy
from napari_pamreg.core.sections.prepare.bodies import Body, distance_from, mask_of
from napari_pamreg.core.sections.series import Section
from napari_pamreg.core.sections.slides.boxes import Box

MOSTLY = 0.9  # of a body; a box that holds less has been drawn through it, and does not own it
HALO = 3  # pixels of the overview around a neighbour, where its edge still shows


def intruders(boxes: list[Box], bodies: list[Body], zoom: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    """For each box, flag the overview's pixels that show tissue which another box holds more of, and nearly whole."""
    corners = np.reshape([box[1:] for box in boxes], (-1, 2, 2)) * zoom
    shares = np.zeros((len(bodies), len(boxes)))
    for row, body in zip(shares, bodies, strict=True):
        points = (np.argwhere(body.mask) + [side.start + 0.5 for side in body.box])[:, None]
        row[:] = ((points >= corners[:, 0]) & (points <= corners[:, 1])).all(-1).mean(0)
    flags = []
    for column in shares.T:
        is_foreign = (column < MOSTLY) & (shares.max(1) >= MOSTLY)
        foreign = mask_of([bodies[k] for k in np.flatnonzero(is_foreign & (column > 0))], shape)
        if foreign.any():
            own = mask_of([bodies[k] for k in np.flatnonzero(~is_foreign & (column > 0))], shape)
            away = distance_from(ndimage.binary_fill_holes(foreign))
            foreign = (away <= HALO) & (away < distance_from(own))
        flags.append(foreign)
    return flags


class Crop(lazy.LazyArray):
    """The pixels in a box, with the slide's own axes. Where a neighbouring section reaches in, it shows glass."""

    def __init__(self, slide: Section, box: Box, hidden: np.ndarray, glass: np.ndarray) -> None:
        """`hidden` covers the whole slide, at any size. `glass` has a value for each channel."""
        cuts: dict[str, Any] = {
            slide.along: slide.index,
            "Y": slice(box.top, box.bottom),
            "X": slice(box.left, box.right),
        }
        self.part = lazy.Part(slide.data, [cuts.get(letter, slice(None)) for letter in slide.axes])
        super().__init__(self.part.shape, self.part.dtype)
        self.slide, self.corner, self.hidden = slide, (box.top, box.left), hidden if hidden.any() else None
        self.plane = [slide.own_axes.index(letter) for letter in "YX"]
        self.glass = np.broadcast_to(np.expand_dims(glass.reshape(slide.channel_shape), self.plane), self.shape)

    def read(self, box: lazy.Box) -> np.ndarray:
        values = self.part.read(box)
        if self.hidden is None:
            return values
        rows, columns = (
            (np.array(box[axis]) + start) * small // full
            for axis, start, small, full in zip(
                self.plane, self.corner, self.hidden.shape, self.slide.shape, strict=True
            )
        )
        hidden = self.hidden[np.ix_(rows, columns)]
        others = [axis for axis in range(self.ndim) if axis not in self.plane]
        hidden = np.expand_dims(hidden if self.plane[0] < self.plane[1] else hidden.T, others)
        return np.where(hidden, self.glass[lazy.slices(box)], values)
