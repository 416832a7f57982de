"""Each section's status, and the reason for it in words."""

import itertools
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import shortest_path

from napari_pamreg.core.sections.links import Basis, Link, graph_of, groups_of
from napari_pamreg.core.sections.pieces import Pieces
from napari_pamreg.core.sections.settings import Model
from napari_pamreg.core.sections.transforms import degrees_turned, is_mirrored

STATUSES = ("reference", "placed", "doubtful", "manual", "excluded", "failed")
OVERRULED = 0.5  # the mean consistency of a section's links with the solution, below which they disagree
FAINT_WEIGHT = 0.08  # that of a link whose evidence would not have been accepted by itself
LOOSE = 0.03  # the scatter, as a share of the section's side, beyond which the model does not fit
TURNED = 30  # degrees worth reporting
GUESSES = {
    Basis.DETAIL: "it matches only faintly",
    Basis.OUTLINE: "only its outline matches that of section {other}, so its angle and face are a guess",
    Basis.POSITION: "only its round outline matches that of section {other}, which says nothing of angle or face",
    Basis.NOTHING: "the series breaks between sections {first} and {last}. Each part is aligned within itself, but "
    "their join is a guess: check the order, or repair this section with landmarks and its part will follow",
}


class Verdict(NamedTuple):
    status: str
    reason: str = ""


def verdicts_on(
    links: list[Link],
    consistency: np.ndarray,
    matrices: np.ndarray,
    sizes: np.ndarray,
    excluded: np.ndarray,
    reference: int,
    model: Model,
) -> dict[int, Verdict]:
    """Judge the sections that the links join to the reference. `consistency` is each link's, with the solution."""
    touching = defaultdict(list)
    for link, share in zip(links, consistency.tolist(), strict=True):
        for index in (link.fixed, link.moving):
            touching[index].append((link, share))
    steps = shortest_path(graph_of(links, len(sizes)), directed=False, indices=reference)
    guessed, either_face = _guessed(links, excluded, steps), _either_face(links, steps)

    verdicts = {}
    for index, own in touching.items():
        doubts = _doubts_of_fit(own, sizes[index], model)
        doubts += ["it may lie face down"] if index in either_face and index not in guessed else []
        doubts += [guessed[index]] if index in guessed else []
        if not doubts and all(link.manual for link, _ in own):
            verdicts[index] = Verdict("manual", ", ".join(["placed on request", *_how_it_lay(matrices[index])]))
        else:
            verdicts[index] = Verdict(
                "doubtful" if doubts else "placed", ", ".join(_how_it_lay(matrices[index]) + doubts)
            )
    is_matched = len(sizes) == 1 or any(link.basis != Basis.NOTHING for link, _ in touching[reference])
    verdicts[reference] = Verdict("reference", "" if is_matched else "no other section matches it")
    return verdicts


def with_pieces(verdict: Verdict, pieces: Pieces, moved: bool) -> Verdict:
    """Add what there is to say of a section that is not whole."""
    doubt, note = pieces.doubt(moved), f"put together from {len(pieces)} pieces" if moved and len(pieces) > 1 else ""
    status = "doubtful" if doubt and verdict.status == "placed" else verdict.status
    return Verdict(status, ", ".join(filter(None, [verdict.reason, note, doubt])))


def on_a_slide(verdict: Verdict | None) -> Verdict:
    """However well one slide fits another, its sections do not lie on each other."""
    status = "failed" if verdict is None else "doubtful" if verdict.status == "placed" else verdict.status
    return Verdict(status, "it seems to be a slide with several sections on it, so split the slides first")


def _how_it_lay(matrix: np.ndarray) -> list[str]:
    notes, angle = ["face down"] if is_mirrored(matrix) else [], degrees_turned(matrix)
    return [*notes, f"turned by {angle:.0f}°"] if abs(angle) > TURNED else notes


def _doubts_of_fit(own: list[tuple[Link, float]], size: np.ndarray, model: Model) -> list[str]:
    if not (measured := [(link, share) for link, share in own if link.is_firm and not link.manual]):
        return []
    links, doubts = [link for link, _ in measured], []
    if sum(link.weight * share for link, share in measured) < OVERRULED * sum(link.weight for link in links):
        doubts.append("its neighbours disagree on where it lies")
    scatters = [link.scatter if link.basis == Basis.DETAIL else 0 for link in links]
    if model != "elastic" and min(scatters) > LOOSE * sum(size.tolist()) / 2:
        doubts.append(f"the {model} model fits it loosely")
    return doubts


def _guessed(links: list[Link], excluded: np.ndarray, steps: np.ndarray) -> dict[int, str]:
    """Name each place where two sound parts meet, once: at the section in the part further from the reference.

    `steps` counts the links between each section and the reference.
    """

    def is_sound(link: Link) -> bool:  # an excluded section's links are faint on request
        return link.is_firm and (link.weight >= FAINT_WEIGHT or any(excluded[[link.fixed, link.moving]]))

    parts = groups_of(list(filter(is_sound, links)), len(steps))
    sizes, distances = np.bincount(parts), np.asarray(ndimage.minimum(steps, parts, range(parts.max() + 1)))
    bases = np.full(len(sizes), Basis.NOTHING)  # of the best link that leads from each part towards the reference
    for link in links:
        if parts[link.fixed] != parts[link.moving]:
            _, further = sorted(parts[[link.fixed, link.moving]], key=distances.__getitem__)
            bases[further] = min(bases[further], link.basis)
    reasons = {}
    for pair in itertools.pairwise(np.flatnonzero(np.isfinite(steps)).tolist()):
        other, index = sorted(pair, key=lambda k: distances[parts[k]])
        if parts[other] != parts[index]:
            basis = Basis(bases[parts[index]])
            is_break = basis != Basis.DETAIL and sizes[parts[list(pair)]].min() > 1
            reasons[index] = GUESSES[Basis.NOTHING if is_break else basis].format(
                other=other, first=pair[0], last=pair[1]
            )
    return reasons


def _either_face(links: list[Link], steps: np.ndarray) -> set[int]:
    """Blame each link that doubts the face on the section that others doubt too, or else on the further one."""
    pairs = [(link.fixed, link.moving) for link in links if link.face_in_doubt]
    counts = Counter(itertools.chain(*pairs))
    return {max(pair, key=lambda k: (steps[k] > 0, counts[k], steps[k])) for pair in pairs}
