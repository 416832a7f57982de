"""The one container for fits and weights: safetensors arrays under a versioned JSON record. No pickles."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.errors import PamregError

FORMAT = 2
PathLike = str | os.PathLike[str]


class Stored(NamedTuple):
    kind: str
    record: dict[str, Any]
    arrays: dict[str, np.ndarray]
    format: int  # of the release that wrote it


def store(path: PathLike, kind: str, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write the arrays and a JSON-able record, atomically."""
    header = {"format": FORMAT, "version": version("napari-pamreg"), "kind": kind, "record": record}
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    content = save(dict(arrays), {"pamreg": json.dumps(header | {"checksum": _checksum(header, arrays)})})
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def retrieve(path: PathLike, *kinds: str) -> Stored:
    """Read what `store` wrote, if it is of one of the kinds."""
    wanted = " or ".join(kinds)
    if not Path(path).is_file():
        raise PamregError(f"{path} does not exist, or is not a file.")
    with reading(path, wanted), safe_open(os.fspath(path), "np") as file:
        header = json.loads(file.metadata()["pamreg"])
        if header["format"] > FORMAT:
            raise PamregError(f"{path} was saved by napari-pamreg {header['version']}. Upgrade to open it.")
        if header["kind"] not in kinds:
            raise PamregError(f"{path} is a {header['kind']} file, but a {wanted} file is needed.")
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        checksum = header.pop("checksum", None)
        if (checksum is not None or header["format"] > 1) and checksum != _checksum(header, arrays):
            raise PamregError(f"{path} is damaged: its checksum does not match. Use a copy, or make it again.")
        return Stored(header["kind"], header["record"], arrays, header["format"])


def _checksum(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> int:
    """Return the CRC-32 of the header, and then of each array's name, type, shape and bytes. Format 1 has none."""
    crc = zlib.crc32(json.dumps(header).encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(json.dumps([name, array.dtype.name, array.shape]).encode(), crc)
        crc = zlib.crc32(array.ravel().data, crc)
    return crc


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while a stored value is rebuilt into one clear error."""
    try:
        yield
    except PamregError:
        raise
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise PamregError(f"{path} is damaged, or is not a {kind} file.") from error
