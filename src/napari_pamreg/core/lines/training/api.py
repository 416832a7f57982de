"""Training on the user's raw frames, with checkpoints and a held-out score."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from napari_pamreg.core.device import computing_on
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.network.weights import arrays_of, save_network
from napari_pamreg.core.lines.settings import LineTrainingSettings
from napari_pamreg.core.lines.training.calibration import CalibrationCourse
from napari_pamreg.core.lines.training.examples import split
from napari_pamreg.core.lines.training.paper import PaperCourse
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.storage import PathLike, reading, retrieve, store

CHECKPOINT = "training checkpoint"
CHECKPOINT_SECONDS = 60
Course = PaperCourse | CalibrationCourse


@dataclass(frozen=True)
class Training:
    """The weights' path, the loss at each step, and scores on frames that were held out."""

    weights: Path
    losses: list[float]
    before: dict[str, float]
    after: dict[str, float]

    def summary(self) -> str:
        scores = ", ".join(f"{name} {self.before[name]:.3f} to {self.after[name]:.3f}" for name in self.before)
        return f"Trained for {len(self.losses)} steps. On held-out frames: {scores}."


@options_from(LineTrainingSettings)
def train_lines(
    images: Any,
    output: PathLike,
    *,
    progress: Progress | None = None,
    on_loss: Callable[[int, float], object] | None = None,
    **options: Any,
) -> Training:
    """Calibrate the default network to a scanner, or train the paper's, from raw frames with no ground truth.

    Parameters
    ----------
    images
        A recording, or a list of recordings from one scanner.
    output
        The weights file to write, for `fit_lines(weights=...)`. A checkpoint is kept beside it, every minute and
        on stopping, with `.checkpoint` added to the name.
    progress
        Called with (done, total, stage). Raise from it to cancel.
    on_loss
        Called with each step and its loss.
    """
    settings = LineTrainingSettings.of(**options)
    if Path(output).is_dir():
        raise PamregError(f"{output} is a folder. Name a file for the weights.")
    with computing_on(settings.device) as device:
        return _train(images, Path(output), settings, device, progress, on_loss)


def _train(
    images: Any,
    output: Path,
    settings: LineTrainingSettings,
    device: torch.device,
    progress: Progress | None,
    on_loss: Callable[[int, float], object] | None,
) -> Training:
    checkpoint = Path(f"{output}.checkpoint")
    examples, held_out = split(images, settings, device)
    course: Course
    if settings.method == "paper":
        with torch.random.fork_rng([]):
            torch.manual_seed(settings.seed)
            course = PaperCourse(examples, held_out, settings, device)
    else:
        course = CalibrationCourse(examples, held_out, settings, device, progress)
    with torch.no_grad():
        before = course.score(trained=False)
    losses = _restore(checkpoint, course, settings) if settings.resume else []
    saved = time.monotonic()
    for step in range(len(losses), course.steps):
        course.optimiser.zero_grad()
        loss = course.loss(step, np.random.default_rng([settings.seed, step]))  # seeded by step, so resuming is exact
        loss.backward()
        if not math.isfinite(value := loss.item()):
            raise PamregError(f"Training diverged at step {step}. Lower the learning rate.")
        course.optimiser.step()
        losses.append(value)
        try:
            if on_loss:
                on_loss(step, losses[-1])
            if progress:
                progress(len(losses), course.steps, "Training")
        except BaseException:
            _keep(checkpoint, course, settings, losses)
            raise
        if len(losses) == course.steps or time.monotonic() - saved > CHECKPOINT_SECONDS:
            _keep(checkpoint, course, settings, losses)
            saved = time.monotonic()
    save_network(course.network, output)
    with torch.no_grad():
        return Training(output, losses, before, course.score(trained=True))


def _identity(settings: LineTrainingSettings) -> dict[str, Any]:
    """The settings that a resumed run must share."""
    return settings.model_dump(include={"method", "ablation", "width"})


def _keep(path: Path, course: Course, settings: LineTrainingSettings, losses: list[float]) -> None:
    arrays = {f"network.{name}": array for name, array in arrays_of(course.network).items()}
    for index, state in course.optimiser.state_dict()["state"].items():
        arrays |= {f"adam.{index}.{name}": value.cpu().numpy() for name, value in state.items()}
    store(path, CHECKPOINT, _identity(settings), arrays | {"losses": np.array(losses)})


def _restore(path: Path, course: Course, settings: LineTrainingSettings) -> list[float]:
    _, record, arrays, _ = retrieve(path, CHECKPOINT)
    if record != _identity(settings):
        raise PamregError(f"{path} was made with {record}. Resume with the same settings.")
    with reading(path, CHECKPOINT):
        course.network.load_state_dict(
            {name: torch.tensor(arrays[f"network.{name}"]) for name in course.network.state_dict()}
        )
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key in (key for key in arrays if key.startswith("adam.")):
            _, index, name = key.split(".")
            state.setdefault(int(index), {})[name] = torch.tensor(arrays[key])
        course.optimiser.load_state_dict(course.optimiser.state_dict() | {"state": state})
        return arrays["losses"].tolist()
