"""A generated block of tissue, cut into sections and scattered, with the truth kept."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from napari_pamreg.core.arrays import cast
from napari_pamreg.core.sections.transforms import MIRROR, about, centre_of, lattice, rotation, translation
from napari_pamreg.core.sections.warps import Field, Warp

Contrast = Literal["histology", "fluorescence", "mri"]
HAEMATOXYLIN = np.array([0.65, 0.80, 0.29], np.float32)  # optical density in red, green and blue
EOSIN = np.array([0.07, 0.85, 0.28], np.float32)
TISSUE, DUCT, TUBE = 1, 2, 3


@dataclass(frozen=True, eq=False)
class SampleSections:
    """Scattered sections, and where they came from."""

    sections: np.ndarray
    axes: str
    labels: np.ndarray  # ZYX: 1 for tissue, 2 for ducts and 3 for one straight, slanted tube
    warps: list[Warp]  # from each section into the uncut block

    def map_points(self, index: int, yx: ArrayLike, reference: int) -> np.ndarray:
        """The truth that `SectionFit.map_points` should give with that reference."""
        return self.warps[reference].to_section(self.warps[index].to_reference(np.asarray(yx, float)))


class _Anatomy(NamedTuple):
    """The shares, 0 to 1, of what a plane of the block holds."""

    stroma: np.ndarray
    nuclei: np.ndarray
    walls: np.ndarray
    labels: np.ndarray


def sample_sections(
    count: int = 16,
    size: int = 384,
    *,
    seed: int = 0,
    contrast: Contrast = "histology",
    degrees: float = 25,
    shift: float = 0.06,
    strain: float = 0,
    distortion: float = 0,
    face_down: tuple[int, ...] = (),
    thickness: float = 1,
    slant: float = 0.004,
    noise: float = 0.01,
) -> SampleSections:
    """Generate a series of `count` sections of `size` × `size` pixels.

    Parameters
    ----------
    contrast
        Stained RGB (uint8, ZYXS), three fluorescent channels (uint16, ZCYX) or MRI-like (float32, ZYX).
    degrees, shift, strain
        The most that a section is turned, shifted as a share of its size, and stretched or sheared.
    distortion
        The typical smooth deformation of each section, as a share of its size.
    face_down
        The sections to mirror.
    thickness
        How fast the anatomy changes from section to section. At 0 they all hold the same.
    slant
        How far the tube moves along x in each section, as a share of the size.
    noise
        Its standard deviation, as a share of the full range.
    """
    rng, block = np.random.default_rng([seed, 0]), _Block(size, np.random.default_rng([seed, 1]))
    sections, labels, warps = [], [], []
    for index in range(count):
        depth = (index - (count - 1) / 2) * thickness
        warp = _scatter(rng, size, degrees, shift, strain, distortion, index in face_down)
        places = warp.to_reference(lattice((size, size)).reshape(-1, 2)).reshape(size, size, 2)
        y, x = np.ascontiguousarray(np.moveaxis(places, -1, 0), np.float32)
        anatomy = block.cut(depth, slant * depth)
        image = cv2.remap(_drawn(anatomy, contrast, rng), x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        sections.append(_recorded(image + noise * rng.standard_normal(image.shape, np.float32), contrast))
        labels.append(cv2.remap(anatomy.labels, x, y, cv2.INTER_NEAREST))
        warps.append(warp)
    axes = {"histology": "ZYXS", "fluorescence": "ZCYX", "mri": "ZYX"}[contrast]
    return SampleSections(np.array(sections), axes, np.array(labels), warps)


class _Texture:
    """Smooth noise of unit variance, `grain` pixels coarse, that changes over about `depth` sections."""

    def __init__(self, size: int, grain: float, depth: float, rng: np.random.Generator) -> None:
        self.size, self.grain, self.depth, self.seed = size, grain, depth, int(rng.integers(2**32))
        self._planes: dict[int, np.ndarray] = {}

    def at(self, depth: float) -> np.ndarray:
        position = depth / self.depth
        numbers = range(round(position) - 2, round(position) + 3)
        self._planes = {n: self._planes[n] if n in self._planes else self._plane(n) for n in numbers}
        weights = np.exp(-((np.array(numbers) - position) ** 2)).astype(np.float32)
        mixed = np.tensordot(weights / np.linalg.norm(weights), list(self._planes.values()), 1)
        return cv2.resize(mixed, (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    def _plane(self, number: int) -> np.ndarray:
        cells = max(8, min(self.size, round(2.5 * self.size / self.grain)))
        white = np.random.default_rng([self.seed, number % 2**32]).standard_normal((cells, cells), np.float32)
        plane = gaussian_filter(white, self.grain * cells / self.size, mode="wrap")
        return plane / plane.std()


class _Block:
    """An organ with a capsule, lobules, ducts, nuclei and one tube."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size = size
        self.outline, self.lobules = _Texture(size, size / 12, 200, rng), _Texture(size, size / 30, 24, rng)
        self.ducts, self.fibres = _Texture(size, size / 70, 12, rng), _Texture(size, size / 160, 4, rng)
        self.nuclei = _Texture(size, max(1.1, size / 400), 1.5, rng)

    def cut(self, depth: float, tube_offset: float) -> _Anatomy:
        y, x = (np.indices((self.size, self.size), np.float32) - (self.size - 1) / 2) / self.size
        inside = 1 - np.hypot(y / 0.33, x / 0.39) + 0.06 * self.outline.at(depth)
        from_tube = np.hypot(y + 0.08, x - tube_offset) / 0.04
        lobules, ducts = self.lobules.at(depth), self.ducts.at(depth) - 3 * _step(0.1 - inside, 0.03)
        ducts -= 3 * _step(1.7 - from_tube, 0.2)
        tissue = _step(inside, 0.006) * _step(1.25 - ducts, 0.08) * _step(from_tube - 1, 0.05)
        walls = np.maximum(_band(ducts - 1.05, 0.25), _band(from_tube - 1.2, 0.22))
        septa = np.maximum(_band(lobules, 0.16), _band(inside - 0.025, 0.025))
        stroma = (0.42 + 0.11 * self.fibres.at(depth) + 0.45 * septa).clip(0, 1)
        crowding = 0.55 * _step(lobules, 0.3) - 0.9 * septa + 1.3 * walls
        nuclei = _step(self.nuclei.at(depth) + crowding - 1.25, 0.25)
        labels = np.select([from_tube < 1, ducts > 1.25, inside > 0], [TUBE, DUCT, TISSUE]).astype(np.uint8)
        return _Anatomy(stroma * tissue, nuclei * tissue, walls * tissue, labels)


def _step(values: np.ndarray, width: float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(values / (2 * width))


def _band(values: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.minimum((values / width) ** 2, 30))


def _scatter(
    rng: np.random.Generator,
    size: int,
    degrees: float,
    shift: float,
    strain: float,
    distortion: float,
    flip: bool,
) -> Warp:
    linear = rotation(np.radians(rng.uniform(-degrees, degrees))) @ (MIRROR if flip else np.eye(3))
    (down, across, shear), offset = rng.uniform(-strain, strain, 3), rng.uniform(-shift, shift, 2) * size
    linear[:2, :2] = linear[:2, :2] @ [[1 + down, shear], [shear, 1 + across]]
    knots = 2 * distortion * size * rng.standard_normal((7, 7, 2))  # a B-spline halves its knots' spread
    field = Field(knots, np.zeros(2), np.full(2, size / 6)) if distortion else None
    return Warp(translation(offset) @ about(linear, centre_of((size, size))), field)


def _drawn(anatomy: _Anatomy, contrast: Contrast, rng: np.random.Generator) -> np.ndarray:
    """Return a (Y, X) or (Y, X, 3) picture in 0..1, each section stained a little differently."""
    first, second = rng.uniform(0.85, 1.15, 2).tolist()
    stroma, nuclei, walls = first * anatomy.stroma, second * anatomy.nuclei, anatomy.walls
    if contrast == "fluorescence":
        return 0.03 + 0.7 * np.dstack([nuclei, stroma**2, walls])
    if contrast == "mri":
        return 0.03 + cv2.GaussianBlur(0.7 * stroma + 0.25 * walls, (0, 0), 1.2)
    density = (1.5 * nuclei + 0.35 * walls + 0.12 * stroma)[..., None] * HAEMATOXYLIN
    return 0.96 * np.exp(-density - 1.1 * stroma[..., None] * EOSIN)


def _recorded(image: np.ndarray, contrast: Contrast) -> np.ndarray:
    if contrast == "fluorescence":
        return cast(np.moveaxis(image, -1, 0) * 4095, np.uint16)
    return image if contrast == "mri" else cast(image * 255, np.uint8)
