"""The scores of `metrics` for two NumPy planes, where no gradient is needed and only some pixels count."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch

from napari_pamreg.core import metrics


def among(metric: Callable[..., torch.Tensor], a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """Return a score that takes no account of the pixels' places, such as NCC, of those in the mask."""
    return float(metric(*(torch.from_numpy(plane[mask])[None] for plane in (a, b))))


def similarity(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the SSIM round each pixel. OpenCV blurs ten times as quickly as torch."""
    side = 2 * metrics.blur_radius(metrics.SSIM_WINDOW) + 1
    window = partial(cv2.GaussianBlur, ksize=(side, side), sigmaX=metrics.SSIM_WINDOW, borderType=cv2.BORDER_REPLICATE)
    return metrics.ssim_map(a, b, window)


def mean_of(values: np.ndarray) -> float:
    return float(values.mean(dtype=float)) if values.size else np.nan
