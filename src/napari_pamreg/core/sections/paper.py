"""The published pipeline, built from the same parts as the default: SIFT on the image and on a ResNet50 map."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch

from napari_pamreg.core.arrays import cast
from napari_pamreg.core.progress import Stage
from napari_pamreg.core.sections.links import RESNET, SIFT, Link, Matches, anchors_of
from napari_pamreg.core.sections.match.features import below_adaptive_threshold, sift_points
from napari_pamreg.core.sections.match.mlesac import mlesac
from napari_pamreg.core.sections.match.resnet import ResNet
from napari_pamreg.core.sections.match.verify import HINTED, Proposal, verified
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.prepare.reduce import stretched
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import corners, is_plausible, move

TOLERANCE = 0.01  # of MLESAC, as a share of the image's longer side
SAMPLES = 8192
LEAST_INLIERS = 10
LONGEST_GAP = 3

Keypoints = tuple[np.ndarray, np.ndarray, np.ndarray]  # positions, descriptors and sources


def chain_sections(
    indices: Sequence[int], image_of: Callable[[int], WorkingImage], settings: SectionSettings, stage: Stage
) -> list[Link]:
    chain = _Chain(settings)
    for index in stage.through(indices):
        chain.add(index, image_of(index))
    return chain.links


class _Chain:
    """Takes the sections in order, and links each to the nearest one before it that it matches."""

    def __init__(self, settings: SectionSettings) -> None:
        self.settings = settings
        self.links: list[Link] = []
        self._recent: list[tuple[int, WorkingImage, Keypoints]] = []
        self._groups: dict[int, int] = {}  # recent sections that are joined share a number

    def add(self, index: int, working: WorkingImage) -> None:
        points = keypoints(
            prepared(working.image, self.settings), working.setup.network, self.settings, working.setup.check_cancelled
        )
        self._groups[index] = index
        for other, fixed, fixed_points in reversed(self._recent):
            if self._groups[other] == self._groups[index]:
                continue
            working.setup.check_cancelled()
            if link := self._link((other, index), fixed, working, nearest(fixed_points, points, self.settings)):
                self.links.append(link)
                old, new = self._groups[index], self._groups[other]
                self._groups = {k: new if group == old else group for k, group in self._groups.items()}
        self._recent = [*self._recent[-LONGEST_GAP:], (index, working, points)]
        self._groups = {k: self._groups[k] for k, _, _ in self._recent}

    def _link(self, pair: tuple[int, int], fixed: WorkingImage, moving: WorkingImage, matches: Matches) -> Link | None:
        tolerance, model = TOLERANCE * max(fixed.image.shape), self.settings.linear_model
        found = mlesac(
            matches.moving, matches.fixed, model, tolerance, samples=SAMPLES, ranked=True, rng=self.settings.seed
        )
        if not found or not is_plausible(found.matrix, corners(moving.image.shape)):
            return None
        source, target = matches.moving[found.inliers], matches.fixed[found.inliers]
        if len(np.unique(target.round(), axis=0)) < LEAST_INLIERS:
            return None
        # The paper accepts every fit. Block correlation only judges it here, and never changes it.
        check = verified(fixed, moving, Proposal(found.matrix))
        if not check or check.evidence < HINTED:
            return None
        scatter = float(np.median(np.linalg.norm(move(found.matrix, source) - target, axis=1)))
        shown = matches._replace(inliers=found.inliers).thinned()
        return Link(*pair, found.matrix, anchors_of(source), scatter, 1, check.quality, matches=shown)


def prepared(image: np.ndarray, settings: SectionSettings) -> np.ndarray:
    """Adjust contrast and brightness (Eq. 1), then denoise by non-local means."""
    adjusted = cast(settings.alpha * image.astype(np.float32) + settings.beta, np.uint8)
    return cv2.fastNlMeansDenoising(adjusted, h=settings.denoise) if settings.denoise else adjusted


def keypoints(
    image: np.ndarray, network: ResNet | None, settings: SectionSettings, check_cancelled: Callable[[], object]
) -> Keypoints:
    """Run SIFT on the image (Eq. 9) and on its ResNet50 map (Eq. 10), and concatenate the two (Eq. 11)."""
    pictures = {} if settings.features == "resnet" else {SIFT: image}
    if network:
        check_cancelled()
        with torch.inference_mode():
            pictures[RESNET] = stretched(network.feature_map(network.batch(image[None]))[0, 0].cpu().numpy())
    found = {source: sift_points(picture) for source, picture in pictures.items()}
    positions, descriptors = (np.concatenate(parts) for parts in zip(*found.values(), strict=True))
    return (
        positions,
        descriptors,
        np.repeat(list(found), [len(part[0]) for part in found.values()]).astype(np.uint8),
    )


def nearest(fixed: Keypoints, moving: Keypoints, settings: SectionSettings) -> Matches:
    """Match each moving keypoint to its nearest (Eq. 12), and apply the adaptive threshold (Eq. 13)."""
    if min(len(fixed[0]), len(moving[0])) < LEAST_INLIERS:
        return Matches.joined()
    cv2.setRNGSeed(settings.seed % 2**31)  # FLANN's trees are random
    matcher = cv2.FlannBasedMatcher() if settings.matcher == "flann" else cv2.BFMatcher()
    # The most distinctive matches go first, for MLESAC to try early.
    pairs = matcher.knnMatch(moving[1], fixed[1], k=2)
    found = [best for best, _ in sorted(pairs, key=lambda two: two[0].distance / (two[1].distance + 1e-6))]
    kept = below_adaptive_threshold(np.array([match.distance for match in found]))
    own, partner = np.array([(match.queryIdx, match.trainIdx) for match in found])[kept].T
    return Matches(fixed[0][partner], moving[0][own], np.ones(len(own), bool), moving[2][own])
