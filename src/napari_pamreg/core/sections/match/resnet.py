"""ResNet50 up to its third stage, and its weights."""

import functools
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional

from napari_pamreg.core.device import fast_dtype
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress

REPOSITORY = "timm/resnet50.tv_in1k"
REVISION = "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"
FILENAME = "model.safetensors"
STRIDE = 16  # cell (i, j) of the third stage is centred on pixel (16 i, 16 j)
CHANNELS = 1024
HEAD_GAIN = 16  # makes up for a loss that is a mean over a cell's 256 pixels, so the head learns at the paper's rate
IMAGENET_MEAN, IMAGENET_STD = 0.449, 0.226


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = _convolution(inputs, width, 1)
        self.conv2 = _convolution(width, width, 3, stride)
        self.conv3 = _convolution(width, 4 * width, 1)
        self.downsample = nn.Sequential(*[_convolution(inputs, 4 * width, 1, stride)] * (inputs != 4 * width))

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3(self.conv2(self.conv1(x).relu_()).relu_()).add_(self.downsample(x)).relu_()


def _stage(inputs: int, width: int, blocks: int, stride: int) -> nn.Sequential:
    rest = (Bottleneck(4 * width, width, 1) for _ in range(blocks - 1))
    return nn.Sequential(Bottleneck(inputs, width, stride), *rest)


class ResNet(nn.Module):
    """Takes (N, 1, Y, X) grey images in 0..1. Each batch norm is folded into its convolution.

    `head` is the regression head that fine-tuning adds: each cell predicts its own 16 × 16 pixels.
    """

    def __init__(self, with_head: bool = False) -> None:
        super().__init__()
        self.conv1 = _convolution(3, 64, 7, 2)
        self.layer1 = _stage(64, 64, 3, 1)
        self.layer2 = _stage(256, 128, 4, 2)
        self.layer3 = _stage(512, 256, 6, 2)
        self.head = _convolution(CHANNELS, STRIDE**2, 1) if with_head else None

    def stem(self, images: Tensor) -> Tensor:
        """Return the first convolution's maps, at half the size."""
        colours = ((images - IMAGENET_MEAN) / IMAGENET_STD).expand(-1, 3, -1, -1)
        return self.conv1(colours.to(self.conv1.weight.dtype, memory_format=torch.channels_last)).relu_()

    def forward(self, images: Tensor) -> Tensor:
        return self.layer3(self.layer2(self.layer1(functional.max_pool2d(self.stem(images), 3, 2, 1))))

    def feature_map(self, images: Tensor) -> Tensor:
        """Return the image O of Eq. 3, of the input's size: the head's prediction, or the stem's mean map."""
        if self.head is None:
            mean = self.stem(images).float().mean(1, keepdim=True)
            size = 2 * mean.shape[2] - 1, 2 * mean.shape[3] - 1  # so that cell i lands on pixel 2 i
            drawn = functional.pad(
                functional.interpolate(mean, size, mode="bilinear", align_corners=True),
                (0, 1, 0, 1),
                "replicate",
            )
        else:
            drawn = functional.pixel_shuffle(self.head(HEAD_GAIN * self(images)), STRIDE).float() + IMAGENET_MEAN
        return drawn[..., : images.shape[2], : images.shape[3]]

    def batch(self, images: np.ndarray) -> Tensor:
        """Turn (N, Y, X) uint8 images into the network's input, on its device."""
        return torch.from_numpy(np.ascontiguousarray(images)).to(self.conv1.weight.device)[:, None] / 255


def load_resnet(weights: Path | None, device: torch.device, progress: Progress | None = None) -> ResNet:
    """Return the network, ready for inference in the device's fast number format. It is kept for reuse."""
    path = weights_file(weights, progress)
    return _loaded(path, path.stat().st_mtime_ns, device, fast_dtype(device))


@functools.lru_cache(maxsize=2)
def _loaded(path: Path, modified: int, device: torch.device, dtype: torch.dtype) -> ResNet:
    network = read_resnet(path).to(device, dtype).requires_grad_(False)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def read_resnet(path: Path) -> ResNet:
    """Read torchvision's or timm's ResNet50, or what `train_sections` wrote, as float32 on the CPU."""
    try:
        with safe_open(str(path), "pt") as file:
            names = [name for name in file.keys() if name.startswith(("conv1", "bn1", "layer", "head"))]  # noqa: SIM118
            tensors = {name: file.get_tensor(name).float() for name in names if not name.startswith("layer4")}
        with torch.device("meta"):
            network = ResNet(with_head="head.weight" in tensors)
        network.load_state_dict(_folded(tensors), assign=True)
    except (SafetensorError, OSError, KeyError, RuntimeError) as error:
        raise PamregError(f"{path} is not a safetensors file of ResNet50 weights.") from error
    if not all(tensor.isfinite().all() for tensor in network.parameters()):
        raise PamregError(f"{path} holds weights that are not finite.")
    return network


def _folded(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state: dict[str, Tensor] = {}
    for name, weight in tensors.items():
        if weight.ndim != 4:
            continue
        layer = name.removesuffix(".weight")
        bias = tensors.get(f"{layer}.bias")
        if bias is None:
            norm = layer.replace("conv", "bn").replace("downsample.0", "downsample.1")
            gain = tensors[f"{norm}.weight"] * (tensors[f"{norm}.running_var"] + 1e-5).rsqrt()
            weight = weight * gain.view(-1, 1, 1, 1)
            bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * gain
        state |= {name: weight, f"{layer}.bias": bias}
    return state


def weights_file(weights: Path | None, progress: Progress | None = None) -> Path:
    """Return the user's file, or the ImageNet weights, downloading those the first time."""
    if weights is not None:
        if not weights.is_file():
            raise PamregError(f"The ResNet50 weights {weights} do not exist, or are not a file.")
        return weights
    import huggingface_hub  # slow to import, and not needed with the user's own file

    cached = huggingface_hub.try_to_load_from_cache(REPOSITORY, FILENAME, revision=REVISION)
    return Path(cached) if isinstance(cached, str) else _download(progress)


def _download(progress: Progress | None) -> Path:
    import huggingface_hub
    from huggingface_hub.utils import tqdm

    cancelled: list[BaseException] = []

    class Reporter(tqdm):
        """Passes the hub's progress to the callback, and draws nothing."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            try:
                if progress and self.total and not cancelled:
                    progress(
                        min(int(self.n), int(self.total)) >> 20,
                        int(self.total) >> 20,
                        "Downloading ResNet50 (MB)",
                    )
            except BaseException as error:
                cancelled.append(error)
                raise

    try:
        path = huggingface_hub.hf_hub_download(
            REPOSITORY, FILENAME, revision=REVISION, tqdm_class=Reporter if progress else None
        )
    except Exception as error:  # the hub's HTTP and transfer libraries each have errors of their own
        if not cancelled:
            raise PamregError(
                f"ResNet50 could not be downloaded. On a connected computer, fetch {FILENAME} of the Hugging "
                f"Face model {REPOSITORY} and name that file in the weights option, or set features to sift."
            ) from error
    if cancelled:
        raise cancelled[0]
    return Path(path)
