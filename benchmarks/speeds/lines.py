"""Line correction beside its peers."""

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
