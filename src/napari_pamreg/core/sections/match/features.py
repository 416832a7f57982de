"""Points with descriptors, from SIFT and from ResNet50, and the matching of two such sets."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.ndimage import binary_erosion
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.device import fast_dtype, in_batches
from napari_pamreg.core.sections.links import NO_MATCHES, RESNET, SIFT, Matches
from napari_pamreg.core.sections.match.resnet import STRIDE, ResNet
from napari_pamreg.core.sections.prepare.reduce import border_level, resized
from napari_pamreg.core.sections.prepare.tissue import hull_of
from napari_pamreg.core.sections.transforms import lattice, move, resizing, swap_xy, translation

SIFT_POINTS = 2000
SIFT_CONTRAST = 0.02  # half OpenCV's default, for pale stains
DISTINCT = 0.95  # Lowe's ratio of the nearest distance to the second; lax, since MLESAC follows
BATCH = 8  # poses that go through ResNet50 at once
MEDIAN_MULTIPLE = 5  # α of Eq. 13


class Features(NamedTuple):
    points: np.ndarray  # (N, 2) working pixels
    descriptors: Tensor  # (N, length), each of unit length
    source: int


def sift_points(image: np.ndarray, mask: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the (y, x) positions and the 128 numbers of an 8-bit image's strongest keypoints."""
    detector = cv2.SIFT.create(SIFT_POINTS, contrastThreshold=SIFT_CONTRAST, enable_precise_upscale=True)
    keypoints, descriptors = detector.detectAndCompute(image, None if mask is None else mask.view(np.uint8))
    if not keypoints:
        return np.zeros((0, 2)), np.zeros((0, 128), np.float32)
    return np.array([keypoint.pt[::-1] for keypoint in keypoints]), descriptors


def sift_features(image: np.ndarray, mask: np.ndarray, mirrored: bool, device: torch.device) -> Features:
    """Describe the image, or its mirror image. Points are in the image's own pixels either way."""
    if mirrored:
        image, mask = image[:, ::-1].copy(), mask[:, ::-1].copy()
    points, histograms = sift_points(image, mask)
    if mirrored:
        points[:, 1] = image.shape[1] - 1 - points[:, 1]
    # Square roots compare histograms by their Hellinger distance, which a few large bins sway less.
    return Features(points, functional.normalize(torch.from_numpy(histograms).to(device).sqrt()), SIFT)


def resnet_features(
    network: ResNet, image: np.ndarray, tissue: np.ndarray, zoom: float, poses: Sequence[np.ndarray]
) -> list[Features]:
    """Describe the cells that cover the tissue, with the image resized by `zoom` and laid in each pose."""
    small, background = resized(image, zoom), border_level(image)
    hull = hull_of(tissue)[:, ::-1]
    outlines = [move(pose @ resizing(zoom), hull) for pose in poses]
    # Whole cells, so that sections of similar sizes share the kernels that were set up for one of them.
    shape = STRIDE * (np.max([np.ptp(outline, axis=0) for outline in outlines], 0) // STRIDE + 1).astype(int)
    frames = [
        translation(np.rint((shape - outline.min(0) - outline.max(0)) / 2)) @ pose
        for pose, outline in zip(poses, outlines, strict=True)
    ]
    turned = np.array(
        [cv2.warpAffine(small, swap_xy(f)[:2], shape[::-1].tolist(), borderValue=(background,)) for f in frames]
    )
    with torch.inference_mode():
        maps = torch.cat(list(in_batches(lambda part: network(network.batch(turned[part])), len(turned), BATCH)))
    centres = lattice(maps.shape[2:]).reshape(-1, 2) * STRIDE
    return [
        _cells(cells, move(np.linalg.inv(frame @ resizing(zoom)), centres), tissue)
        for cells, frame in zip(maps, frames, strict=True)
    ]


def _cells(maps: Tensor, points: np.ndarray, tissue: np.ndarray) -> Features:
    pixels = np.rint(points).astype(int)
    inside = pixels.clip(0, np.array(tissue.shape) - 1)
    on_tissue = (pixels == inside).all(1) & tissue[tuple(inside.T)]
    # The outer ring of cells sees the network's zero padding, and would match in any two images.
    inner = binary_erosion(np.ones(maps.shape[1:], bool)).ravel()
    kept = np.flatnonzero(inner & on_tissue)
    return Features(points[kept], standardised(maps, kept).to(fast_dtype(maps.device)), RESNET)


def standardised(maps: Tensor, kept: np.ndarray) -> Tensor:
    """Return some cells as unit vectors, each channel standardised over them, which removes most of the stain."""
    cells = maps.flatten(1).T[torch.from_numpy(kept).to(maps.device)].float()
    cells = cells - cells.mean(0)
    return functional.normalize(cells / (cells.square().mean(0).sqrt() + 1e-3))


def match(fixed: Features, moving: Features) -> Matches:
    """Pair the points that are each other's nearest in descriptor space (Eq. 12, both ways)."""
    if min(len(fixed.points), len(moving.points)) < 2:
        return NO_MATCHES
    cosines = (moving.descriptors @ fixed.descriptors.T).float()
    (closest, runner_up), (nearest, _) = (part.T.cpu().numpy() for part in cosines.topk(2))
    distances, seconds = (np.sqrt((2 - 2 * cosine).clip(1e-4)) for cosine in (closest, runner_up))
    kept = closest >= cosines.amax(0).cpu().numpy()[nearest]
    if fixed.source == SIFT:  # a cell's runner-up is the cell beside it, so only keypoints must stand out
        kept &= distances < DISTINCT * seconds
    kept &= below_adaptive_threshold(distances)
    return Matches.of(fixed.points[nearest[kept]], moving.points[kept], fixed.source)


def below_adaptive_threshold(distances: np.ndarray) -> np.ndarray:
    """Flag the matches whose descriptor distance is at most five times the median (Eq. 13)."""
    return distances <= MEDIAN_MULTIPLE * np.median(distances)
