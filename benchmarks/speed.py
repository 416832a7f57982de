"""Time the product beside its peers, from a host array to a host array, with the accuracy of each.

    pip install -e ".[bench]"
    python benchmarks/speed.py [PART ...] [--device cuda] [--no-bfloat16] [--data FOLDER]

The images are generated. With --data, the stained pairs are real ones, as for sections_accuracy.py.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from lines import peers as line_peers
from lines.scanners import SCANNERS
from lines.scenes import vessels
from lines.trials import fidelity
from sections import peers as section_peers
from sections.images import Images
from sections.moves import Aligner, Move, by, distance, moves_of, swap_xy
from sections.trials import TRIALS, rtre
from timing import duration, heading, row, timed

import napari_pamreg as pr
from napari_pamreg.core.device import fast_dtype, pick_device

VOICE_COIL = SCANNERS["voice-coil"]


def recording(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return uint16 frames of 512 × 512, and their truth. Sixteen different ones repeat."""
    rng = np.random.default_rng(2027)
    truth = np.stack([vessels((512, 512), rng) for _ in range(16)])
    return np.resize(VOICE_COIL.digitise(VOICE_COIL.expose(truth, rng), rng), (count, 512, 512)), truth


def lines(device: str) -> None:
    """The PSNR is against the scene. The peers move only the backward lines, so they leave it half the lag out."""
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
        psnr = "" if "untrained" in name else f"{fidelity(result[:16], truth, VOICE_COIL)[0]:.1f} dB"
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


def series(device: str) -> None:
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="lines, stains, series or command-line; by default all")
    parser.add_argument("--data", type=Path, help="a folder of real images")
    parser.add_argument("--device", default=pick_device().type)
    parser.add_argument("--no-bfloat16", action="store_true", help="Run as on a CPU that lacks it.")
    arguments = parser.parse_args()
    parts: dict[str, Callable[[str], None]] = {
        "lines": lines,
        "stains": partial(stains, data=arguments.data),
        "series": series,
        "command-line": command_line,
    }
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    if arguments.no_bfloat16:
        torch.cpu.get_capabilities = dict
    processor = pick_device(arguments.device)
    name = torch.cuda.get_device_name(processor) if processor.type == "cuda" else arguments.device
    print(f"{name}, {os.cpu_count()} cores, networks in {fast_dtype(processor)}, torch {torch.__version__}")
    for part in arguments.parts or parts:
        parts[part](arguments.device)
