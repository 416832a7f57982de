"""A working image with what is derived from it, each computed once and only when it is asked for."""

import statistics
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.caching import computed_once
from napari_pamreg.core.device import pick_device
from napari_pamreg.core.progress import Stage
from napari_pamreg.core.sections.match.features import Features, resnet_features, sift_features
from napari_pamreg.core.sections.match.resnet import ResNet, load_resnet
from napari_pamreg.core.sections.match.rotations import Rings, rings
from napari_pamreg.core.sections.match.silhouettes import Silhouette, silhouette_of
from napari_pamreg.core.sections.prepare.pyramid import BROAD, NARROW, Band, Level, depth_for, pyramid
from napari_pamreg.core.sections.prepare.tissue import hull_of, tissue_mask
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import MIRROR, rotation
from napari_pamreg.core.threads import Item, Result, side_by_side

CELLS_SIDE = 240  # pixels across the tissue, as ResNet50 sees it
ANGLES = 8  # its cells tolerate a little over half the 45° between these
SAMPLE = 9  # sections from which the typical size of the tissue is taken
LEAST_COVER = 1 / 25  # of the largest image; tissue counts as at least this large, which bounds ResNet50's work
RINGS_RADIUS = 0.6  # of the tissue's side; a disc's own radius is 0.56
SHORT_SERIES, LONG_SERIES = 24, 100  # sections; past each, the vectors of an elastic flow lie twice as far apart


@dataclass(frozen=True)
class Setup:
    """What all working images of a series share, so that their features can be compared."""

    device: torch.device
    load_network: Callable[[], ResNet] | None  # most series never need it
    side: float  # of a typical section's tissue, in working pixels
    depth: int  # of the pyramids
    flow_spacing: int  # working pixels between the vectors of an elastic flow
    check_cancelled: Callable[[], object]

    @computed_once
    def network(self) -> ResNet | None:
        return self.load_network() if self.load_network else None

    def side_by_side(
        self, work: Callable[[Item], Result], items: Iterable[Item], on_device: bool = False
    ) -> Generator[Result]:
        """Work on several sections or pairs at once, in a way that can be cancelled."""
        return side_by_side(work, items, self.device if on_device else None, self.check_cancelled)


def setup_for(images: Sequence[np.ndarray], settings: SectionSettings, stage: Stage) -> Setup:
    device = pick_device(settings.device)
    network = None if settings.features == "sift" else partial(load_resnet, settings.weights, device, stage.progress)
    if network and settings.weights:
        network()  # the user's own file is checked whether or not it will be needed
    hulls = [hull_of(tissue_mask(image)) for image in spread_sample(images, SAMPLE)]
    area = max(statistics.median_low(map(cv2.contourArea, hulls)), LEAST_COVER * max(image.size for image in images))
    side = area**0.5
    depth = depth_for(side)
    # A long series gets coarser flows, so that its fit stays small and is solved again quickly.
    spacing = (4 if len(images) <= SHORT_SERIES else 8 if len(images) <= LONG_SERIES else 16) << _finest_flow_level(
        depth
    )
    return Setup(device, network, side, depth, spacing, stage.check_cancelled)


def _finest_flow_level(depth: int) -> int:
    return max(depth - 4, 0)


class WorkingImage:
    """A working image. `usable` flags the pixels that are free of fixed marks, if there are any."""

    def __init__(self, image: np.ndarray, usable: np.ndarray | None, setup: Setup) -> None:
        self.image, self.usable, self.setup = image, usable, setup
        self._sweeps: dict[int, list[tuple[Features, bool]]] = {}

    @computed_once
    def tissue(self) -> np.ndarray:
        return tissue_mask(self.image)

    @computed_once
    def area(self) -> float:
        """Of the tissue's hull."""
        return cv2.contourArea(hull_of(self.tissue))

    @computed_once
    def levels(self) -> list[Level]:
        return self._pyramid(NARROW, range(self.setup.depth))

    @computed_once
    def broad_levels(self) -> list[Level]:
        finest = _finest_flow_level(self.setup.depth)
        return self._pyramid(BROAD, range(finest, finest + 3))

    @computed_once
    def rings(self) -> Rings:
        return rings(self.image, self.tissue, RINGS_RADIUS * self.setup.side)

    @computed_once
    def silhouette(self) -> Silhouette | None:
        return silhouette_of(self.image)

    @computed_once
    def inverted(self) -> "WorkingImage":
        return WorkingImage(255 - self.image, self.usable, self.setup)

    @computed_once
    def keypoints(self) -> Features:
        return self._sift(mirrored=False)

    @computed_once
    def mirrored_keypoints(self) -> Features:
        return self._sift(mirrored=True)

    @computed_once
    def cells(self) -> Features:
        return self._resnet(CELLS_SIDE, [np.eye(3)])[0]

    @computed_once
    def fine_cells(self) -> Features:
        return self._resnet(2 * CELLS_SIDE, [np.eye(3)])[0]

    def prepared(self) -> "WorkingImage":
        """Compute now what every search needs."""
        self.levels, self.rings  # noqa: B018
        return self

    def is_same_as(self, other: "WorkingImage") -> bool:
        return np.array_equal(self.image, other.image)

    def turned_cells(self, sweep: int) -> list[tuple[Features, bool]]:
        """Return the cells at several angles on both faces, each with whether it is mirrored.

        Sweep 1 lies halfway between the angles of sweep 0.
        """
        if sweep not in self._sweeps:
            turns = [rotation(2 * np.pi * (step + sweep / 2) / ANGLES) for step in range(ANGLES)]
            faces = (self._resnet(CELLS_SIDE, [turn, turn @ MIRROR]) for turn in turns)
            self._sweeps[sweep] = [entry for both in faces for entry in zip(both, (False, True), strict=True)]
        return self._sweeps[sweep]

    def remapped(self, resample: Callable[[np.ndarray], np.ndarray]) -> "WorkingImage":
        """Return it with its pixels moved. `resample` takes and gives an 8-bit image."""
        usable = None if self.usable is None else resample(self.usable.view(np.uint8)) > 0
        return WorkingImage(resample(self.image), usable, self.setup)

    def _pyramid(self, band: Band, numbers: range) -> list[Level]:
        return pyramid(self.image, self.usable, self.setup.depth, band, numbers)

    def _sift(self, mirrored: bool) -> Features:
        self.setup.check_cancelled()
        mask = self.tissue if self.usable is None else self.tissue & self.usable
        return sift_features(self.image, mask, mirrored, self.setup.device)

    def _resnet(self, side: float, poses: list[np.ndarray]) -> list[Features]:
        assert self.setup.network
        self.setup.check_cancelled()
        return resnet_features(self.setup.network, self.image, self.tissue, side / self.setup.side, poses)
