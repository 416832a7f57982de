"""Line correction beside its peers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from lines import peers as line_peers
from lines.scanners import SCANNERS
from lines.scenes import vessels
from lines.trials import fidelity
from timing import duration, heading, row, timed

import napari_pamreg as pr
from napari_pamreg.core.device import pick_device

VOICE_COIL = SCANNERS["voice-coil"]


def recording(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return uint16 frames of 512 × 512, and their truth. Sixteen different ones repeat."""
    rng = np.random.default_rng(2027)
    truth = np.stack([vessels((512, 512), rng) for _ in range(16)])
    return np.resize(VOICE_COIL.digitise(VOICE_COIL.expose(truth, rng), rng), (count, 512, 512)), truth


def lines(device: str, data: Path | None) -> None:
    """The PSNR is against the scene. The peers move only the backward lines, so they leave it half the lag out."""
    raw, truth = recording(256)
    ways = {
        "paper-size SAS-Net, untrained": line_peers.paper_network(pick_device(device)),
        "one phase-correlation shift": line_peers.phase_correlation,
        "optical flow (DIS)": line_peers.optical_flow,
        "Demons": line_peers.demons,
    }
    counts = dict.fromkeys(ways, 16 if device == "cpu" else len(raw))  # peers take each frame alone
    for method in ("sasnet", "geometry", "move"):
        ways[f"pamreg {method}"] = partial(pr.correct_lines, method=method, device=device)
    ways[name := "pamreg sasnet, 32 frames only"], counts[name] = ways["pamreg sasnet"], 32
    for method in ("sasnet", "move"):
        ways[name := f"LiveLines {method}"], counts[name] = frame_by_frame(method, device), 64
    ways[name := "pamreg sasnet, each frame by itself"], counts[name] = each_alone(device), 16

    heading(f"Lines: {len(raw)} frames of 512 × 512", "method", "a frame", "against the paper-size network", "PSNR")
    paper = 0.0
    for name, correct in ways.items():
        frames = raw[: counts.get(name)]
        correct(raw[:2])
        seconds, result = timed(partial(correct, frames))
        paper = paper or seconds / len(frames)
        psnr = "" if "untrained" in name else f"{fidelity(result[:16], truth, VOICE_COIL)[0]:.1f} dB"
        row(name, duration(seconds / len(frames)), f"{paper * len(frames) / seconds:.1f}×", psnr)


def frame_by_frame(method: str, device: str) -> Callable[[np.ndarray], np.ndarray]:
    live = pr.LiveLines(method=method, device=device)
    return lambda frames: np.stack([live(frame) for frame in frames])


def each_alone(device: str) -> Callable[[np.ndarray], np.ndarray]:
    return lambda frames: np.stack([pr.correct_lines(frame, device=device) for frame in frames])
