"""Saving and loading networks."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from napari_pamreg.core.device import fast_dtype
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.network.sasnet import PaperSasNet, ResidualSasNet
from napari_pamreg.core.storage import PathLike, Stored, reading, retrieve, store

Network = ResidualSasNet | PaperSasNet
NETWORKS: dict[str, type[Network]] = {"sasnet": ResidualSasNet, "paper": PaperSasNet}
SHIPPED = Path(__file__).with_name("sasnet.safetensors")


def arrays_of(network: Network) -> dict[str, np.ndarray]:
    return {name: value.detach().cpu().numpy() for name, value in network.state_dict().items()}


def rebuild(method: str, config: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Network:
    """Return the network that holds the arrays. Sizes are checked before any memory is taken."""
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("weights must be finite")
    with torch.device("meta"):
        network = NETWORKS[method](**config)
    network.load_state_dict({name: torch.tensor(a, dtype=torch.float32) for name, a in arrays.items()}, assign=True)
    return network


def save_network(network: Network, path: PathLike) -> None:
    store(path, network.KIND, network.config, arrays_of(network))


def load_network(method: str, path: PathLike) -> Network:
    """Read what training wrote, or the trained weights that a fit was made with."""
    if Path(path).suffix != ".pamreg":
        kind, config, arrays, _ = retrieve(path, NETWORKS[method].KIND)
        with reading(path, kind):
            return rebuild(method, config, arrays)
    stored = retrieve(path, "line fit")
    with reading(path, stored.kind):
        if not stored.record["network"] or stored.record["settings"]["method"] != method:
            raise PamregError(f"{path} holds no trained weights for the {method} method.")
        return network_of_fit(method, stored)


def network_of_fit(method: str, fit: Stored) -> Network:
    arrays = {name.removeprefix("network."): a for name, a in fit.arrays.items() if name.startswith("network.")}
    return rebuild(method, fit.record["network"], arrays)


@lru_cache(4)  # a fit is applied a frame at a time, by previews and scores
@torch.inference_mode(False)
def for_inference(network: Network | None, device: torch.device) -> Network:
    """Return a copy of the network, or the shipped one, in the device's fastest form."""
    network = network or load_network("sasnet", SHIPPED)
    copy = rebuild("paper" if isinstance(network, PaperSasNet) else "sasnet", network.config, arrays_of(network))
    copy.to(device, fast_dtype(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return copy.requires_grad_(False)
