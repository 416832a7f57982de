"""Agreement between two images, over their last two axes. Differentiable, so the losses use them too.

A score that is not defined, as NCC on a flat image, is NaN.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

PLANE = (-2, -1)
SSIM_WINDOW, SSIM_FLOORS = 1.5, (0.01**2, 0.03**2)  # the Gaussian's sigma in pixels, and C1 and C2 (Wang et al., 2004)
BLUR_REACH = 3.5  # standard deviations


def ncc(a: Tensor, b: Tensor) -> Tensor:
    """Normalised cross-correlation, from -1 to 1."""
    a, b = (image - image.mean(PLANE, keepdim=True) for image in (a, b))
    return (a * b).sum(PLANE) / ((a * a).sum(PLANE).sqrt() * (b * b).sum(PLANE).sqrt())


def psnr(a: Tensor, b: Tensor) -> Tensor:
    """Peak signal-to-noise ratio in dB, of images scaled to 0..1."""
    return -10 * (a - b).square().mean(PLANE).log10()


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Structural similarity of images scaled to 0..1."""
    return ssim_map(a, b, lambda images: blur(images, SSIM_WINDOW)).mean(PLANE)


def ssim_map(a: Any, b: Any, window: Callable[[Any], Any]) -> Any:
    """Structural similarity round each pixel, of tensors or arrays. `window` takes their local means."""
    mean_a, mean_b, energy, ab = map(window, (a, b, a * a + b * b, a * b))
    c1, c2 = SSIM_FLOORS
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    return (2 * product + c1) * (2 * (ab - product) + c2) / ((squares + c1) * (energy - squares + c2))


def blur_radius(sigma: float) -> int:
    return int(BLUR_REACH * sigma + 0.5)


def blur(images: Tensor, sigma: float | tuple[float, float]) -> Tensor:
    """Gaussian blur over the last two axes, with the edges continued. Sigma is in pixels, or (y, x); 0 skips."""
    for axis, width in zip(PLANE, sigma if isinstance(sigma, tuple) else (sigma, sigma), strict=True):
        if radius := blur_radius(width):
            weights, size = (
                torch.softmax(-0.5 * (torch.arange(-radius, radius + 1.0).double() / width) ** 2, 0).tolist(),
                images.shape[axis],
            )
            first, last = (images.narrow(axis, end, 1).repeat_interleave(radius, axis) for end in (0, -1))
            padded = torch.cat([first, images, last], axis)
            images = weights[0] * padded.narrow(axis, 0, size)
            for start, weight in enumerate(weights[1:], 1):  # several times quicker than a one-channel convolution
                images.add_(padded.narrow(axis, start, size), alpha=weight)
    return images
