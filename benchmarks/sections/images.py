"""The folder of images that the tests read. Images are 8-bit PNG or JPEG, and tables have one row of headings.

histology/*/          neighbours in different stains, RGB, one named HE; beside each a CSV of the same landmarks, y,x
array-tomography/*/   grey sections, and reference.csv: file,yy,yx,y0,xy,xx,x0, each one's map into the first
em/                   at least 20 consecutive grey sections of 512 × 512 that fill the field
nissl/                at least 54 consecutive RGB sections
far-apart/            every fifth to tenth section, RGB and roughly upright

A series is in the order of the last number in each name.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from .generated import WRITERS


class Pair(NamedTuple):
    """Two sections, and the same landmarks in each."""

    fixed: np.ndarray
    moving: np.ndarray
    wanted: np.ndarray
    landmarks: np.ndarray
    number: int  # within its block of tissue

    @property
    def diagonal(self) -> float:
        return float(np.hypot(*self.fixed.shape[:2]))


@dataclass(frozen=True)
class Images:
    """A folder of real images or, with `generate`, an empty one that is filled as the tests ask."""

    root: Path
    generate: bool = False

    def series(self, name: str) -> list[np.ndarray]:
        paths = sorted(_images_in(self._folder(name)), key=lambda path: int(re.findall(r"\d+", path.stem)[-1]))
        return [_read(path) for path in paths]

    def stained_pairs(self, pairing: Callable = lambda paths: combinations(paths, 2)) -> Iterator[Pair]:
        for block in sorted(self._folder("histology").iterdir()):
            for number, paths in enumerate(pairing(_images_in(block))):
                landmarks = [np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1) for path in paths]
                shared = min(map(len, landmarks))
                yield Pair(*map(_read, paths), *(each[:shared] for each in landmarks), number)

    def anatomy(self) -> np.ndarray:
        """Return the green of the first section that is stained with haematoxylin and eosin."""
        block = min(self._folder("histology").iterdir())
        return _read(next(path for path in _images_in(block) if path.stem == "HE"))[..., 1]

    def tomography(self) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
        """Yield each field's sections, and their 2 × 3 matrices into the first."""
        for field in sorted(self._folder("array-tomography").iterdir()):
            matrices = np.loadtxt(field / "reference.csv", delimiter=",", skiprows=1, usecols=range(1, 7))
            yield [_read(path) for path in _images_in(field)], matrices.reshape(-1, 2, 3)

    def _folder(self, name: str) -> Path:
        if self.generate and not (self.root / name).exists():
            WRITERS[name](self.root / name)
        return self.root / name


def _images_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in (".png", ".jpg", ".jpeg"))


def _read(path: Path) -> np.ndarray:
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image
