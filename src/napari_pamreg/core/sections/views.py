"""A working image with what is derived from it, each computed once and only when it is asked for."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch

from napari_pamreg.core.device import pick_device
from napari_pamreg.core.progress import Item
from napari_pamreg.core.sections.features import Features, hull_of, resnet_features, sift_features
from napari_pamreg.core.sections.preprocess import blurred, resized
from napari_pamreg.core.sections.resnet import ResNet, load_resnet
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stages import Stage
from napari_pamreg.core.sections.symmetry import Rings, rings
from napari_pamreg.core.sections.textures import BROAD, NARROW, Band, Level, depth_for, pyramid
from napari_pamreg.core.sections.transforms import MIRROR, rotation

CELLS_SIDE = 240  # pixels across the tissue, as ResNet50 sees it
ANGLES = 8  # its cells tolerate a little over half the 45° between these


@dataclass(frozen=True)
class Optics:
    """What all views of a series share, so that their features can be compared."""

    device: torch.device
    network: ResNet | None
    side: float  # of a typical section's tissue, in working pixels
    depth: int  # of the pyramids
    flow_spacing: int  # working pixels between the vectors of an elastic flow
    poll: Callable[[], object]


def optics_for(
    images: Sequence[np.ndarray], settings: SectionSettings, stage: Stage, with_network: bool = True
) -> Optics:
    device = pick_device(settings.device)
    network = (
        load_resnet(settings.weights, device, stage.progress) if with_network and settings.features != "sift" else None
    )
    hulls = [hull_of(tissue_mask(image)) for image in spread_sample(images, 9)]
    # However small the typical tissue, the largest image must stay affordable for ResNet50.
    area = max(statistics.median_low(map(cv2.contourArea, hulls)), max(image.size for image in images) / 25)
    side = area**0.5
    depth = depth_for(side)
    # A long series gets coarser flows, so that its fit stays small and is solved again quickly.
    spacing = (4 if len(images) <= 24 else 8 if len(images) <= 100 else 16) << _finest_flow_level(depth)
    return Optics(device, network, side, depth, spacing, stage.poll)


def _finest_flow_level(depth: int) -> int:
    return max(depth - 4, 0)


def spread_sample(images: Sequence[Item], count: int) -> list[Item]:
    return [images[k] for k in np.linspace(0, len(images) - 1, min(count, len(images))).round().astype(int)]


class View:
    """A working image. `usable` flags the pixels that are free of fixed marks, if there are any."""

    def __init__(self, image: np.ndarray, usable: np.ndarray | None, optics: Optics) -> None:
        self.image, self.usable, self.optics = image, usable, optics
        self._sweeps: dict[int, list[tuple[Features, bool]]] = {}

    @cached_property
    def tissue(self) -> np.ndarray:
        return tissue_mask(self.image)

    @cached_property
    def levels(self) -> list[Level]:
        return self._pyramid(NARROW, range(self.optics.depth))

    @cached_property
    def broad_levels(self) -> list[Level]:
        finest = _finest_flow_level(self.optics.depth)
        return self._pyramid(BROAD, range(finest, finest + 3))

    @cached_property
    def rings(self) -> Rings:
        return rings(self.image, self.tissue, 0.6 * self.optics.side)

    @cached_property
    def inverted(self) -> "View":
        return View(255 - self.image, self.usable, self.optics)

    @cached_property
    def keypoints(self) -> Features:
        return self._sift(mirrored=False)

    @cached_property
    def mirrored_keypoints(self) -> Features:
        return self._sift(mirrored=True)

    @cached_property
    def cells(self) -> Features:
        return self._resnet(CELLS_SIDE, [np.eye(3)])[0]

    @cached_property
    def fine_cells(self) -> Features:
        return self._resnet(2 * CELLS_SIDE, [np.eye(3)])[0]

    def turned_cells(self, sweep: int) -> list[tuple[Features, bool]]:
        """Return the cells at several angles on both faces, each with whether it is mirrored.

        Sweep 1 lies halfway between the angles of sweep 0.
        """
        if sweep not in self._sweeps:
            turns = [rotation(2 * np.pi * (step + sweep / 2) / ANGLES) for step in range(ANGLES)]
            faces = (self._resnet(CELLS_SIDE, [turn, turn @ MIRROR]) for turn in turns)
            self._sweeps[sweep] = [entry for both in faces for entry in zip(both, (False, True), strict=True)]
        return self._sweeps[sweep]

    def _pyramid(self, band: Band, numbers: range) -> list[Level]:
        return pyramid(self.image, self.usable, self.optics.depth, band, numbers, self.optics.device)

    def _sift(self, mirrored: bool) -> Features:
        self.optics.poll()
        mask = self.tissue if self.usable is None else self.tissue & self.usable
        return sift_features(self.image, mask, mirrored, self.optics.device)

    def _resnet(self, side: float, poses: list[np.ndarray]) -> list[Features]:
        assert self.optics.network
        self.optics.poll()
        return resnet_features(self.optics.network, self.image, self.tissue, side / self.optics.side, poses)


def is_blank(image: np.ndarray) -> bool:
    """Whether the image is flat."""
    return bool(image.min() == image.max())


def tissue_mask(image: np.ndarray) -> np.ndarray:
    """Flag the textured part of an image and the gaps within it. It is never empty."""
    small = resized(image, min(1, 128 / np.sqrt(image.size))).astype(np.float32)
    energy = blurred((small - blurred(small, 2)) ** 2, 2)
    textured = (energy >= 0.03 * np.quantile(energy, 0.98)).view(np.uint8)
    closed = cv2.morphologyEx(textured, cv2.MORPH_CLOSE, np.ones((11, 11)))
    return cv2.resize(closed, image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
