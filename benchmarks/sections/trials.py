"""The accuracy tests. Each yields one error a case.

rTRE is the median distance between landmarks, as a share of the image's diagonal. Where a series has no known truth,
it is aligned twice, with different mishaps, and the error is how far the two runs differ.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from . import mishaps
from .images import Images, Pair
from .moves import Aligner, after, by, disagreement, distance, grid, step_errors, steps

GLASS = 240  # grey level of a bare slide
UPRIGHT = np.cos(np.radians(30))  # the least cosine of the turn between two upright sections
SLIDE = 6144  # pixels along the side of a large slide


def rtre(align: Aligner, pair: Pair, model: str) -> float:
    return distance(align([pair.fixed, pair.moving], model)[1], pair.landmarks, pair.wanted) / pair.diagonal


def stains(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """Neighbours in different stains, affine."""
    return (rtre(align, pair, "affine") for pair in images.stained_pairs())


def elastic(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """The same pairs, elastic."""
    return (rtre(align, pair, "elastic") for pair in images.stained_pairs())


def turned(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """The same pairs at any angle, every second one face down, affine."""
    for pair in images.stained_pairs():
        moving, move = mishaps.scattered(pair.moving, rng, 180, mirror=pair.number % 2 == 1)
        yield rtre(align, pair._replace(moving=moving, landmarks=move(pair.landmarks)), "affine")


def puncta(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """Fluorescent array tomography against its reference alignment, affine."""
    for sections, matrices in images.tomography():
        for found, matrix in zip(align(sections, "affine")[1:], matrices[1:], strict=True):
            yield disagreement(found, by(matrix), grid(sections[0]))


def em(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """Each step of an EM series that is scattered twice, rigid."""
    sections, runs = images.series("em"), []
    points = grid(sections[0])
    for _ in range(2):
        laid, moves = zip(*(mishaps.scattered_and_cropped(section, rng, 15) for section in sections), strict=True)
        runs.append(steps(list(map(after, moves, align(list(laid), "rigid"))), points))
    yield from step_errors(*runs, points)


def damaged(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """Each section of a series, once one is blank, one foreign, one half lost and three turned, rigid."""
    sections = images.series("nissl")
    blank, foreign, halved, *spun = rng.choice(np.arange(3, len(sections) - 3, 4), 6, replace=False)
    spoilt, moves = [section.copy() for section in sections], [by(np.eye(3))] * len(sections)
    spoilt[blank][:] = GLASS
    spoilt[foreign] = np.dstack([images.series("em")[0][:128, :128]] * 3)
    spoilt[halved][:, : sections[halved].shape[1] // 2] = GLASS
    for index in spun:
        spoilt[index], moves[index] = mishaps.scattered(sections[index], rng, 180)
    sound, found = align(sections, "rigid"), align(spoilt, "rigid")
    for index, section in enumerate(sections):
        if index not in (blank, foreign):
            yield disagreement(sound[index], after(moves[index], found[index]), grid(section))


def apart(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """Each step between far-apart sections that are scattered twice, rigid. One that is not upright has failed."""
    sections, runs = images.series("far-apart")[2:], []  # a block's first two hold little tissue
    points = grid(sections[0])
    for _ in range(2):
        laid, moves = zip(*(mishaps.scattered(section, rng, 20) for section in sections), strict=True)
        found = steps(list(map(after, moves, align(list(laid), "rigid"))), points)
        runs.append([step if step is not None and step.diagonal()[:2].min() > UPRIGHT else None for step in found])
    return (100 * error / sections[0].shape[1] for error in step_errors(*runs, points))


def marked(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """Sections on slides, once each slide has its own pen ring or coverslip, rigid."""
    sections, glass = images.series("nissl"), [(48, 48), (48, 48), (0, 0)]
    for first, ring in itertools.product((10, 50), (True, False)):
        slides = [np.pad(mishaps.scattered(each, rng, 20)[0], glass, "edge") for each in sections[first : first + 4]]
        clean = align(slides, "rigid")
        found = align([mishaps.marked(slide, rng, ring) for slide in slides], "rigid")
        for index in range(1, len(slides)):
            on_tissue = (grid(slides[index]) + len(slides[index]) / 2) / 2
            yield disagreement(clean[index], found[index], on_tissue)


def torn(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """The worse piece of a stained section that is torn in two, elastic."""
    for pair in images.stained_pairs(itertools.pairwise):
        moving, move, is_loose = mishaps.torn(pair.moving, rng, gap=0.12, degrees=10)
        found, landmarks = align([pair.fixed, moving], "elastic")[1], move(pair.landmarks)
        pieces = is_loose(pair.landmarks), ~is_loose(pair.landmarks)
        yield max(distance(found, landmarks[piece], pair.wanted[piece]) for piece in pieces) / pair.diagonal


def cracked(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """Each step between the sound sections of an EM series, once three others are torn, rigid."""
    sections = [mishaps.scattered_and_cropped(section, rng, 8)[0] for section in images.series("em")[:20]]
    spoilt, points, cracks, runs = list(sections), grid(sections[0]), (5, 10, 15), []
    for index in cracks:
        spoilt[index] = mishaps.torn(sections[index], rng, gap=0.08, degrees=3)[0]
    for series in (sections, spoilt):
        runs.append(steps([move for index, move in enumerate(align(series, "rigid")) if index not in cracks], points))
    yield from step_errors(*runs, points)


def fine(align: Aligner, images: Images, rng: Generator) -> Iterator[float]:
    """The 90th percentile of the error on a large slide that is imaged again after restaining, elastic."""
    tiles = images.series("em")
    across = range(SLIDE // len(tiles[0]))
    anatomy = cv2.resize(images.anatomy(), (SLIDE, SLIDE), interpolation=cv2.INTER_CUBIC)
    for _ in range(2):
        rows = [[np.rot90(tiles[rng.integers(len(tiles))], rng.integers(4)) for _ in across] for _ in across]
        scene = (np.float32(anatomy) + np.block(rows)) / (2 * 255)
        again, truth = mishaps.restained(scene, rng)
        noisy = (255 * each + 4 * rng.standard_normal(each.shape, np.float32) for each in (scene, again))
        found = align([np.uint8(each.clip(0, 255)) for each in noisy], "elastic")[1]
        points = rng.integers(SLIDE // 10, SLIDE - SLIDE // 10, (2000, 2))
        yield np.percentile(np.linalg.norm(found(points) - truth(points), axis=1), 90) if found else np.inf


class Trial(NamedTuple):
    errors: Callable[[Aligner, Images, Generator], Iterator[float]]
    limit: float  # a case with a larger error has failed
    unit: str


TRIALS = {
    "stains": Trial(stains, 0.02, "rTRE"),
    "elastic": Trial(elastic, 0.02, "rTRE"),
    "turned": Trial(turned, 0.02, "rTRE"),
    "puncta": Trial(puncta, 10, "px"),
    "em": Trial(em, 10, "px"),
    "damaged": Trial(damaged, 2, "px"),
    "apart": Trial(apart, 3, "% of the width"),
    "marked": Trial(marked, 3, "px"),
    "torn": Trial(torn, 0.02, "rTRE"),
    "cracked": Trial(cracked, 10, "px"),
    "fine": Trial(fine, 2, "px"),
}
