"""Time the product beside its peers, from a host array to a host array, with the accuracy of each.

    pip install -e ".[bench]"
    python benchmarks/speed.py [PART ...] [--device cuda] [--no-bfloat16]

The `stains` part needs the histology images in ../shared/data, and is skipped without them.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import line_peers
import numpy as np
import section_peers
import torch
from timing import duration, heading, row, timed

import napari_pamreg as pr
from napari_pamreg.core.device import fast_dtype, pick_device
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.scanner import Scanner
from napari_pamreg.core.sections.phantoms import sample_sections

HISTOLOGY = Path(__file__).resolve().parents[2] / "shared" / "data" / "histology"
VOICE_COIL = Scanner(9, 5, jitter=0.3, gain=0.75, tilt=0.2, gamma=1.15, blur=0.7)
Move = Callable[[np.ndarray], np.ndarray]


def recording(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return uint16 frames of 512 × 512, and their truth. Sixteen different ones repeat."""
    rng = np.random.default_rng(2027)
    truth = np.stack([vessels((512, 512), rng) for _ in range(16)])
    raw = (200 + 3500 * np.stack([VOICE_COIL.scan(scene, rng) for scene in truth])).clip(0).astype(np.uint16)
    return np.resize(raw, (count, 512, 512)), 200 + 3500 * truth


def lines(device: str) -> None:
    raw, truth = recording(64 if device == "cpu" else 256)
    ours = {f"pamreg {m}": partial(pr.correct_lines, method=m, device=device) for m in ("sasnet", "geometry")}
    peers = {
        "paper-size SAS-Net, untrained": line_peers.paper_network(pick_device(device)),
        "one phase-correlation shift": line_peers.phase_correlation,
        "optical flow (DIS)": line_peers.optical_flow,
        "Demons": line_peers.demons,
    }
    heading(f"Lines: {len(raw)} frames of 512 × 512", "method", "a frame", "against the paper-size network", "PSNR")
    paper = 0.0
    for name, correct in (peers | ours).items():
        frames = raw[:16] if name in peers and device == "cpu" else raw  # peers take each frame alone
        correct(raw[:2])
        seconds, result = timed(partial(correct, frames))
        paper = paper or seconds / len(frames)
        error = ((result[:16] - truth) / 3500)[:, 24:-24, 1::2]
        psnr = "" if "untrained" in name else f"{-10 * np.log10(np.square(error).mean((1, 2))).mean():.1f} dB"
        row(name, duration(seconds / len(frames)), f"{paper * len(frames) / seconds:.1f}×", psnr)
    fit = pr.fit_lines(raw[0], device=device)
    for name, work in [
        (
            "pamreg sasnet, one frame alone",
            partial(pr.correct_lines, raw[1], lines="columns", mirrored="no", device=device),
        ),
        ("pamreg sasnet, one frame with a stored fit", partial(fit.apply, raw[1], same_scan=False, device=device)),
    ]:
        seconds, _ = timed(work, 10)
        row(name, duration(seconds), f"{paper / seconds:.1f}×", "")


def aligners(model: str, device: str) -> dict[str, Callable[[Sequence[np.ndarray]], list[Move | None]]]:
    """Each resamples the sections, and returns their moves onto the first one, or None where it gave up."""

    def ours(images: Sequence[np.ndarray]) -> list[Move | None]:
        fit = pr.fit_sections(images, model=model, reference=0, device=device)
        fit.apply(images, canvas="reference")
        return [None if k in fit.failed else partial(fit.map_points, k) for k in range(len(images))]

    def theirs(pair: section_peers.Pair, images: Sequence[np.ndarray]) -> list[Move | None]:
        return [lambda yx, m=m: yx @ m[:2, :2].T + m[:2, 2] for m in section_peers.align(pair, images, model)[1]]

    return {"pamreg": ours} | {name: partial(theirs, pair) for name, pair in section_peers.PAIRS.items()}


def distance(move: Move | None, points: np.ndarray, wanted: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(move(points) - wanted, axis=1))) if move else np.inf


def stains(device: str) -> None:
    pairs = [
        two for folder in sorted(HISTOLOGY.glob("*")) for two in itertools.combinations(sorted(folder.glob("*.jpg")), 2)
    ]
    if not pairs:
        return
    images = {path: cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for two in pairs for path in two}
    marks = {path: np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1) for path in images}
    heading(
        f"Sections: {len(pairs)} stained pairs, affine", "method", "a pair", "against pamreg", "median rTRE", "failed"
    )
    ours = 0.0
    for name, align in aligners("affine", device).items():
        align([images[path] for path in pairs[0]])
        seconds, errors = 0.0, []
        for fixed, moving in pairs:
            spent, moves = timed(partial(align, [images[fixed], images[moving]]), 1)
            count, seconds = min(len(marks[fixed]), len(marks[moving])), seconds + spent
            errors.append(
                distance(moves[1], marks[moving][:count], marks[fixed][:count]) / np.hypot(*images[fixed].shape[:2])
            )
        ours = ours or seconds
        row(
            name,
            duration(seconds / len(pairs)),
            f"{seconds / ours:.2f}×",
            f"{np.median(errors):.4f}",
            sum(e > 0.02 for e in errors),
        )


def series(device: str) -> None:
    sample = sample_sections(100, 1024, seed=2027, degrees=10, thickness=0.5)
    images = [cv2.cvtColor(section, cv2.COLOR_RGB2GRAY) for section in sample.sections]
    points = np.array(list(itertools.product(range(312, 713, 100), repeat=2)), float)
    heading("Sections: 100 of 1024 × 1024, rigid", "method", "time", "against pamreg", "median error", "largest error")
    ours = 0.0
    for name, align in aligners("rigid", device).items():
        align(images[:2])
        seconds, moves = timed(partial(align, images), 1)
        errors = [distance(move, points, sample.map_points(k, points, 0)) for k, move in enumerate(moves)]
        ours = ours or seconds
        row(name, duration(seconds), f"{seconds / ours:.2f}×", f"{np.median(errors):.1f} px", f"{max(errors):.1f} px")


def command_line(device: str) -> None:
    def run(*arguments: object) -> None:
        subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)

    heading("Start-up, and a long file", "work", "time")
    row("`python -c pass`", duration(timed(partial(run, "-c", "pass"), 5)[0]))
    row("the same with `import napari_pamreg`", duration(timed(partial(run, "-c", "import napari_pamreg"), 5)[0]))
    row("`pamreg --help`", duration(timed(partial(run, "-m", "napari_pamreg", "--help"), 5)[0]))
    raw, _ = recording(1000)
    with tempfile.TemporaryDirectory() as folder:
        pr.write(source := Path(folder, "raw.tif"), raw, axes="TYX")
        call, _ = timed(partial(pr.correct_lines, raw, device=device), 1)
        command, _ = timed(
            partial(run, "-m", "napari_pamreg", "lines", source, "-o", Path(folder, "out.tif"), "--device", device), 1
        )
    row("`correct_lines`, 1,000 frames of 512 × 512", duration(call))
    row("`pamreg lines`, the same from file to file", f"{duration(command)} ({command / call:.2f}×)")


PARTS = {"lines": lines, "stains": stains, "series": series, "command-line": command_line}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=" ".join(PARTS))
    parser.add_argument("--device", default=pick_device().type)
    parser.add_argument("--no-bfloat16", action="store_true", help="Run as on a CPU that lacks it.")
    arguments = parser.parse_args()
    if arguments.no_bfloat16:
        torch.cpu.get_capabilities = dict
    processor = pick_device(arguments.device)
    name = torch.cuda.get_device_name(processor) if processor.type == "cuda" else arguments.device
    print(f"{name}, {os.cpu_count()} cores, networks in {fast_dtype(processor)}, torch {torch.__version__}")
    for part in arguments.parts:
        PARTS[part](arguments.device)
