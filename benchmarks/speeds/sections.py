"""Section alignment beside its peers."""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from sections import peers as section_peers
from sections.images import Images
from sections.moves import Aligner, Move, by, distance, grid, moves_of, steps, swap_xy
from sections.trials import TRIALS, UPRIGHT, rtre
from timing import duration, heading, row, timed

import napari_pamreg as pr


def aligners(device: str) -> dict[str, Aligner]:
    """Each also resamples the sections onto the first one."""

    def ours(images: list[np.ndarray], model: str) -> list[Move | None]:
        fit = pr.fit_sections(images, model=model, reference=0, device=device)
        fit.apply(images, canvas="reference")
        return moves_of(fit)

    def theirs(pair: section_peers.Pair, images: list[np.ndarray], model: str) -> list[Move | None]:
        matrices, size = section_peers.matrices(pair, images, model), images[0].shape[1::-1]
        pairs = zip(images, map(swap_xy, matrices), strict=True)
        np.stack([cv2.warpAffine(image, matrix[:2], size, flags=cv2.INTER_CUBIC) for image, matrix in pairs])
        return [by(matrix) for matrix in matrices]

    return {"pamreg": ours} | {name: partial(theirs, pair) for name, pair in section_peers.PAIRS.items()}


@contextmanager
def images_in(data: Path | None) -> Iterator[Images]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Images(data or Path(scratch), generate=not data)


def stains(device: str, data: Path | None) -> None:
    with images_in(data) as images:
        pairs = list(images.stained_pairs())
    title = f"Sections: {len(pairs)} stained pairs, affine"
    heading(title, "method", "a pair", "against pamreg", "median rTRE", "failed")
    ours = 0.0
    for name, align in aligners(device).items():
        rtre(align, pairs[0], "affine")
        times, errors = np.transpose([timed(partial(rtre, align, pair, "affine"), 1) for pair in pairs])
        ours = ours or times.mean()
        failed = (errors > TRIALS["stains"].limit).sum()
        row(name, duration(times.mean()), f"{times.mean() / ours:.2f}×", f"{np.median(errors):.4f}", failed)


def series(device: str, data: Path | None) -> None:
    sample = pr.sample_sections(100, 1024, seed=2027, degrees=10, thickness=0.5)
    images = [cv2.cvtColor(section, cv2.COLOR_RGB2GRAY) for section in sample.sections]
    points = np.array(list(itertools.product(range(312, 713, 100), repeat=2)), float)
    heading("Sections: 100 of 1024 × 1024, rigid", "method", "time", "against pamreg", "median error", "largest error")
    ours = 0.0
    for name, align in aligners(device).items():
        align(images[:2], "rigid")
        seconds, moves = timed(partial(align, images, "rigid"), 1)
        errors = [distance(move, points, sample.map_points(k, points, 0)) for k, move in enumerate(moves)]
        ours = ours or seconds
        row(name, duration(seconds), f"{seconds / ours:.2f}×", f"{np.median(errors):.1f} px", f"{max(errors):.1f} px")


def far_apart(device: str, data: Path | None) -> None:
    """They all lie roughly upright, so a step that does not is wrong."""
    with images_in(data) as images:
        sections = images.series("far-apart")
    heading(f"Sections: {len(sections)} that are far apart, rigid", "method", "time", "against pamreg", "wrong steps")
    ours = 0.0
    for name, align in aligners(device).items():
        align(sections[:2], "rigid")
        seconds, moves = timed(partial(align, sections, "rigid"))
        wrong = sum(step is None or step.diagonal()[:2].min() < UPRIGHT for step in steps(moves, grid(sections[0])))
        ours = ours or seconds
        row(name, duration(seconds), f"{seconds / ours:.2f}×", wrong)


def foreign(device: str, data: Path | None) -> None:
    with images_in(data) as images:
        sections, stained = images.series("em"), images.anatomy()
    sound, align = sections[:8], aligners(device)["pamreg"]
    strangers = {
        "another tissue": cv2.resize(stained, sound[0].shape[::-1], interpolation=cv2.INTER_AREA),
        "a far section of the same block, turned": np.rot90(sections[-1]),
    }
    heading("Sections: 8 of electron microscopy, rigid", "foreign section", "time", "against none", "failed")
    align(sound[:2], "rigid")
    usual, _ = timed(partial(align, sound, "rigid"))
    row("none", duration(usual), "1.00×", "")
    for (name, stranger), place in itertools.product(strangers.items(), (4, 7)):
        seconds, moves = timed(partial(align, [*sound[:place], stranger, *sound[place + 1 :]], "rigid"))
        failed = ", ".join(str(index) for index, move in enumerate(moves) if move is None)
        row(f"{place}: {name}", duration(seconds), f"{seconds / usual:.2f}×", failed)
