"""The one container for fits and weights: safetensors arrays under a versioned JSON record. No pickles."""

import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from napari_pamreg.core.errors import PamregError

FORMAT = 2
PathLike = str | os.PathLike[str]


class Stored(NamedTuple):
    kind: str
    record: dict[str, Any]
    arrays: dict[str, np.ndarray]
    format: int  # of the release that wrote it


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder to. It takes the final name only if the block succeeds."""
    path = Path(path)
    scratch = path.with_name(_scratch_prefix(path) + secrets.token_hex(4))
    scratch.mkdir(parents=True)
    try:
        yield scratch / path.name
        if path.is_dir() and (scratch / path.name).is_dir():  # a folder cannot be replaced in one step
            path.replace(scratch / f"old-{path.name}")
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_leftovers(path: Path) -> None:
    """Free the space that a killed run took while it wrote this same path."""
    for scratch in path.parent.glob(f"{_scratch_prefix(path)}*"):
        shutil.rmtree(scratch, ignore_errors=True)


def _scratch_prefix(path: Path) -> str:
    return f".partial-{zlib.crc32(os.fsencode(path.name)):08x}"


def store(path: PathLike, kind: str, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write the arrays and a JSON-able record, atomically."""
    header = {"format": FORMAT, "version": version("napari-pamreg"), "kind": kind, "record": record}
    content = save({name: np.array(a, order="C") for name, a in arrays.items()}, {"pamreg": json.dumps(header)})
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
        return Stored(header["kind"], header["record"], arrays, header["format"])


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while a stored value is rebuilt into one clear error."""
    try:
        yield
    except PamregError:
        raise
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise PamregError(f"{path} is damaged, or is not a {kind} file.") from error
