"""Other ways to align sections. Each chains the fits of adjacent pairs, made on reduced copies."""

import itertools
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from .moves import swap_xy

LARGEST = 1024  # pixels along a copy's side
Pair = Callable[[np.ndarray, np.ndarray, str], np.ndarray]
"""Gives the 3 × 3 matrix from a moving image's (x, y) to a fixed one's."""


def by_keypoints(detector: cv2.Feature2D, norm: int) -> Pair:
    """Keypoints, the ratio test and RANSAC. An image's keypoints are kept for its next pair."""
    latest: list = [None, None]

    def describe(image: np.ndarray) -> tuple:
        if latest[0] is not image:
            latest[:] = image, detector.detectAndCompute(cv2.equalizeHist(image), None)
        return latest[1]

    def pair(fixed: np.ndarray, moving: np.ndarray, model: str) -> np.ndarray:
        (there, theirs), (here, ours) = describe(fixed), describe(moving)
        nearest = cv2.BFMatcher(norm).knnMatch(ours, theirs, k=2) if min(len(here), len(there)) > 3 else []
        good = [best for best, second in nearest if best.distance < 0.9 * second.distance]
        if len(good) < 4:
            return np.eye(3)
        points = np.float32([(here[m.queryIdx].pt, there[m.trainIdx].pt) for m in good]).swapaxes(0, 1).copy()
        estimate = cv2.estimateAffinePartial2D if model == "rigid" else cv2.estimateAffine2D
        matrix, inliers = estimate(*points, ransacReprojThreshold=0.01 * max(fixed.shape), maxIters=10_000)
        if matrix is None or abs(np.linalg.det(matrix[:, :2])) < 0.25:
            return np.eye(3)
        if model == "rigid":
            source, target = points[:, inliers[:, 0] > 0].mean(1)
            matrix[:, :2] /= np.hypot(*matrix[0, :2])
            matrix[:, 2] = target - matrix[:, :2] @ source
        return np.vstack([matrix, [0, 0, 1]])

    return pair


def stackreg(fixed: np.ndarray, moving: np.ndarray, model: str) -> np.ndarray:
    from pystackreg import StackReg

    return np.linalg.pinv(
        StackReg(StackReg.RIGID_BODY if model == "rigid" else StackReg.AFFINE).register(fixed, moving)
    )


def elastix(fixed: np.ndarray, moving: np.ndarray, model: str) -> np.ndarray:
    import itk

    options = itk.ParameterObject.New()
    options.AddParameterMap(options.GetDefaultParameterMap("rigid" if model == "rigid" else "affine"))
    options.SetParameter("WriteResultImage", "false")
    images = (itk.image_from_array(image.astype(np.float32)) for image in (fixed, moving))
    try:
        found = itk.elastix_registration_method(*images, parameter_object=options)[1].GetParameterMap(0)
    except RuntimeError:
        return np.eye(3)
    *linear, x, y = map(float, found["TransformParameters"])
    if model == "rigid":
        linear = [np.cos(linear[0]), -np.sin(linear[0]), np.sin(linear[0]), np.cos(linear[0])]
    matrix, centre = np.eye(3), np.array(found["CenterOfRotationPoint"], float)
    matrix[:2, :2] = np.reshape(linear, (2, 2))
    matrix[:2, 2] = centre + np.array([x, y]) - matrix[:2, :2] @ centre
    return np.linalg.inv(matrix)


PAIRS: dict[str, Pair] = {
    "sift": by_keypoints(cv2.SIFT_create(4000), cv2.NORM_L2),
    "orb": by_keypoints(cv2.ORB_create(4000), cv2.NORM_HAMMING),
    "stackreg": stackreg,
    "elastix": elastix,
}


def matrices(pair: Pair, images: Sequence[np.ndarray], model: str) -> list[np.ndarray]:
    """Return the matrices from each 8-bit section's (y, x) to the first one's. Any model but rigid is affine."""
    scale = min(1, LARGEST / max(max(image.shape) for image in images))
    greys = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image for image in images)
    small = [cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for grey in greys]
    shape = np.max([each.shape for each in small], 0)
    small = [np.pad(each, [(0, n) for n in shape - each.shape], "edge") for each in small]
    shrink = np.array([[scale, 0, scale / 2 - 0.5], [0, scale, scale / 2 - 0.5], [0, 0, 1]])
    chain = itertools.accumulate((pair(*two, model) for two in itertools.pairwise(small)), np.matmul, initial=np.eye(3))
    return [swap_xy(np.linalg.inv(shrink) @ matrix @ shrink) for matrix in chain]
