"""Which bodies of tissue make up each section.

Sections that follow each other have much the same outline, and the pieces of one section do not. So the less
alike two bodies are, the wider the gap across which they are taken for one section.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_pamreg.core.sections.prepare.bodies import Body, bodies_in
from napari_pamreg.core.sections.prepare.glass import depth_in
from napari_pamreg.core.sections.transforms import rotation, weighted_median

# Likeness is the overlap of two convex hulls over their union, at the best angle.
TWINS = 0.8  # neighbouring sections reach 0.85 to 0.97
LIKENESS, REACH = (0.1, 0.5, 0.7, TWINS), (0.3, 0.2, 0.07, 0)  # the widest gap within a section, over its size
TURNS = np.array([rotation(angle)[:2, :2] for angle in np.radians(range(0, 360, 15))], np.float32)
CRACK = 0.015  # of the size; a narrower gap is within one section, however alike its sides are
TORN = 0.95  # of their joint hull, which two pieces fill when they are pushed together; two ovals fill 0.88
WHOLE = 1.2  # times the area of the largest section nearby; pieces that add up to less may be one
NEARBY = 4  # sections
CRUMB = 0.06  # of a section's area; smaller tissue is kept only beside a section
CLEAR_GAP = 1.5  # times the widest gap within clusters, for the clusters to be taken for the sections
EVEN = 1.5  # the largest area over the smallest, among sections of one slide
NECK = 0.55  # of a body's depth; where sections touch it is thinner than this
MOST_CLUSTERED = 60  # groups, each of which is measured against all others
MOST_BODIES = 200  # the largest are grouped; a slide with more is covered in crumbs


@dataclass(frozen=True, eq=False)
class Group:
    """Bodies that are taken for one section."""

    bodies: tuple[Body, ...]

    def __add__(self, other: "Group") -> "Group":
        return Group(self.bodies + other.bodies)

    @cached_property
    def area(self) -> int:
        return sum(body.area for body in self.bodies)

    @cached_property
    def hull(self) -> np.ndarray:
        return cv2.convexHull(np.vstack([body.hull for body in self.bodies]))[:, 0]

    @cached_property
    def extent(self) -> float:
        """The area of the hull."""
        return max(cv2.contourArea(self.hull), 1)

    @cached_property
    def outline(self) -> KDTree:
        points = [np.argwhere(body.depth == 1) + [side.start for side in body.box] for body in self.bodies]
        return KDTree(np.vstack(points)[:, ::-1])

    @cached_property
    def centred(self) -> np.ndarray:
        moments = cv2.moments(self.hull)
        middle = (moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]) if moments["m00"] else self.hull[0]
        return self.hull - np.array(middle, np.float32)


def sections_among(bodies: list[Body], at_most: int | None = None) -> list[Group]:
    """Group the bodies into sections. Crumbs that lie far from any are left out."""
    groups = [Group((body,)) for body in sorted(bodies, key=lambda body: -body.area)[:MOST_BODIES]]
    if not groups:
        return []
    area, bulk = (_usual([getattr(body, size) for body in bodies]) for size in ("area", "bulk"))
    crumbs = [each for each in groups if each.area < CRUMB * area or each.bodies[0].bulk < CRUMB / 3 * bulk]
    groups = [group for group in groups if group not in crumbs] or [crumbs.pop(0)]
    groups = _joined(_joined(groups, _fit_together), _are_near)
    groups = _clustered(_joined(_parted(groups), _add_up))
    while at_most and len(groups) > at_most:
        groups = _with_joined(groups, *min(itertools.combinations(groups, 2), key=lambda pair: _gap(*pair)))
    return _with_crumbs(groups, crumbs)


def likeness(first: Group, second: Group) -> float:
    smaller, larger = sorted([first.extent, second.extent])
    if smaller < LIKENESS[1] * larger:
        return smaller / larger
    shared = min(smaller, max(cv2.intersectConvexConvex(first.centred, second.centred @ turn)[0] for turn in TURNS))
    return shared / (smaller + larger - shared)


def _usual(sizes: list[float]) -> float:
    """The size of the body that the median pixel of tissue is in."""
    return weighted_median(np.array(sizes, float), np.array(sizes, float))


def _step_between(first: Group, second: Group) -> np.ndarray:
    """Return the shortest (x, y) step from the second to the first."""
    distances, nearest = first.outline.query(second.outline.data)
    return first.outline.data[nearest[distances.argmin()]] - second.outline.data[distances.argmin()]


def _gap(first: Group, second: Group) -> float:
    return float(np.hypot(*_step_between(first, second)))


def _size(*groups: Group) -> float:
    return float(np.sqrt(sum(group.extent for group in groups)))


def _near_pairs(groups: list[Group]) -> list[tuple[float, Body, Body]]:
    """Return the gaps that are within reach, narrowest first, each with a body of either side."""
    boxes = {group: (group.hull.min(0), group.hull.max(0)) for group in groups}
    reach = REACH[0] * np.sqrt(2) * max(map(_size, groups))
    pairs = [
        (_gap(first, second), first.bodies[0], second.bodies[0])
        for first, second in itertools.combinations(groups, 2)
        if max(*(boxes[first][0] - boxes[second][1]), *(boxes[second][0] - boxes[first][1])) < reach
    ]
    return sorted(pairs, key=itemgetter(0))


def _with_joined(groups: list[Group], first: Group, second: Group) -> list[Group]:
    return [first + second, *(group for group in groups if group not in (first, second))]


def _holding(groups: list[Group], *bodies: Body) -> list[Group]:
    return [next(group for group in groups if body in group.bodies) for body in bodies]


def _joined(groups: list[Group], are_one: Callable[[Group, Group, float, list[Group]], bool]) -> list[Group]:
    """Join neighbours, nearest first. The rule is also given their gap over their size, and the other groups."""
    for gap, *bodies in _near_pairs(groups):
        first, second = _holding(groups, *bodies)
        others = [group for group in groups if group not in (first, second)]
        if first is not second and are_one(first, second, gap / _size(first, second), others):
            groups = [first + second, *others]
    return groups


def _fit_together(first: Group, second: Group, gap: float, others: list[Group]) -> bool:
    """The two sides of a tear make one rounded whole. So would any two square sections."""
    if gap > REACH[0] or all(body.is_square for body in first.bodies + second.bodies):
        return False
    pushed = np.vstack([first.hull, second.hull + _step_between(first, second)]).astype(np.float32)
    return first.extent + second.extent > TORN * cv2.contourArea(cv2.convexHull(pushed))


def _are_near(first: Group, second: Group, gap: float, others: list[Group]) -> bool:
    alike = likeness(first, second)
    if alike > LIKENESS[2] and any(likeness(first, other) > LIKENESS[2] for other in others):
        return False
    lesser, both = min(first, second, key=lambda group: group.area), first + second
    peers = [other for other in others if lesser.area / EVEN < other.area]
    if all(other.area < WHOLE * lesser.area for other in peers) and any(likeness(lesser, o) > TWINS for o in peers):
        return False  # it is a whole section already
    is_section_sized = len(peers) > 1 and lesser.area > np.median([other.area for other in peers]) / 2
    if is_section_sized and CLEAR_GAP * gap * _size(first, second) > min(_gap(both, other) for other in peers):
        return False
    return bool(gap < max(CRACK, np.interp(alike, LIKENESS, REACH)))


def _add_up(first: Group, second: Group, gap: float, others: list[Group]) -> bool:
    """Unlike pieces that together are no larger than a section nearby are one."""
    nearby = sorted(others, key=lambda other: np.hypot(*(other.hull.mean(0) - first.hull.mean(0))))[:NEARBY]
    is_no_larger = first.area + second.area < WHOLE * max((other.area for other in nearby), default=0)
    return gap < REACH[0] and is_no_larger and likeness(first, second) < TWINS


def _clustered(groups: list[Group]) -> list[Group]:
    """Unlike bodies that lie in clear clusters of one area are sections of several pieces, such as needle biopsies."""
    if not 4 <= len(groups) <= MOST_CLUSTERED or _are_even(groups):
        return groups
    pairs = sorted(
        ((_gap(a, b), a.bodies[0], b.bodies[0]) for a, b in itertools.combinations(groups, 2)), key=itemgetter(0)
    )
    clusters, widest = groups, np.inf
    for gap, *bodies in pairs:
        first, second = _holding(clusters, *bodies)
        if first is not second:
            if gap > CLEAR_GAP * widest and _are_even(clusters) and 2 * len(clusters) <= len(groups):
                return clusters
            clusters, widest = _with_joined(clusters, first, second), gap
    return groups


def _are_even(groups: list[Group]) -> bool:
    return max(group.area for group in groups) < EVEN * min(group.area for group in groups)


def _parted(groups: list[Group]) -> list[Group]:
    """Part sections that touch. Two like lobes may be one section, so it takes a third that is like them."""
    parted = []
    for group in groups:
        lobes = _lobes(group)
        witnesses = lobes[2:] or [other for other in groups if other is not group and other.area < group.area / EVEN]
        is_several = len(lobes) > 1 and all(
            any(likeness(lobe, other) > TWINS for other in witnesses if other is not lobe) for lobe in lobes[:2]
        )
        parted += lobes if is_several and _are_even(lobes) else [group]
    return parted


def _lobes(group: Group) -> list[Group]:
    """Cut a group at its necks."""
    corner = group.hull.min(0).astype(int)[::-1]
    mask = np.zeros(group.hull.max(0).astype(int)[::-1] - corner + 1, bool)
    for body in group.bodies:
        mask[_shifted(body.box, -corner)] |= ndimage.binary_fill_holes(body.mask)
    depth = depth_in(mask)
    cores, count = ndimage.label(depth > NECK * depth.max())
    if count < 2:
        return [group]
    nearest = cores[tuple(ndimage.distance_transform_edt(cores == 0, return_distances=False, return_indices=True))]
    lobes = (bodies_in(mask & (nearest == number)) for number in range(1, count + 1))
    return [Group(tuple(Body(_shifted(b.box, corner), b.mask) for b in lobe)) for lobe in lobes if lobe]


def _shifted(box: tuple[slice, slice], offset: np.ndarray) -> tuple[slice, slice]:
    rows, columns = (slice(side.start + by, side.stop + by) for side, by in zip(box, offset, strict=True))
    return rows, columns


def _with_crumbs(groups: list[Group], crumbs: list[Group]) -> list[Group]:
    """Give each crumb to the nearest section. The smaller it is, the nearer it has to be."""
    whole = list(groups)
    for crumb in crumbs:
        distances = [group.outline.query(crumb.hull)[0].min() for group in groups]
        index = int(np.argmin(distances))
        if distances[index] < REACH[0] * min(_size(groups[index]), _size(crumb) / np.sqrt(CRUMB) * 2):
            whole[index] += crumb
    return whole
