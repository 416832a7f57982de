"""The bodies of tissue on a slide, told from its label, its edges, writing and dirt."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from napari_pamreg.core.sections.prepare.glass import PALEST, ROUGHEST, VISIBLE, depth_in
from napari_pamreg.core.sections.prepare.overview import Contrast
from napari_pamreg.core.sections.prepare.tissue import hull_of, without_holes
from napari_pamreg.core.sections.transforms import weighted_median

SPECK = 12  # pixels of the overview; anything smaller is dust
LACE = 3  # pixels; gaps up to this wide are closed, so that lung or fat is one body
EDGE = 0.9  # of a row or column at the image's edge; if so much is covered, it is not glass at all
SQUARE = 0.94  # of the rectangle around it, which a label's hull fills; an oval fills 0.79, and a brain up to 0.9
DENSE = 0.45  # of that rectangle, which even a bar code covers
END = 0.45  # of the slide's length, within which a label lies
PAPER = 0.6  # of the rim of a rectangle; if so much has one colour, it is a label, a frosted end or a coverslip
THIN = 0.25  # of the tissue's depth; pen strokes, print and the edges of a coverslip are thinner
STROKE = 5  # a stroke is at least this many times as long as it is wide
MESHES = 20  # holes; writing has fewer
STRAIGHT = 12  # pixels; tissue has few straight edges as long as this
INK = 3  # times the typical stain
BLUR = 2  # pixels around a line of ink
BESIDE_GLASS = 0.6  # of both sides of a line; a dark layer on the rim of the tissue has 0.5
OTHER_COLOUR = 0.96  # the cosine between two tints; one stain stays above 0.97, from pale to dark
OTHER_STRENGTH = 2.5  # times as dark as the tissue
PLAIN = 0.02  # of its contrast; the middle of a blot of ink varies less


@dataclass(frozen=True, eq=False)
class Body:
    """A connected patch on the slide."""

    box: tuple[slice, slice]
    mask: np.ndarray  # within the box

    @cached_property
    def area(self) -> int:
        return int(self.mask.sum())

    @cached_property
    def depth(self) -> np.ndarray:
        return depth_in(self.mask)

    @cached_property
    def hull(self) -> np.ndarray:
        """The (x, y) corners of its convex hull, on the slide."""
        return np.add(hull_of(self.mask), (self.box[1].start, self.box[0].start)).astype(np.float32)

    @cached_property
    def bulk(self) -> float:
        """Grows with thickness as well as area, so that a section outvotes much writing."""
        return float(self.depth.sum())

    @cached_property
    def is_square(self) -> bool:
        rectangle = np.prod(cv2.minAreaRect(self.hull)[1])
        return bool(cv2.contourArea(self.hull) > SQUARE * rectangle and self.area > DENSE * rectangle)

    @property
    def is_tiled(self) -> bool:
        """Whether its outline mostly runs along rows and columns, as that of a scanner's tiles does."""
        outline = max(
            cv2.findContours(self.mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len
        )
        steps = np.abs(outline - np.roll(outline, 1, axis=0))[:, 0]
        is_solid = self.area > DENSE * cv2.contourArea(self.hull)
        return bool(
            is_solid and steps[(steps.min(1) == 0) & (steps.max(1) > STRAIGHT)].sum() > PAPER * steps.max(1).sum()
        )

    @property
    def is_stroke(self) -> bool:
        """Whether it is long and thin, and no net of thin walls such as lung or fat."""
        is_long = self.area > STROKE * (2 * self.depth.max()) ** 2
        return bool(is_long and ndimage.label(~np.pad(self.mask, 1))[1] < MESHES)

    def of(self, image: np.ndarray) -> np.ndarray:
        """Return its pixels of an image of the slide."""
        return image[self.box][self.mask]


def bodies_in(mask: np.ndarray) -> list[Body]:
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    sizes, boxes = np.bincount(labels.ravel()), enumerate(ndimage.find_objects(labels), 1)
    return [Body(box, labels[box] == number) for number, box in boxes if sizes[number] >= SPECK]


def mask_of(bodies: list[Body], shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for body in bodies:
        mask[body.box] |= body.mask
    return mask


def distance_from(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


def tissue_on(slide: Contrast) -> list[Body] | None:
    """Return the bodies of tissue, or None if there is no bare glass to tell them from."""
    if slide.noise > ROUGHEST:
        return None
    slide = _without_sheets(_without_edges(slide))
    strength, least = slide.strength, VISIBLE * slide.noise
    visible = _bodies_over(strength, least)
    if not (bodies := _without_labels(visible, strength.shape)):
        return []
    # Seen again at the tissue's own contrast, which parts it from the faint smears that join one section to another.
    stain = _typical(bodies, [np.median(body.of(strength)) for body in bodies])
    strength, smear = strength * ~_pen_lines(strength, stain), PALEST * stain
    bodies = _without_labels(_bodies_over(strength * mask_of(visible, strength.shape), smear), strength.shape)
    return _without_ink(_without_strokes(bodies, strength.shape), slide) if bodies else []


def _pen_lines(strength: np.ndarray, stain: float) -> np.ndarray:
    """Flag the lines that are far stronger than the stain and mostly have glass beside them, with their blur."""
    lines = np.zeros(strength.shape, bool)
    for body in bodies_in(strength > INK * stain):
        if body.is_stroke:
            away = distance_from(mask_of([body], lines.shape))
            if (strength[(away > BLUR) & (away <= BLUR + 1)] < stain / 2).mean() > BESIDE_GLASS:
                lines |= away <= BLUR
    return lines


def _bodies_over(strength: np.ndarray, least: float) -> list[Body]:
    return bodies_in(cv2.morphologyEx((strength > least).view(np.uint8), cv2.MORPH_CLOSE, np.ones((LACE, LACE))) > 0)


def _typical(bodies: list[Body], values: list) -> float:
    return weighted_median(np.array(values, float), np.array([body.bulk for body in bodies]))


def _without_edges(slide: Contrast) -> Contrast:
    """Take for glass the bands along the edges that are covered from side to side: a holder, or a frosted end."""
    covered, inside = slide.strength > VISIBLE * slide.noise, [slice(None), slice(None)]
    for axis in (0, 1):
        clear = np.flatnonzero(covered[tuple(inside)].mean(1 - axis) < EDGE)
        if len(clear) > END * covered.shape[axis]:
            inside[axis] = slice(clear[0], clear[-1] + 1)
    glass = slide.picture.copy()
    glass[tuple(inside)] = slide.glass[tuple(inside)]
    return slide._replace(glass=glass)


def _without_sheets(slide: Contrast) -> Contrast:
    """Take a label for glass, print and all. On another plain sheet, such as the scanned area, look for tissue."""
    glass, least = slide.glass.copy(), VISIBLE * slide.noise
    for body in _bodies_over(slide.strength, least):
        rim = (body.depth > LACE) & (body.depth <= 2 * LACE)
        if not (rim.any() and (body.is_square or body.is_tiled)):
            continue
        picture, sheet = slide.picture[body.box], without_holes(body.mask)
        colour = np.median(picture[rim], axis=0)
        on_it, depth = np.abs(picture - colour).max(-1) * sheet, depth_in(sheet)
        if (on_it[rim] < least).mean() > PAPER:
            glass[body.box][sheet] = picture[sheet]
            is_print = depth_in(on_it > max(least, PALEST * np.quantile(on_it[sheet], 0.98))).max() < THIN * depth.max()
            if not (is_print and _is_at_an_end(body, glass.shape[:2])):
                glass[body.box][depth > LACE] = colour
    return slide._replace(glass=glass)


def _is_at_an_end(body: Body, shape: tuple[int, ...]) -> bool:
    span = body.box[int(shape[1] > shape[0])]
    return span.stop < END * max(shape) or span.start > (1 - END) * max(shape)


def _without_labels(bodies: list[Body], shape: tuple[int, ...]) -> list[Body]:
    """A rectangle at an end is a label or a bar code, unless the sections were trimmed square and it is like them."""
    labels = [body for body in bodies if body.is_square and _is_at_an_end(body, shape)]
    return [
        body
        for body in bodies
        if body not in labels
        or any(other is not body and other.is_square and _are_alike([body, other]) for other in bodies)
        or all(other.depth.max() < THIN / 2 * body.depth.max() for other in bodies if other is not body)
    ]


def _are_alike(bodies: list[Body]) -> bool:
    return max(body.area for body in bodies) < 1.3 * min(body.area for body in bodies)


def _without_strokes(bodies: list[Body], shape: tuple[int, ...]) -> list[Body]:
    """Remove what is long and much thinner than the tissue, also where it touches the tissue."""
    radius = THIN * _typical(bodies, [body.depth.max() for body in bodies])
    covered = mask_of(bodies, shape)
    thick = distance_from(depth_in(covered) > radius) <= radius + 1
    strokes = [body for body in bodies_in(covered & ~thick) if body.is_stroke]
    return bodies_in(covered & ~mask_of(strokes, shape))


def _without_ink(bodies: list[Body], slide: Contrast) -> list[Body]:
    """Remove what has another colour than the tissue, and is also plain or small, as blots and letters are."""
    if not bodies:
        return []
    tint = slide.tint
    tints = np.array([np.median(body.of(tint), axis=0) for body in bodies])
    strengths = np.linalg.norm(tints, axis=1) + 1e-6
    cores = [tint[body.box][body.depth > body.depth.max() / 2] for body in bodies]
    plain = (
        np.array([np.median(np.linalg.norm(core - np.median(core, axis=0), axis=1)) for core in cores])
        < PLAIN * strengths
    )
    votes = np.array([body.bulk for body in bodies]) * np.where(plain, 0.01, 1)
    usual = np.array([weighted_median(channel, votes) for channel in tints.T])
    cosines = tints @ usual / (strengths * np.linalg.norm(usual) + 1e-6)
    odd = (cosines < OTHER_COLOUR) | (-tints.sum(1) > OTHER_STRENGTH * np.abs(usual).sum())
    depths = np.array([body.depth.max() for body in bodies])
    small = depths < 2 * THIN * weighted_median(depths, votes)
    return [body for body, is_ink in zip(bodies, odd & (plain | small), strict=True) if not is_ink]
