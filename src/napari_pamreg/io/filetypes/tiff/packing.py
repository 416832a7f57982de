"""Compressing a TIFF's tiles in the background, and adding them to its end in whatever order they come."""

import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from napari_pamreg.io.lazy import THREADS

TILE = 512  # pixels across, as QuPath writes them
TILE_STEP = 16  # pixels; TIFF allows only multiples of it
DEFLATE_LEVEL = 1  # the quickest; the usual level makes a slide only 1% smaller
JPEG_QUALITY = 90  # of 100; at least that of most scanners, so that little more is lost
WAITING = 4 * THREADS  # tiles, at most


class Packer:
    """Tiles are (Y, X, samples). A `span` is an array of two, for a tile's offset in the file and its length."""

    def __init__(self, file: BinaryIO, pool: ThreadPoolExecutor, dtype: np.dtype, is_jpeg: bool, side: int) -> None:
        """`side` is the longer one of the planes. Small ones get a tile that just holds them."""
        self.tile = min(TILE, -(-side // TILE_STEP) * TILE_STEP)
        self._file, self._pool, self._dtype, self._is_jpeg = file, pool, dtype, is_jpeg
        self._has_predictor = dtype.kind != "f"  # Bio-Formats undoes it only for integers
        self._waiting, self._lock = deque[Future[None]](), Lock()

    @property
    def options(self) -> dict[str, Any]:
        """What tifffile must say of such tiles."""
        codec = {"compression": "jpeg"} if self._is_jpeg else {"compression": "zlib", "predictor": self._has_predictor}
        return {"tile": (self.tile, self.tile), "dtype": self._dtype, **codec}

    def add(self, tile: np.ndarray, span: np.ndarray) -> None:
        """The span is filled in once the tile has been written, which `wait` makes sure of."""
        self.wait(WAITING)
        self._waiting.append(self._pool.submit(self._write, tile, span))

    def wait(self, left: int = 0) -> None:
        while len(self._waiting) > left:
            self._waiting.popleft().result()

    def read(self, span: np.ndarray) -> np.ndarray:
        self.wait()
        self._file.seek(span[0])
        packed = self._file.read(span[1])
        if self._is_jpeg:
            return np.atleast_3d(imagecodecs.jpeg8_decode(packed))
        tile = np.frombuffer(imagecodecs.deflate_decode(packed), self._dtype).reshape(self.tile, self.tile, -1)
        return imagecodecs.delta_decode(tile, axis=1) if self._has_predictor else tile

    def _write(self, tile: np.ndarray, span: np.ndarray) -> None:
        whole = np.zeros((self.tile, self.tile, tile.shape[2]), self._dtype)
        whole[: tile.shape[0], : tile.shape[1]] = tile
        if self._is_jpeg:
            packed = imagecodecs.jpeg8_encode(whole, JPEG_QUALITY)
        else:
            if self._has_predictor:
                whole[:, 1:] -= whole[:, :-1].copy()
            packed = imagecodecs.deflate_encode(whole.tobytes(), DEFLATE_LEVEL)
        with self._lock:
            span[:] = self._file.seek(0, os.SEEK_END), len(packed)
            self._file.write(packed)
