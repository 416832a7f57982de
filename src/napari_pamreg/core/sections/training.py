"""The paper's fine-tuning: ResNet50 learns to predict the pixels of randomly moved copies of the sections."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from napari_pamreg.core.device import computing_on, in_batches, pick_device
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.match.resnet import CHANNELS, STRIDE, ResNet, read_resnet, weights_file
from napari_pamreg.core.sections.prepare.read import working_image
from napari_pamreg.core.sections.prepare.reduce import working_scales
from napari_pamreg.core.sections.prepare.tissue import is_blank
from napari_pamreg.core.sections.series import Sections, as_series
from napari_pamreg.core.sections.settings import SectionSettings, SectionTrainingSettings
from napari_pamreg.core.sections.transforms import centre_of, rotation, swap_xy, translation
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.storage import PathLike, store

KIND = "ResNet50 weights"
CROP = 224
MOMENTUM = 0.9
MOST_STRAIN = 0.15  # the stretch or shear of an affine copy
CPU_CHUNK = 2  # copies between chances to cancel


@options_from(SectionTrainingSettings)
def train_sections(
    sections: Sections,
    output: PathLike,
    *,
    axes: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[float]:
    """Fine-tune ResNet50 on the sections, and write weights for the `weights` option of `fit_sections`.

    `sections`, `axes` and `progress` are as for `fit_sections`. Returns the loss at each step: the mean
    squared error of the predicted pixels (Eq. 2), on a scale of 0 to 1.
    """
    settings, series = SectionTrainingSettings.of(**options), as_series(sections, axes)
    if Path(output).is_dir():
        raise PamregError(f"{output} is a folder, but the weights need a file name.")
    pick_device(settings.device)  # a missing device must not cost the reading of a series
    fitting = SectionSettings(channel=settings.channel)
    scales = working_scales(series.shapes, None, fitting.fit_size)
    stage = Stage(progress, "Reading sections")
    images = [
        working_image(series[k], scales[k], fitting, stage.check_cancelled) for k in stage.through(range(len(series)))
    ]
    if not (images := [image for image in images if not is_blank(image)]):
        raise PamregError("Every section is blank, so there is nothing to train on.")
    network = _with_head(read_resnet(weights_file(settings.weights, progress)))
    with computing_on(settings.device) as device:
        losses = _train(network.to(device), images, settings, progress)
        arrays = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    store(output, KIND, {"settings": settings.model_dump(mode="json", exclude={"weights"}), "loss": losses[-1]}, arrays)
    return losses


def _train(
    network: ResNet, images: list[np.ndarray], settings: SectionTrainingSettings, progress: Progress | None
) -> list[float]:
    optimiser = torch.optim.SGD(network.parameters(), settings.learning_rate, MOMENTUM)
    losses, stage = [], Stage(progress, "Training ResNet50")
    batches = math.ceil(settings.samples / settings.batch_size)
    for step in stage.through(range(settings.epochs * batches)):
        first = step % batches * settings.batch_size
        numbers = range(first, min(first + settings.batch_size, settings.samples))
        copies = np.array([moved_copy(images, np.random.default_rng([settings.seed, n])) for n in numbers])
        optimiser.zero_grad()
        losses.append(_accumulate(network, copies, stage))
        if not math.isfinite(losses[-1]):
            raise PamregError("Training diverged. Lower the learning rate.")
        optimiser.step()
    return losses


def moved_copy(images: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Return a crop of a random section that is translated, rotated, both, or also sheared and scaled."""
    image, kind = images[rng.integers(len(images))], rng.choice(["translated", "rotated", "rigid", "affine"])
    matrix = np.eye(3) if kind == "translated" else rotation(rng.uniform(-np.pi, np.pi))
    if kind == "affine":
        matrix[:2, :2] += rng.uniform(-MOST_STRAIN, MOST_STRAIN, (2, 2))
    centre = centre_of(image.shape) * (1 if kind == "rotated" else rng.uniform(0.5, 1.5, 2))
    matrix = translation(centre_of((CROP, CROP))) @ matrix @ translation(-centre)
    return cv2.warpAffine(image, swap_xy(matrix)[:2], (CROP, CROP), borderMode=cv2.BORDER_REFLECT)


def _with_head(network: ResNet) -> ResNet:
    if network.head is None:
        network.head = nn.Conv2d(CHANNELS, STRIDE**2, 1)
        for parameter in network.head.parameters():
            nn.init.zeros_(parameter)
    return network


def _accumulate(network: ResNet, copies: np.ndarray, stage: Stage) -> float:
    """Add up the gradient of a batch's loss, in chunks that fit the device, and return the loss."""
    parameters = list(network.parameters())

    def backward(part: slice) -> float:
        stage.check_cancelled()
        images = network.batch(copies[part])
        loss = functional.mse_loss(network.feature_map(images), images) * len(images) / len(copies)
        # Not `backward`, which leaves part of a gradient behind if the memory runs out and the chunk is done again.
        for parameter, gradient in zip(parameters, torch.autograd.grad(loss, parameters), strict=True):
            parameter.grad = gradient if parameter.grad is None else parameter.grad.add_(gradient)
        return loss.item()

    chunk = CPU_CHUNK if network.conv1.weight.is_cpu else len(copies)
    return sum(in_batches(backward, len(copies), chunk))
