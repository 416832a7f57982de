"""Agreement between two images, over their last two axes. Differentiable, so the losses use them too.

A mask limits the score to some pixels. A score that is not defined, as NCC on a flat image, is NaN.
"""

import torch
from torch import Tensor
from torch.nn import functional

PLANE = (-2, -1)


def masked_mean(values: Tensor, mask: Tensor | None = None) -> Tensor:
    if mask is None:
        return values.mean(PLANE)
    return values.where(mask, 0).sum(PLANE) / mask.sum(PLANE)


def ncc(a: Tensor, b: Tensor, mask: Tensor | None = None) -> Tensor:
    """Normalised cross-correlation, from -1 to 1."""
    a, b = (image - masked_mean(image, mask)[..., None, None] for image in (a, b))
    return masked_mean(a * b, mask) / (masked_mean(a * a, mask).sqrt() * masked_mean(b * b, mask).sqrt())


def psnr(a: Tensor, b: Tensor, mask: Tensor | None = None) -> Tensor:
    """Peak signal-to-noise ratio in dB, of images scaled to 0..1."""
    return -10 * masked_mean((a - b) ** 2, mask).log10()


def ssim(a: Tensor, b: Tensor, mask: Tensor | None = None) -> Tensor:
    """Structural similarity of images scaled to 0..1."""
    return masked_mean(ssim_map(a, b), mask)


def ssim_map(a: Tensor, b: Tensor) -> Tensor:
    """Structural similarity round each pixel, in a Gaussian window of 1.5 pixels."""
    mean_a, mean_b, aa, bb, ab = blur(torch.stack([a, b, a * a, b * b, a * b]), 1.5)
    c1, c2 = 0.01**2, 0.03**2
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    return (2 * product + c1) * (2 * (ab - product) + c2) / ((squares + c1) * (aa + bb - squares + c2))


def blur(images: Tensor, sigma: float | tuple[float, float]) -> Tensor:
    """Gaussian blur over the last two axes, with the edges continued. Sigma is in pixels, or (y, x); 0 skips."""
    planes = images.reshape(1, -1, *images.shape[-2:])
    count = planes.shape[1]
    for axis, width in enumerate(sigma if isinstance(sigma, tuple) else (sigma, sigma)):
        if radius := int(3.5 * width + 0.5):
            taps = torch.arange(-radius, radius + 1, device=images.device, dtype=images.dtype)
            kernel = torch.softmax(-0.5 * (taps / width) ** 2, 0).view((-1, 1) if axis == 0 else (1, -1))
            planes = functional.pad(
                planes, (0, 0, radius, radius) if axis == 0 else (radius, radius, 0, 0), "replicate"
            )
            planes = functional.conv2d(planes, kernel.expand(count, 1, -1, -1), groups=count)
    return planes.reshape(images.shape)
