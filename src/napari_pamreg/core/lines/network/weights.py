"""Saving and loading networks."""

import json
from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import safetensors.numpy
import torch
from torch import nn

from napari_pamreg.core.device import fast_dtype
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.network.menders import LightSasNet, Mender, ResidualSasNet
from napari_pamreg.core.lines.network.sasnet import PaperSasNet
from napari_pamreg.core.storage import PathLike, Stored, reading, retrieve, store

Network = ResidualSasNet | PaperSasNet
NETWORKS: dict[str, type[Network]] = {"sasnet": ResidualSasNet, "paper": PaperSasNet}
SHIPPED, SHIPPED_LIGHT = (Path(__file__).with_name(f"{name}.safetensors") for name in ("sasnet", "light"))
Net = TypeVar("Net", bound=Mender | PaperSasNet)


def arrays_of(network: Mender | PaperSasNet) -> dict[str, np.ndarray]:
    return {name: value.detach().cpu().numpy() for name, value in network.state_dict().items()}


def rebuild(kind: type[Net], config: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Net:
    """Return the network that holds the arrays. Equal arrays give the same one, so train only a copy of it."""
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("weights must be finite")
    return cast(Net, _built(kind, json.dumps(config), safetensors.numpy.save(dict(arrays))))  # type: ignore[arg-type]


@lru_cache(4)  # previews and batches read the same weights for each frame or file
@torch.inference_mode(False)
def _built(kind: type[nn.Module], config: str, arrays: bytes) -> nn.Module:
    """Sizes are checked before any memory is taken."""
    with torch.device("meta"):
        network = kind(**json.loads(config))
    values = {name: torch.tensor(array, dtype=torch.float32) for name, array in safetensors.numpy.load(arrays).items()}
    network.load_state_dict(values, assign=True)
    return network


def save_network(network: Mender | PaperSasNet, path: PathLike) -> None:
    store(path, network.KIND, network.config, arrays_of(network))


def load_network(method: str, path: PathLike) -> Network:
    """Read what training wrote, or the trained weights that a fit was made with."""
    if Path(path).suffix != ".pamreg":
        return _read(NETWORKS[method], path)
    stored = retrieve(path, "line fit")
    with reading(path, stored.kind):
        if not stored.record["network"] or stored.record["settings"]["method"] != method:
            raise PamregError(f"{path} holds no trained weights for the {method} method.")
        return network_of_fit(method, stored)


def _read(kind: type[Net], path: PathLike) -> Net:
    _, config, arrays, _ = retrieve(path, kind.KIND)
    with reading(path, kind.KIND):
        return rebuild(kind, config, arrays)


def network_of_fit(method: str, fit: Stored) -> Network:
    arrays = {name.removeprefix("network."): a for name, a in fit.arrays.items() if name.startswith("network.")}
    return rebuild(NETWORKS[method], fit.record["network"], arrays)


@lru_cache(4)  # a fit is applied a frame at a time, by previews and scores
@torch.inference_mode(False)
def for_inference(network: Network | None, device: torch.device) -> Network:
    """Return a copy of the network, or the shipped one, in the device's fastest form."""
    chosen: Network = network or _read(ResidualSasNet, SHIPPED)
    return _fastest(chosen, device)


@lru_cache(4)
@torch.inference_mode(False)
def light_network(device: torch.device) -> LightSasNet:
    return _fastest(_read(LightSasNet, SHIPPED_LIGHT), device)


def _fastest(network: Net, device: torch.device) -> Net:
    copy = deepcopy(network)
    copy.to(device, fast_dtype(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    copy.requires_grad_(False)
    return copy
