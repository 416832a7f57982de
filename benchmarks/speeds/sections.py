"""Section alignment beside its peers."""

import itertools
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from sections import peers as section_peers
from sections.images import Images
from sections.moves import Aligner, Move, by, distance, moves_of, swap_xy
from sections.trials import TRIALS, rtre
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


def stains(device: str, data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        pairs = list(Images(data or Path(scratch), generate=not data).stained_pairs())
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
