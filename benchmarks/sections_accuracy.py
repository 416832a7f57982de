"""Print the accuracy table of section alignment: the default, the paper's preset, the ablations and the peers.

    python benchmarks/sections_accuracy.py [--seed N] [--only TEST ...] [METHOD ...]

The tests, their images and the peers are those of ../shared/yardstick/sections.py. A cell holds the median
error, the cases failed out of those tried, and the CPU seconds spent aligning. The peers stackreg and
elastix need pystackreg and itk-elastix.
"""

import argparse
import runpy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import napari_pamreg

YARDSTICK = Path(__file__).resolve().parents[2] / "shared" / "yardstick" / "sections.py"
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "sift-only": {"features": "sift"},
    "resnet-only": {"features": "resnet"},
    "both": {"features": "both"},
    "paper": {"preset": "paper"},
}
PEERS = ("sift", "stackreg", "elastix")
CRASHES = {("elastix", "damaged")}  # on the blank section, taking the process with it

Aligner = Callable[[list[np.ndarray], str], list[Any]]


def variant(options: dict[str, Any]) -> Aligner:
    def align(images: list[np.ndarray], model: str) -> list[Any]:
        chosen = {} if "preset" in options else {"model": model}  # the paper always fits a homography
        fit = napari_pamreg.fit_sections(images, reference=0, **chosen, **options)
        return [None if k in fit.failed else lambda yx, k=k: fit.map_points(k, yx) for k in range(len(fit))]

    return align


def cell(align: Aligner, test: Callable[..., list[float]], limit: float, data: Path, seed: int) -> str:
    seconds = 0.0

    def timed(images: list[np.ndarray], model: str) -> list[Any]:
        nonlocal seconds
        start = time.process_time()
        moves = align(images, model)
        seconds += time.process_time() - start
        return moves

    errors = np.array(test(timed, data, np.random.default_rng(seed)))
    median = "not placed" if np.isinf(np.median(errors)) else f"{np.median(errors):.3g}"
    return f"{median} ({(errors > limit).sum()}/{len(errors)}), {seconds:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    if not YARDSTICK.is_file():
        parser.error(f"{YARDSTICK} is missing")
    yardstick = runpy.run_path(str(YARDSTICK))
    tests, data = yardstick["TESTS"], yardstick["DATA"]
    methods = {name: variant(options) for name, options in VARIANTS.items()}
    methods |= {name: yardstick["METHODS"][name] for name in PEERS}
    parser.add_argument("methods", nargs="*", default=list(methods), help=", ".join(methods))
    parser.add_argument("--only", nargs="+", choices=tests, default=list(tests))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.methods) - set(methods):
        parser.error(f"no such method: {', '.join(unknown)}")

    print("| method |", " | ".join(arguments.only), "|")
    print("| --- " * (len(arguments.only) + 1) + "|")
    for name in arguments.methods:
        methods[name](yardstick["series"](data, "nissl")[:2], "rigid")  # imports and weights load untimed
        cells = (
            "crashes" if (name, test) in CRASHES else cell(methods[name], *tests[test], data, arguments.seed)
            for test in arguments.only
        )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
