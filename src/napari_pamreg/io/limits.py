"""Sizes past which a file is refused, and the errors for files that cannot be read."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from napari_pamreg.core.errors import PamregError

MAX_ARRAY = 10**12  # bytes
MAX_PIECE = 8 * 10**9  # bytes that a format can only decode whole: a JPEG, a compressed strip, a chunk
MAX_TEXT = 10**8  # bytes of a table
LONGEST_DETAIL = 150  # characters of a library's own message, so that ours stays one line


def size_text(count: int) -> str:
    """Return a number of bytes as people say it, such as 1.5 GB."""
    power = min(4, (len(str(count)) - 1) // 3)
    return f"{count / 1000**power:.4g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def byte_count(shape: Sequence[int], dtype: DTypeLike) -> int:
    return math.prod(map(int, shape)) * np.dtype(dtype).itemsize


def check_size(path: Path, shape: Sequence[int], dtype: DTypeLike, *, whole: bool = False) -> None:
    """Refuse what a header claims, before anything is allocated. `whole` marks a piece that cannot stream."""
    size, limit = byte_count(shape, dtype), MAX_PIECE if whole else MAX_ARRAY
    if size > limit:
        what = "one piece that must be decoded whole" if whole else "one array"
        raise PamregError(f"{path} claims {size_text(size)} in {what}, but the limit is {size_text(limit)}.")


def check_length(path: Path, needed: int) -> None:
    if (size := path.stat().st_size) < needed:
        raise PamregError(f"{path} is truncated: it has {size:,} bytes, but its header needs {needed:,}.")


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Name the file in whatever a format's library raises. Each has its own errors for a damaged file."""
    try:
        yield
    except (PamregError, MemoryError):
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise PamregError(f"{path} cannot be opened: {error.strerror or error}.") from error
    except Exception as error:
        detail = " ".join(str(error).split())[:LONGEST_DETAIL] or type(error).__name__
        raise PamregError(f"{path} is damaged, truncated or in another format ({detail}).") from error
