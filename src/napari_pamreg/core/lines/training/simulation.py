"""Training examples for the default network: known scenes through a scanner, then geometry and response."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from napari_pamreg.core.lines.phantoms import cells, patches, vessels
from napari_pamreg.core.lines.resample import along, seen_at
from napari_pamreg.core.lines.scanlines import between, levels
from napari_pamreg.core.lines.scanner import Scanner
from napari_pamreg.core.lines.values.brightness import fit_response, respond
from napari_pamreg.core.lines.values.groups import Groups

SIDE = 256  # pixels of a generated scene, each way
BATCH, CROP = 8, (64, 128)  # crops in a training step, and their backward lines and samples
LAG_ERROR = 0.07  # px: the most that a fitted lag is off from line to line, as a standard deviation


def random_scene(rng: Generator) -> np.ndarray:
    scene = (vessels if rng.random() < 0.88 else cells)((SIDE, SIDE), rng)
    return scene * patches(scene.shape, rng.uniform(0.08, 0.4), rng) if rng.random() < 0.2 else scene


def random_scanner(rng: Generator) -> Scanner:
    """Draw a scanner from the range that the shipped weights cover. In about a third, both directions look alike."""
    noise = float(np.exp(rng.uniform(np.log(0.004), np.log(0.06))))
    shot = rng.uniform(0, 3 * noise) if rng.random() < 0.2 else 0
    jitter = rng.choice([0.3, 2])
    if rng.random() < 0.35:
        return Scanner(rng.random(), jitter=jitter, noise=noise, shot=shot, anchor="forward")
    gain, tilt, gamma = (
        np.exp(rng.uniform(-0.35, 0.25)),
        rng.uniform(-0.2, 0.2),
        np.exp(rng.uniform(-0.22, 0.22)),
    )
    blur = rng.uniform(0.3, 1.3) if rng.random() < 0.7 else 0
    return Scanner(rng.random(), 0, jitter, gain, tilt, gamma, rng.uniform(-0.02, 0.02), blur, noise, shot, "forward")


def example(scene: np.ndarray, scanner: Scanner, rng: Generator) -> Tensor:
    """Return the forward lines, the backward lines as the network gets them, and the truth of each, stacked."""
    shifts = scanner.draw_shifts(scene.shape, rng)
    raw, lag = torch.from_numpy(scanner.scan(scene, rng, shifts).T.copy()), shifts[:, 1::2]
    black, span = levels(raw)
    raw, truth = ((frame - black) / span for frame in (raw, torch.from_numpy(scene.T.copy())))
    found = lag + rng.normal(0, rng.uniform(0, LAG_ERROR), lag.shape[1])
    sources = torch.arange(len(scene)).float().repeat(len(raw), 1)
    sources[1::2] -= torch.from_numpy(found.T)
    response = fit_response(Groups.of(raw, sources))
    forward, backward = raw[0::2], respond(along(raw, sources), response)[1::2]
    backward = backward.where(seen_at(sources[1::2]), between(forward, len(backward)))
    return torch.stack([forward, backward, truth[0::2], truth[1::2]])


def crops(examples: Tensor, rng: Generator) -> Tensor:
    """Draw a batch of crops, half of them end to start."""
    picked, shape = [], np.minimum(CROP, examples.shape[-2:]).tolist()
    for index in rng.integers(len(examples), size=BATCH):
        top, left = (rng.integers(room - size + 1) for room, size in zip(examples.shape[-2:], shape, strict=True))
        crop = examples[index, :, top : top + shape[0], left : left + shape[1]]
        picked.append(crop.flip(-1) if rng.random() < 0.5 else crop)
    return torch.stack(picked).float()


def errors(rendered: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
    """Return each crop's log squared error, and the share that it lost of the detail only backward lines saw.

    The error alone is least when noisy lines are replaced by their neighbours' mean, which halves the resolution.
    """
    inner = np.s_[:, :-1, 2:-2]
    truth = batch[:, 3]
    error, detail = (rendered - truth)[inner], (truth - between(batch[:, 2], truth.shape[-2]))[inner]
    lost = -(error * detail).mean((1, 2)) / (detail.square().mean((1, 2)) + 1e-5)
    return (error.square().mean((1, 2)) + 1e-5).log(), lost
