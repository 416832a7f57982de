"""What matching leaves behind: links between sections, which are all that solving and repair need.

Links are in working pixels: those of the reduced images, which have one size throughout a series.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from napari_pamreg.core.sections.transforms import lattice

SIFT, RESNET, BLOCK, MANUAL = range(4)
SOURCES = ("SIFT", "ResNet50", "block", "manual")
MATCHES_KEPT = 200
PLAIN = 4  # links by shape for each one by detail
ANCHOR_PATTERN = (lattice((3, 3)).reshape(-1, 2) - 1) * np.sqrt(1.5)  # zero mean and unit covariance


class Basis(IntEnum):
    """What a link's pose rests on, from the surest down."""

    DETAIL = 0  # fine structure that both sections show
    SHAPE = 1  # the outline and gross anatomy, which fit in one pose only
    OUTLINE = 2  # an outline that fits loosely, or in several poses
    POSITION = 3  # an outline that is the same at every angle
    NOTHING = 4  # a guess across a break; it is made when the series is solved, and never stored


class Matches(NamedTuple):
    """Corresponding (y, x) points of two sections."""

    fixed: np.ndarray
    moving: np.ndarray
    inliers: np.ndarray
    source: np.ndarray  # indices into SOURCES

    @classmethod
    def of(cls, fixed: np.ndarray, moving: np.ndarray, source: int) -> "Matches":
        return cls(fixed, moving, np.ones(len(fixed), bool), np.full(len(fixed), source, np.uint8))

    @classmethod
    def joined(cls, *parts: "Matches") -> "Matches":
        return cls(*map(np.concatenate, zip(NO_MATCHES, *parts, strict=True)))

    def thinned(self, count: int = MATCHES_KEPT) -> "Matches":
        kept = np.sort(np.random.default_rng(0).permutation(len(self.fixed))[:count])
        return Matches(*(column[kept] for column in self))


NO_MATCHES = Matches.of(np.zeros((0, 2)), np.zeros((0, 2)), SIFT)
NO_FLOW = np.zeros((0, 0, 2), np.float32)


@dataclass(frozen=True, eq=False)
class Link:
    """The measured pose of one section on another."""

    fixed: int
    moving: int
    matrix: np.ndarray  # moving to fixed
    anchors: np.ndarray  # (9, 2) points of the moving section, spread as the matches are
    scatter: float  # the median distance that the matrix leaves between matches
    weight: float  # how far the link is trusted beside others of the same scatter
    quality: float  # 0 to 1
    manual: bool = False
    basis: int = Basis.DETAIL  # any other makes the link rigid, and leaves it without a flow
    face_in_doubt: bool = False  # the other face matches better, but not by enough to turn the section over
    unmatched: float = 0  # the largest patch that does not match, as a share of the fixed tissue; not stored
    matches: Matches = NO_MATCHES  # for display
    # On cells of `flow_spacing` pixels: the fixed point p matches the moving point that goes to p + flow(p).
    flow: np.ndarray = field(default_factory=lambda: NO_FLOW)
    flow_spacing: int = 1

    @property
    def is_firm(self) -> bool:
        """Whether the pose can be believed, and is not just the best guess."""
        return self.basis <= Basis.SHAPE

    @property
    def span(self) -> int:
        """How far apart the two sections are in the series: 1 for neighbours."""
        return abs(self.moving - self.fixed)

    def other(self, index: int) -> int:
        return self.fixed + self.moving - index

    def weakened(self, factor: float) -> "Link":
        return replace(self, weight=self.weight * factor)


def anchors_of(points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return nine points with the mean and covariance of many, which stand in for them in least squares."""
    covariance = np.cov(points.T, aweights=weights, bias=True) + np.eye(2)
    return np.average(points, 0, weights) + ANCHOR_PATTERN @ np.linalg.cholesky(covariance).T


def ends(links: list[Link]) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the fixed sections, and of the moving ones."""
    return np.array([link.fixed for link in links], int), np.array([link.moving for link in links], int)


def is_plain(links: list[Link]) -> bool:
    """Whether a series is joined by its shapes, and shares no detail to speak of."""
    bases = Counter(link.basis for link in links)
    return bases[Basis.SHAPE] > PLAIN * (bases[Basis.DETAIL] + 1)


def graph_of(links: list[Link], count: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(links)), ends(links)), (count, count))


def groups_of(links: list[Link], count: int) -> np.ndarray:
    """Label the sections, so that those joined by links share a label."""
    return connected_components(graph_of(links, count), directed=False)[1]


def joining(links: list[Link], offered: list[Link]) -> list[Link]:
    """Return those of the offered links, taken in order, that join sections which nothing else joins yet."""
    groups, taken = DisjointSet(np.ravel(ends(links + offered)).tolist()), []
    for link in links:
        groups.merge(link.fixed, link.moving)
    for link in offered:
        if groups.merge(link.fixed, link.moving):
            taken.append(link)
    return taken
