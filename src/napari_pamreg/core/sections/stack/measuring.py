"""Measuring one section's links: those that the walk searched for, and the farther ones whose pose they imply."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_pamreg.core.sections.links import Basis, Link
from napari_pamreg.core.sections.match.search import Search, overlay_of
from napari_pamreg.core.sections.match.verify import (
    ACCEPTED,
    CLEAR,
    CONVINCING,
    HINTED,
    ON_GLASS,
    OVER_SHAPE,
    Candidate,
    Proposal,
    Trial,
    verified,
)
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.refine.link import identity_link, link_from, shape_link
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import is_mirrored, move

MUCH_ALIKE = 0.7  # of quality; the links of less alike sections are noisy, and it takes several to even that out
CLOSED = 0.15  # working pixels; if a link lands so near to where the steps that it spans lead, those are precise


class Join(NamedTuple):
    """A pose that was searched for."""

    pair: tuple[int, int]
    fixed: WorkingImage
    moving: WorkingImage
    found: Candidate | Link  # a match by detail is still to be measured

    @property
    def basis(self) -> int:
        return self.found.basis if isinstance(self.found, Link) else Basis.DETAIL

    @property
    def is_firm(self) -> bool:
        return self.basis <= Basis.SHAPE


class Earlier(NamedTuple):
    """A section to which another is already joined, through those between them."""

    number: int
    image: WorkingImage
    implied: np.ndarray  # the pose of the other on it
    weakest_step: float  # the least quality among the steps between them


class Task(NamedTuple):
    number: int
    image: WorkingImage
    joins: list[Join]
    farther: list[Earlier]  # nearest first
    is_by_shape: bool


class Measured(NamedTuple):
    links: list[Link]
    is_confirmed: bool = False  # the last link only confirms the steps that it spans, and was measured roughly


def measured_links(settings: SectionSettings, task: Task) -> Measured:
    joins = (
        found if isinstance(found, Link) else link_from(pair, fixed, moving, found, settings)
        for pair, fixed, moving, found in task.joins
    )
    farther = (_by_shape if task.is_by_shape else _by_detail)(task, settings)
    return farther._replace(links=[*filter(None, joins), *farther.links])


def gathered(sections: Iterable[Measured]) -> list[Link]:
    """Return all links. One that only confirms two steps takes their matrices, which are more precise than its own."""
    links: list[Link] = []
    steps: dict[int, Link] = {}  # each section's nearest link to one before it
    for own, is_confirmed in sections:
        for link in own:
            steps.setdefault(link.moving, link)
        if is_confirmed:
            last, second = own[-1], steps[own[-1].moving]
            if (first := steps.get(second.fixed)) and first.fixed == last.fixed:
                own[-1] = replace(last, matrix=first.matrix @ second.matrix)
        links += own
    return links


def _by_shape(task: Task, settings: SectionSettings) -> Measured:
    links: list[Link] = []
    for other in task.farther:
        pair, fixed, moving = (other.number, task.number), other.image, task.image
        if fixed.is_same_as(moving):
            links.append(identity_link(pair, fixed.image.shape))
            continue
        overlay = overlay_of(fixed, moving, settings)
        shape = overlay and overlay.near(other.implied)
        # Likeness falls with distance as it should, so a farther link has no detail and tells nothing of the order.
        if links and links[-1].basis == Basis.SHAPE and links[-1].quality < other.weakest_step:
            links += [shape_link(pair, moving, shape, links[-1].quality)] if shape else []
            continue
        trial, found = Trial(fixed, moving, Proposal(other.implied)), None
        if trial.settles() and ((has_detail := trial.shows_detail()) or shape):
            found = trial.candidate(quality_only=not has_detail)
        if found and found.evidence >= (OVER_SHAPE if shape else ON_GLASS):
            links += filter(None, [link_from(pair, fixed, moving, found, settings)])
        elif shape:
            links.append(shape_link(pair, moving, shape, found.quality if found else 0))
    return Measured(links)


def _by_detail(task: Task, settings: SectionSettings) -> Measured:
    links, correction = [], np.eye(3)
    for other in task.farther:
        pair, fixed, moving = (other.number, task.number), other.image, task.image
        if fixed.is_same_as(moving):
            links.append(identity_link(pair, fixed.image.shape))
            continue
        is_nearest, implied = other is task.farther[0], other.implied @ correction
        found = verified(fixed, moving, Proposal(implied, is_close=other.weakest_step > 0))
        # The implied pose came through the section between, which misleads if it is torn or folded.
        if is_nearest and (not found or found.evidence < ACCEPTED):
            better = Search(fixed, moving, settings, bool(is_mirrored(implied))).run(quick=True)
            if better and better.evidence >= CONVINCING:
                found, correction = better, np.linalg.solve(implied, better.matrix)
        if not found or found.evidence < HINTED:
            continue
        may_end = is_nearest and settings.model != "elastic"
        ends = may_end and _leaves_no_doubt(found, implied, task.farther[-1].weakest_step)
        if link := link_from(pair, fixed, moving, found, settings, precise=not ends):
            links.append(link)
            if ends:
                return Measured(links, is_confirmed=True)
    return Measured(links)


def _leaves_no_doubt(found: Candidate, implied: np.ndarray, weakest_step: float) -> bool:
    """Whether a link confirms the poses and the order of the sections around it, so that farther ones add nothing."""
    gaps = np.linalg.norm(move(implied @ found.blocks.matrix, found.blocks.fixed) - found.blocks.fixed, axis=1)
    return found.evidence >= CLEAR and gaps.mean() < CLOSED and MUCH_ALIKE < found.quality < weakest_step
