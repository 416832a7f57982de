"""Running both jobs on the samples on each device, for a report that names nothing private."""

import platform
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

import napari_pamreg as pr
from napari_pamreg.core.device import fast_dtype, gpus, pick_device, trouble_with
from napari_pamreg.core.errors import PamregError, describe
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.match.resnet import weights_file
from napari_pamreg.core.sections.phantoms import SampleSections
from napari_pamreg.core.threads import workers

FRAMES, FRAME_SIDE = 8, 512
SECTIONS, SECTION_SIDE = 4, 384
# How far a device may be from the CPU: about ten times what networks in half precision make.
LINES_AGREE = 0.3  # per cent of the range, on average
SECTIONS_AGREE = 0.5  # pixels, on average
FROM_A_PATH = re.compile(r"""(^|(?<=[\s'"(=]))([A-Za-z]:|~)?[\\/]\S.*""")  # to the end, as paths may hold spaces


class Finding(NamedTuple):
    text: str
    is_sound: bool = True


class Trial(NamedTuple):
    name: str
    each: str  # what the time is of
    images: int
    run: Callable[..., np.ndarray]  # takes the device, and returns what is compared
    unit: str
    tolerance: float


def findings(weights: Path | None, progress: Progress) -> Iterator[Finding]:
    """Yield the lines of the report as they are known, so that one that ends in a crash still tells where."""
    yield from map(Finding, _software())
    try:
        weights = weights_file(weights and weights.absolute(), progress)  # so that it is known for a path
    except PamregError as error:
        cause = f" ({type(error.__cause__).__name__})" if error.__cause__ else ""
        yield Finding(f"Sections are matched without ResNet50{cause}. {_without_paths(error)}", False)
        weights = None
    trials, on_cpu = _trials(weights), dict[str, tuple[np.ndarray, float]]()
    for device in ["cpu", *gpus()]:
        yield Finding(f"{device}: {_hardware(device)}")
        if trouble := trouble_with(device):
            yield Finding(f"  {_without_paths(PamregError(trouble))}", False)
            continue
        for done, trial in enumerate(trials):
            progress(done, len(trials), f"Trying {device}")
            text, is_sound = _tried(trial, device, on_cpu)
            yield Finding(f"  {trial.name}: {text}", is_sound)
    yield Finding(f"auto uses {pick_device()}.{_no_gpu() if not gpus() else ''}")


def _tried(trial: Trial, device: str, on_cpu: dict[str, tuple[np.ndarray, float]]) -> Finding:
    """Time the second run, as the first also loads code and weights. The CPU's outcome is noted in `on_cpu`."""
    try:
        trial.run(device=device)
        began = time.perf_counter()
        result, seconds = trial.run(device=device), time.perf_counter() - began
    except Exception as error:  # whatever it is, it belongs in the report
        return Finding(f"FAILED. {_without_paths(error)}", False)
    timing = f"{1000 * seconds / trial.images:.1f} ms a {trial.each}"
    if device == "cpu":
        on_cpu[trial.name] = result, seconds
    if device == "cpu" or trial.name not in on_cpu:
        return Finding(timing)
    expected, cpu_seconds = on_cpu[trial.name]
    difference = float(np.abs(result - expected).mean())
    verdict = "agrees with" if (agrees := difference <= trial.tolerance) else "DIFFERS from"
    return Finding(f"{timing} ({cpu_seconds / seconds:.1f}x), {verdict} the CPU: {difference:.3f}{trial.unit}", agrees)


def _trials(weights: Path | None) -> list[Trial]:
    lines = partial(_corrected, pr.sample_recording(FRAMES, FRAME_SIDE))
    sections = partial(_aligned, pr.sample_sections(SECTIONS, SECTION_SIDE, thickness=0.5), weights=weights)
    of_lines = partial(Trial, each="frame", images=FRAMES, unit="% of the range", tolerance=LINES_AGREE)
    of_sections = partial(Trial, each="section", images=SECTIONS, unit=" px", tolerance=SECTIONS_AGREE)
    trials = [
        of_lines("lines", run=lines),
        of_lines("lines with motion", run=partial(lines, motion="elastic")),
        of_sections("sections", run=partial(sections, features="auto" if weights else "sift")),
    ]
    by_resnet = partial(sections, features="resnet", model="elastic")
    return trials + [of_sections("sections, elastic by ResNet50", run=by_resnet)] * bool(weights)


def _corrected(recording: np.ndarray, **options: Any) -> np.ndarray:
    """Return the pixels, in per cent of the range."""
    if (fit := pr.fit_lines(recording, axes="TYX", **options)).failed:
        raise PamregError(fit.summary())
    return np.asarray(fit.apply(recording, same_scan=True) * np.float32(100 / np.ptp(recording)))


def _aligned(sample: SampleSections, **options: Any) -> np.ndarray:
    """Return where points of the tissue go."""
    if (fit := pr.fit_sections(sample.sections, reference=0, **options)).failed:
        raise PamregError(fit.summary())
    fit.apply(sample.sections)
    return np.concatenate(
        [fit.map_points(k, np.argwhere(labels[::16, ::16]) * 16) for k, labels in enumerate(sample.labels)]
    )


def _software() -> list[str]:
    system = f"{platform.system()} {platform.mac_ver()[0] or platform.release().partition('-')[0]} {platform.machine()}"
    libraries = f"torch {torch.__version__}, NumPy {np.__version__}, OpenCV {cv2.__version__}"
    return [
        f"napari-pamreg {pr.__version__}, Python {platform.python_version()}, {system}",
        f"{libraries}, napari {version('napari')}",
    ]


def _hardware(device: str) -> str:
    try:
        if device == "cpu":
            name = f"{torch.cpu.get_capabilities().get('cpu_name', 'unknown')}, {workers()} at a time"
        elif device == "mps":
            name = torch.backends.mps.get_name()
        else:
            card = torch.cuda.get_device_properties(device)
            name = f"{card.name}, {card.total_memory / 2**30:.0f} GB, compute capability {card.major}.{card.minor}"
    except Exception:  # a card that cannot start cannot be asked, and its trouble is told next
        name = "unknown"
    return f"{name}, networks in {str(fast_dtype(torch.device(device))).removeprefix('torch.')}"


def _no_gpu() -> str:
    if torch.backends.cuda.is_built():
        return " torch sees no GPU. If there is one, its driver is missing or too old for this torch."
    return " This torch is built without CUDA. For an NVIDIA GPU, install a CUDA build from pytorch.org."


def _without_paths(error: Exception) -> str:
    return FROM_A_PATH.sub("[a path]", describe(error))
