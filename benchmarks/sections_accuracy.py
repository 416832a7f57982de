"""Score section alignment against landmarks, reference alignments, and itself after known mishaps.

    python benchmarks/sections_accuracy.py [METHOD ...] [--only TEST ...] [--data FOLDER]

The sections are generated, unless --data names a folder of real ones, laid out as sections/images.py says.
sections/trials.py describes the tests. The peers stackreg and elastix need pip install -e ".[bench]".
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sections import peers
from sections.images import Images
from sections.moves import Aligner, Move, by, moves_of
from sections.trials import TRIALS, Trial
from timing import heading, row

import napari_pamreg as pr

CRASHES = {("elastix", "damaged")}  # on the blank section, taking the process with it


def ours(images: list[np.ndarray], model: str, **options: Any) -> list[Move | None]:
    return moves_of(pr.fit_sections(images, model=model, reference=0, **options))


def theirs(pair: peers.Pair, images: list[np.ndarray], model: str) -> list[Move | None]:
    return [by(matrix) for matrix in peers.matrices(pair, images, model)]


METHODS: dict[str, Aligner] = {
    "default": ours,
    "sift-only": partial(ours, features="sift"),
    "resnet-only": partial(ours, features="resnet"),
    "both": partial(ours, features="both"),
    "paper": lambda images, model: ours(images, "homography", preset="paper"),
    **{name: partial(theirs, pair) for name, pair in peers.PAIRS.items()},
}


def measure(align: Aligner, trial: Trial, images: Images, seed: int) -> list[str]:
    """Return the median error, the cases failed, and the seconds spent aligning."""
    seconds = 0.0

    def timed(sections: list[np.ndarray], model: str) -> list[Move | None]:
        nonlocal seconds
        start = time.perf_counter()
        moves = align(sections, model)
        seconds += time.perf_counter() - start
        return moves

    errors = np.array(list(trial.errors(timed, images, np.random.default_rng(seed))))
    median = "not placed" if np.isinf(np.median(errors)) else f"{np.median(errors):.3g} {trial.unit}"
    return [median, f"{(errors > trial.limit).sum()} of {len(errors)}", f"{seconds:.1f} s"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="*", default=["default"], help=", ".join(METHODS))
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=TRIALS)
    parser.add_argument("--data", type=Path, help="a folder of real images")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.methods) - set(METHODS):
        parser.error(f"no such method: {', '.join(unknown)}")
    heading("Sections", "method", "test", "median error", "failed", "time")
    with tempfile.TemporaryDirectory() as scratch:
        images = Images(arguments.data or Path(scratch), generate=not arguments.data)
        for method in arguments.methods:
            METHODS[method](list(pr.sample_sections(2, 256).sections), "rigid")  # imports and weights load untimed
            for test in arguments.only:
                if (method, test) in CRASHES:
                    row(method, test, "crashes", "", "")
                else:
                    row(method, test, *measure(METHODS[method], TRIALS[test], images, arguments.seed))
