"""Training SAS-Net as published: its three losses, its optimiser and its augmentation."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core import metrics
from napari_pamreg.core.lines.network.sasnet import PaperSasNet
from napari_pamreg.core.lines.settings import LineTrainingSettings
from napari_pamreg.core.lines.training.examples import Example

WEIGHTS = {"scene": 1.0, "cycle": 0.5, "align": 2.0}  # Eq. 20
COSINE, SSIM, NCC, GRADIENT = 0.1, 0.5, 0.5, 0.3  # weights of the terms within those, Eqs. 15, 17 and 18
BATCH, EPOCHS = 4, 200
RATE, MOMENTA = 1e-4, (0.5, 0.999)  # Adam's
MOST_TURN, MOST_DIMMING = 10, 0.1  # of the augmentation, in degrees and as a share
CROP = (256, 512)  # lines of each direction, and samples


def losses(network: PaperSasNet, forward: Tensor, backward: Tensor) -> dict[str, Tensor]:
    """Return the three losses of (frame, 1, line, sample) lines."""
    both = torch.cat([forward, backward])
    scenes, codes = network.scene(both), network.code(both)
    scene_forward, scene_backward = scenes.chunk(2)
    restored = network.renderer(scenes, codes)
    crossed = network.renderer(scene_backward, None if codes is None else codes[: len(forward)])  # Eq. 11
    cosine = functional.cosine_similarity(scene_forward.flatten(1), scene_backward.flatten(1)).mean()  # Eq. 16
    centred = [(image - image.mean((2, 3), keepdim=True)).flatten(1) for image in (crossed, forward)]
    ncc = functional.cosine_similarity(centred[0], centred[1]).mean()  # unlike metrics.ncc, finite on a blank frame
    gradients = sum((crossed - forward).diff(dim=axis).abs().mean() for axis in (2, 3))  # Eq. 19
    return {
        "scene": functional.mse_loss(scene_forward, scene_backward) + COSINE * (1 - cosine),  # Eq. 15
        "cycle": 2 * (functional.mse_loss(restored, both) + SSIM * (1 - metrics.ssim(restored, both).mean())),  # Eq. 17
        "align": functional.mse_loss(crossed, forward) + NCC * (1 - ncc) + GRADIENT * gradients,  # Eq. 18
    }


def augmented(pair: Tensor, rng: Generator) -> Tensor:
    """Flip, turn and scale the intensity of (2, line, sample) forward and backward lines.

    Flips are across the lines only. One along them would reverse the lag, which this network must learn by heart.
    """
    angle, aspect = math.radians(rng.uniform(-MOST_TURN, MOST_TURN)), pair.shape[1] / pair.shape[2]
    cos, sin, flip = math.cos(angle), math.sin(angle), rng.choice([-1, 1])
    matrix = pair.new_tensor([[[cos, -sin * aspect, 0], [flip * sin / aspect, flip * cos, 0]]])
    grid = functional.affine_grid(matrix, [1, *pair.shape], align_corners=False)
    gain = rng.uniform(1 - MOST_DIMMING, 1 + MOST_DIMMING)
    return gain * functional.grid_sample(pair[None], grid, align_corners=False)[0]


class PaperCourse:
    """Learns to render the backward lines as their forward neighbours."""

    def __init__(
        self,
        examples: list[Example],
        held_out: list[Example],
        settings: LineTrainingSettings,
        device: torch.device,
    ) -> None:
        self.examples, self.held_out, self.device = examples, held_out, device
        self.weights = {name: weight for name, weight in WEIGHTS.items() if name != settings.ablation}
        self.network = PaperSasNet(settings.width, appearance=settings.ablation != "appearance").to(device)
        self.optimiser = torch.optim.Adam(self.network.parameters(), settings.learning_rate or RATE, MOMENTA)
        self.steps = settings.steps or EPOCHS * -(-len(examples) // BATCH)

    def loss(self, step: int, rng: Generator) -> Tensor:
        pairs = [_pair(self.examples[k]) for k in rng.integers(len(self.examples), size=BATCH)]
        height, width = np.min([CROP, *(pair.shape[1:] for pair in pairs)], 0)
        crops = []
        for pair in pairs:
            top, left = rng.integers([pair.shape[1] - height + 1, pair.shape[2] - width + 1])
            crops.append(augmented(pair[:, top : top + height, left : left + width].to(self.device), rng))
        parts = losses(self.network, *torch.stack(crops).chunk(2, 1))
        return torch.stack([weight * parts[name] for name, weight in self.weights.items()]).sum()

    def score(self, trained: bool) -> dict[str, float]:
        """Return the agreement of held-out backward lines, raw or rendered, with their forward neighbours."""
        scores = []
        for example in self.held_out:
            forward, backward = _pair(example)[:, None, : CROP[0], : 2 * CROP[1]].to(self.device)
            backward = self.network(forward, backward) if trained else backward
            scores.append(torch.cat([score(forward, backward) for score in (metrics.ncc, metrics.ssim, metrics.psnr)]))
        return dict(zip(("NCC", "SSIM", "PSNR"), torch.stack(scores).nanmean(0).tolist(), strict=True))


def _pair(example: Example) -> Tensor:
    return example.read().unflatten(0, (-1, 2)).transpose(0, 1)
