"""Working images: each section as a small, grey, 8-bit picture, all at one pixel size."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.arrays import cast
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.series import Section

MIN_SIDE = 16
SMALLEST_WORKING_SIDE = 256  # smaller sections are enlarged, to hold enough blocks and ResNet50 cells
MAX_WORKING_BYTES = 6 << 30
STRIP_VALUES = 1 << 25
LARGEST_SECTION = 3  # times fit_size; one outsize section reduces the whole series further
LONGEST_WORKING_SIDE = 16_000  # pixels; OpenCV resamples nothing past 32,767
PIXEL_SIZE_RANGE = 100  # the largest pixel size over the smallest; more is taken for a mix of units
FLAT = 1e-5  # of the grey level; a smaller range is rounding error, not contrast
OVERSAMPLING = 1.5  # binned pixels to a working pixel, at least, unless they are the working pixels
CLIPPED = 0.002  # of the pixels, at each end of the range


def working_scales(shapes: np.ndarray, pixel_sizes: ArrayLike | None, fit_size: int) -> np.ndarray:
    """Return the (N, 2) factors that bring the sections to one pixel size, and a typical one to `fit_size`."""
    if shapes.min() < MIN_SIDE:
        index = int(shapes.min(1).argmin())
        raise PamregError(
            f"Section {index} is {shapes[index, 0]} × {shapes[index, 1]} pixels, which is too small to "
            f"align: {MIN_SIDE} × {MIN_SIDE} is the least. If the axes are in another order, name them."
        )
    sizes = _checked_pixel_sizes(pixel_sizes, len(shapes))
    sides = np.sqrt((shapes * sizes).prod(1))
    typical = np.argsort(sides)[(len(sides) - 1) // 2]
    wanted = np.clip(sides[typical] / sizes[typical].min(), SMALLEST_WORKING_SIDE, fit_size)
    scales = sizes * min(
        wanted / sides[typical], LARGEST_SECTION * fit_size / sides.max(), LONGEST_WORKING_SIDE / (shapes * sizes).max()
    )
    if (shapes * scales).prod(1).sum() > MAX_WORKING_BYTES:
        raise PamregError(f"{len(shapes):,} sections at fit_size {fit_size} exceed the limit of 6 GB. Lower it.")
    return scales


def _checked_pixel_sizes(pixel_sizes: ArrayLike | None, count: int) -> np.ndarray:
    try:
        sizes = np.asarray(1 if pixel_sizes is None else pixel_sizes, float)
        if sizes.ndim == 1 and len(sizes) != count:
            raise ValueError
        sizes = np.broadcast_to(sizes[:, None] if sizes.ndim == 1 else sizes, (count, 2))
    except (TypeError, ValueError):
        raise PamregError(f"pixel_sizes needs a number or a (y, x) pair for each of {count} sections.") from None
    if not (np.isfinite(sizes) & (sizes > 0)).all() or sizes.max() > PIXEL_SIZE_RANGE * sizes.min():
        raise PamregError(f"pixel_sizes must be positive, and within a factor of {PIXEL_SIZE_RANGE} of each other.")
    return sizes / sizes.min()


def reduced(
    section: Section, scale: np.ndarray, channel: int | None, check_cancelled: Callable[[], object] = lambda: None
) -> np.ndarray:
    """Read a section in strips, and return it grey and resized by exactly the (y, x) factors.

    Values are float32 in the section's own units, unless channels were mixed. Invalid pixels are NaN.
    """
    planes = reduced_planes(section, scale, channel, check_cancelled)
    return planes[0] if len(planes) == 1 else np.array([stretched(p) for p in planes], np.float32).mean(0)


def reduced_planes(
    section: Section, scale: np.ndarray, channel: int | None, check_cancelled: Callable[[], object] = lambda: None
) -> list[np.ndarray]:
    """As `reduced`, but with a plane for each of the channels that it would mix."""
    if channel is not None and channel >= section.channels > 1:
        raise PamregError(f"There is no channel {channel}: they count from 0 to {section.channels - 1}.")
    (height, width), (down, across) = section.shape, _bins(scale).clip(1, section.shape).tolist()
    rows = max(1, STRIP_VALUES // (width * section.channels * down)) * down
    strips = []
    for top in range(0, height - height % down, rows):
        check_cancelled()
        strip = section.read(slice(top, min(top + rows, height - height % down)), slice(0, width - width % across))
        strips.append([_binned(plane, down, across) for plane in _planes(strip, section.is_rgb, channel)])
    return [resized(np.vstack(parts), scale * (down, across)) for parts in zip(*strips, strict=True)]


def _bins(scale: np.ndarray) -> np.ndarray:
    """Return how many pixels to average along each axis. Any remaining factor is resized from enough pixels."""
    return np.where(1 / scale % 1 == 0, 1 / scale, 1 / (OVERSAMPLING * scale)).astype(int)


def _planes(strip: np.ndarray, is_rgb: bool, channel: int | None) -> list[np.ndarray]:
    if channel is not None and strip.shape[2] > 1:
        return [strip[..., channel]]
    if is_rgb:
        colours: np.ndarray = np.ascontiguousarray(strip[..., :3], np.uint8 if strip.dtype == np.uint8 else np.float32)
        return [cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY)]
    return [strip[..., k] for k in range(strip.shape[2])]


def _binned(plane: np.ndarray, down: int, across: int) -> np.ndarray:
    size = plane.shape[1] // across, plane.shape[0] // down
    plane = plane.astype(np.float32)
    return plane if down == across == 1 else cv2.resize(plane, size, interpolation=cv2.INTER_AREA)


def resized(image: np.ndarray, factor: ArrayLike) -> np.ndarray:
    """Resize as `transforms.resizing` says: by the factor itself, not by the ratio of the rounded sizes."""
    down, across = np.maximum(np.broadcast_to(factor, 2), 1 / np.array(image.shape[:2])).tolist()
    if down == across == 1:
        return image
    method = cv2.INTER_AREA if max(down, across) <= 1 else cv2.INTER_CUBIC
    # Given a size that rounds to the same, OpenCV would copy instead of scaling.
    padded = cv2.copyMakeBorder(image, 0, 2, 0, 2, cv2.BORDER_REPLICATE)
    height, width = round(image.shape[0] * down), round(image.shape[1] * across)
    if (round(len(padded) * down), round(padded.shape[1] * across)) == padded.shape[:2]:
        matrix = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2]])
        return cv2.warpAffine(padded, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(padded, None, fx=across, fy=down, interpolation=method)[:height, :width].copy()


def stretched(image: np.ndarray, within: np.ndarray | bool = True) -> np.ndarray:
    """Return the image as uint8, stretched to the contrast `within` a mask, with invalid pixels at the median."""
    valid = np.isfinite(image)
    values = image[::2, ::2][(valid & within)[::2, ::2]]
    if not values.size:
        return np.zeros(image.shape, np.uint8)
    low, middle, high = (quantile(values, share) for share in (CLIPPED, 0.5, 1 - CLIPPED))
    if low == high:  # a few bright points are all there is
        low, high = float(values.min()), float(values.max())
    if high - low <= FLAT * max(abs(low), abs(high)):
        return np.zeros(image.shape, np.uint8)
    return cast(((image if valid.all() else np.where(valid, image, middle)) - low) / (high - low) * 255, np.uint8)


def quantile(values: np.ndarray, share: float) -> float:
    """Return the value of the nearest rank, which takes a tenth of the time of NumPy's interpolation."""
    rank = round(share * (values.size - 1))
    return float(np.partition(values, rank, axis=None)[rank])


def border_level(image: np.ndarray) -> float:
    """Return the background's grey level, as the median of the image's edge."""
    return quantile(np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]]), 0.5)


def blurred(image: np.ndarray, sigma: float, border: int = cv2.BORDER_REFLECT_101) -> np.ndarray:
    return cv2.GaussianBlur(image, (2 * round(3 * sigma) + 1,) * 2, sigma, borderType=border)
