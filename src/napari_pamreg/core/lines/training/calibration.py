"""Calibrating the default network to one scanner and its kind of scene, with no ground truth.

The user's frames, corrected and cleaned, stand in for the truth. They are scanned again by a simulation of the
user's scanner, and the network learns to undo that.
"""

from copy import deepcopy

import numpy as np
import torch
from numpy.random import Generator
from scipy import optimize
from torch import Tensor

from napari_pamreg.core import metrics
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.api import fit_lines
from napari_pamreg.core.lines.apply.render import Renderer
from napari_pamreg.core.lines.network.weights import SHIPPED, for_inference, load_network
from napari_pamreg.core.lines.scanlines import interleave
from napari_pamreg.core.lines.scanner import Scanner
from napari_pamreg.core.lines.settings import LineTrainingSettings
from napari_pamreg.core.lines.training.examples import Example
from napari_pamreg.core.lines.training.simulation import crops, errors, example
from napari_pamreg.core.lines.values.brightness import fit_response
from napari_pamreg.core.lines.values.groups import Groups
from napari_pamreg.core.progress import Progress, tracked

MOST_FRAMES = 24
SIDE = 512  # most pixels of a frame that are used, each way
RESCANS, HELD_OUT = 96, 4  # frames that are simulated to learn from, and to be judged on
STEPS, WARM_UP, RATE = 600, 20, 5e-4
MARGIN = 0.01  # of the detail, to be kept beyond what the shipped weights keep, since real scenes hold finer detail
DETAIL_WEIGHT = 200  # of the charge for keeping less, against the log of the squared error
NOISE_ABOVE = 2.8  # radians a sample, beyond which a line's spectrum is noise alone
BLUR_BAND, FEWEST_FREQUENCIES = (0.1, 1.3), 5  # radians a sample at which the blur is measured
TONE_BLUR, TONE_STEP = 3, 16  # samples by which lines are smoothed and thinned before their tones are compared
TONE_BOUNDS = (0.1, 0.3, -1), (10, 3, 1)  # of the gain, the gamma and the offset
JITTER = 0.3  # px, so that rescanned lines fall anywhere between samples


class CalibrationCourse:
    def __init__(
        self,
        examples: list[Example],
        held_out: list[Example],
        settings: LineTrainingSettings,
        device: torch.device,
        progress: Progress | None,
    ) -> None:
        self.device, rng = device, np.random.default_rng(settings.seed)
        chosen = [examples[k] for k in rng.permutation(len(examples))[:MOST_FRAMES]]
        self.examples = _rescanned(chosen, RESCANS, rng, progress)
        self.held_out = _rescanned(held_out[:HELD_OUT], HELD_OUT, rng, progress).to(device)
        self.network = deepcopy(load_network("sasnet", SHIPPED))
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimiser, self.rate = torch.optim.Adam(self.network.parameters()), settings.learning_rate or RATE
        self.shipped = for_inference(None, device)
        self.steps = settings.steps or STEPS

    def loss(self, step: int, rng: Generator) -> Tensor:
        batch = crops(self.examples, rng).to(self.device)
        for group in self.optimiser.param_groups:
            group["lr"] = self.rate * min((step + 1) / WARM_UP, 1 - step / self.steps)
        (error, lost), (_, allowed) = (
            errors(net(batch[:, 0], batch[:, 1]), batch) for net in (self.network, self.shipped)
        )
        return (error + DETAIL_WEIGHT * (lost - allowed + MARGIN).relu().square()).mean()

    def score(self, trained: bool) -> dict[str, float]:
        """Return how well the network, as it stands, restores held-out frames that were scanned again."""
        forward, backward, _, truth = self.held_out.unbind(1)
        return {"PSNR when rescanned": float(metrics.psnr(self.network(forward, backward), truth).mean())}


def _rescanned(examples: list[Example], count: int, rng: Generator, progress: Progress | None) -> Tensor:
    studied = [found for each in tracked(examples, progress, "Studying the scanner") if (found := _study(each.read()))]
    if not studied:
        raise PamregError("No lag was found in the frames to learn from, or in the last ones, which are held out.")
    side = min(SIDE, *(min(scene.shape) for scene, _ in studied)) // 2 * 2
    rescans = []
    for k in tracked(range(count), progress, "Simulating the scanner"):
        scene, scanner = studied[k % len(studied)]
        top, left = rng.integers(np.array(scene.shape) - side + 1)
        rescans.append(
            example(np.rot90(scene[top : top + side, left : left + side], int(rng.integers(4))), scanner, rng)
        )
    return torch.stack(rescans)


@torch.no_grad()
def _study(frame: Tensor) -> tuple[np.ndarray, Scanner] | None:
    """Return the best estimate of a frame's scene, and of the scanner that recorded it."""
    fit = fit_lines(frame.numpy(), lines="rows", mirrored="no", anchor="forward", method="move", device="cpu")
    places = fit.frames.places(fit.raster)
    if not (fit.frames.trusted.all() and places.regular):
        return None
    frames, renderer = frame[None, None], Renderer(places.sources, places.backward[0])
    network = for_inference(None, frame.device)
    backward = renderer.repainted(frames, fit_response(Groups.of(frames, places.sources)), network)[0, :, 1::2]
    forward = frame[None, 0::2]
    cleaned = torch.cat([forward[:, :1], network(backward, forward[:, 1:])], 1)  # the directions swap roles
    scene = interleave(cleaned, backward)[0]
    return scene.T.numpy(), _scanner(forward[0], renderer.nearest(frames)[0, 0, 1::2], backward[0])


def _scanner(forward: Tensor, raw: Tensor, corrected: Tensor) -> Scanner:
    """Fit the noise, blur and tone that tell raw backward lines from forward ones."""
    window = torch.hann_window(forward.shape[1])
    spectra = [
        torch.fft.rfft(lines * window).abs().square().mean(0) / window.square().sum() for lines in (forward, raw)
    ]
    ours, theirs = (spectrum.numpy() for spectrum in spectra)
    frequency = np.linspace(0, np.pi, len(ours))
    noise = min(spectrum[frequency > NOISE_ABOVE].mean() for spectrum in (ours, theirs))
    band = (frequency > BLUR_BAND[0]) & (frequency < BLUR_BAND[1]) & (np.minimum(ours, theirs) > 2 * noise)
    slope = (
        np.polyfit(frequency[band] ** 2, np.log((theirs - noise)[band] / (ours - noise)[band]), 1)[0]
        if band.sum() >= FEWEST_FREQUENCIES
        else 0
    )

    wanted, found = (metrics.blur(lines, (0, TONE_BLUR)).flatten()[::TONE_STEP].numpy() for lines in (corrected, raw))
    tone = optimize.least_squares(lambda p: p[0] * wanted.clip(0) ** p[1] + p[2] - found, [1, 1, 0], bounds=TONE_BOUNDS)
    gain, gamma, offset = tone.x
    return Scanner(
        0.5,
        jitter=JITTER,
        gain=gain,
        gamma=gamma,
        offset=offset,
        blur=max(0, -slope) ** 0.5,
        noise=noise**0.5,
        anchor="forward",
    )
