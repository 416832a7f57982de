"""Matching a corrected section again from the pose that it was given: in a repair, and in every later fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Literal

import numpy as np

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.geometry import Geometry
from napari_pamreg.core.sections.links import NO_FLOW, Basis, Link, joining
from napari_pamreg.core.sections.match.dust import without_dust
from napari_pamreg.core.sections.match.search import Search
from napari_pamreg.core.sections.match.verify import HINTED, Proposal, verified
from napari_pamreg.core.sections.match.working import WorkingImage, setup_for
from napari_pamreg.core.sections.prepare.marks import NOTHING
from napari_pamreg.core.sections.prepare.read import working_image
from napari_pamreg.core.sections.prepare.tissue import is_blank
from napari_pamreg.core.sections.refine.link import link_from
from napari_pamreg.core.sections.refine.tiles import refined_on_tiles
from napari_pamreg.core.sections.series import Series
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.linking import has_other_polarity
from napari_pamreg.core.sections.stack.measuring import MUCH_ALIKE
from napari_pamreg.core.sections.stack.mending import mended
from napari_pamreg.core.sections.stack.placement import Measurements
from napari_pamreg.core.sections.stack.verdicts import FAINT_WEIGHT
from napari_pamreg.core.sections.transforms import estimate, is_mirrored, move, resizing
from napari_pamreg.core.threads import side_by_side

How = Literal["given", "quick", "thorough"]  # from the given pose alone, or with a search for others
IDENTITY = np.eye(3)
LEADING = 2  # the nearest sections, which are matched first: usually the one on each side


def matched_again(
    fit: Geometry,
    series: Series,
    index: int,
    poses: dict[int, np.ndarray],
    groups: np.ndarray,
    settings: SectionSettings,
    search: bool,
    progress: Progress | None,
) -> list[Link]:
    """Refine a section's rough poses on its neighbours, which come nearest first.

    With `search`, any pose on the same face may replace them. `groups` labels the sections that are joined without it.
    """
    measurements, stage = fit.measurements, Stage(progress, "Matching sections", len(poses))
    sources = measurements.sources(series, fit.magnification(series.shapes))

    @cache
    def read(k: int) -> np.ndarray:
        ignored = measurements.ignored.get(k, NOTHING)
        return working_image(series[k], sources[k].scale, settings, stage.check_cancelled, ignored)

    leading, rest = list(poses)[:LEADING], list(poses)[LEADING:]
    stage.check_cancelled()
    images = list(side_by_side(read, [index, *leading], waiting=stage.check_cancelled))
    if is_blank(read(index)):
        return []
    setup = setup_for(images, settings, stage)
    # A long series has coarser flows than these few images would get, and finer ones would outweigh all the others.
    spacings = (link.flow_spacing for link in measurements.links if link.flow.size)
    setup = replace(setup, flow_spacing=max([setup.flow_spacing, *spacings]))

    @cache
    def prepared(k: int) -> WorkingImage:
        return mended(without_dust(measurements.pattern, read(k), setup), measurements.pieces.get(k))

    def linked(others: list[int], how: How, correction: np.ndarray = IDENTITY) -> list[Link]:
        def link(k: int) -> Link | None:
            if is_blank(read(k)):
                return None
            return _linked((k, index), prepared(k), own, poses[k] @ correction, settings, how)

        found = list(filter(None, setup.side_by_side(link, others, on_device=True)))
        stage.done += len(found)
        stage.check_cancelled()
        return found

    own = prepared(index)
    links = linked(leading, "quick" if search else "given")
    if search and not links and not _has_matched(measurements, index):
        links, rest = linked(leading, "thorough") + linked(rest, "quick"), []
    if len(links) == LEADING and all(link.quality > MUCH_ALIKE for link in links):  # further ones would add nothing
        rest = [k for k in rest if groups[k] not in groups[leading]]
    correction = np.linalg.solve(poses[links[0].fixed], links[0].matrix) if links else IDENTITY
    if links or not search:
        links += linked(rest, "given", correction)
    return refined_on_tiles(sorted(links, key=lambda link: link.fixed), sources, settings, progress)


def _has_matched(measurements: Measurements, index: int) -> bool:
    """Whether a section shows detail on its present face. If it does on the other too, a quick search finds that."""
    own = (link for link in measurements.links if index in (link.fixed, link.moving))
    return any(link.basis == Basis.DETAIL and not link.manual and link.weight >= FAINT_WEIGHT for link in own)


def settings_after(earlier: Geometry, settings: SectionSettings, series: Series) -> SectionSettings:
    """Check that an earlier fit is of these sections, and take over a reference that the user chose for it."""
    if not isinstance(earlier, Geometry):
        raise PamregError("repairs must be an earlier section fit. Open a saved one with load_fit.")
    earlier.magnification(series.shapes)
    if settings.reference is not None and earlier.measurements.excluded[settings.reference]:
        raise PamregError(f"Section {settings.reference} is excluded by a repair, so it cannot be the reference.")
    return settings.but(reference=earlier.settings.reference) if settings.reference is None else settings


def with_repairs_of(
    earlier: Geometry, measured: Measurements, image_of: Callable[[int], WorkingImage], settings: SectionSettings
) -> Measurements:
    """Carry an earlier fit's exclusions and corrections into new measurements of the same sections.

    A corrected section keeps the links that it had. Those that were matched are matched again, under the new model.
    """
    before = earlier.measurements
    factors = measured.scales * earlier.magnification(measured.shapes) / before.scales
    pieces = measured.pieces | {
        k: before.pieces[k].resized(factors[k]) for k in before.corrected & before.pieces.keys()
    }
    links = [link for link in measured.links if not before.corrected & {link.fixed, link.moving}]
    for old in before.links:
        if before.corrected & {old.fixed, old.moving}:
            link, pair = _converted(old, factors, settings), (old.fixed, old.moving)
            if not link.manual and link.basis == Basis.DETAIL and not measured.blank[list(pair)].any():
                fixed, moving = (mended(image_of(k), pieces.get(k)) for k in pair)
                link = _linked(pair, fixed, moving, link.matrix, settings, "given") or link
            links.append(link)
    firm = [link for link in links if link.is_firm]  # a guess must not pull on a join that the user has made
    links = firm + joining(firm, [link for link in links if not link.is_firm])
    return replace(measured, links=links, pieces=pieces, excluded=before.excluded, corrected=before.corrected)


def _linked(
    pair: tuple[int, int],
    fixed: WorkingImage,
    own: WorkingImage,
    pose: np.ndarray,
    settings: SectionSettings,
    how: How,
) -> Link | None:
    for moving in [own, own.inverted] if has_other_polarity(fixed, own) else [own]:
        if how != "given":
            contest = Search(fixed, moving, settings, bool(is_mirrored(pose)), strict=True)
            contest.consider(Proposal(pose))
            found = contest.run(quick=how == "quick")
        else:
            found = verified(fixed, moving, Proposal(pose))
        if found and (how != "given" or found.evidence >= HINTED):
            return link_from(pair, fixed, moving, found, settings)
    return None


def _converted(link: Link, factors: np.ndarray, settings: SectionSettings) -> Link:
    """Bring a link to other working pixels, which are `factors` times as many, and to the new model."""
    to_fixed, to_moving = resizing(factors[link.fixed]), resizing(factors[link.moving])
    anchors, targets = move(to_moving, link.anchors), move(to_fixed @ link.matrix, link.anchors)
    if (mirrored := bool(is_mirrored(link.matrix))) and settings.model == "translation":
        raise PamregError(f"A repair turned section {link.moving} over, which the translation model cannot do.")
    return replace(
        link,
        matrix=estimate(settings.linear_model, anchors, targets, mirrored=mirrored),
        anchors=anchors,
        scatter=link.scatter * float(factors[link.fixed].mean()),
        matches=link.matches._replace(
            fixed=move(to_fixed, link.matches.fixed), moving=move(to_moving, link.matches.moving)
        ),
        flow=NO_FLOW,
    )
