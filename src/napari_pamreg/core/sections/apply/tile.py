"""Drawing one tile of a section, from only the window that it shows."""

from collections.abc import Callable

import cv2
import numpy as np

from napari_pamreg.core.sections.apply.places import Places, places_by_piece
from napari_pamreg.core.sections.series import Section
from napari_pamreg.core.sections.warps import Warp
from napari_pamreg.core.values import stored

MARGIN = 3  # source pixels that cubic interpolation reaches
WIDEST_WINDOW = 3072  # pixels; a tile that shows more of its section is drawn in halves
ALIASING = 1.3  # a section that shrinks more is blurred first
BLUR = 0.4  # σ in output pixels that leaves it as sharp as the others
TIE = 1e-3  # pixels; with this added, a place midway between two pixels always takes the later one
# Plain rounding and clipping will do for whole numbers that span many levels, if few of them are at the lowest.
MANY_LEVELS, FEW_PIXELS = 32, 0.001
ROUNDED_BY_OPENCV = ("uint8", "uint16", "int16")
INTERLEAVED = (1, 3, 4)  # the numbers of channels that OpenCV resamples together, far sooner than one by one


def draw_tile(section: Section, warp: Warp, y: np.ndarray, x: np.ndarray, fill: np.ndarray, labels: bool) -> np.ndarray:
    """Return the (Y, X, channels) pixels that the section shows at evenly spaced reference rows y and columns x."""
    shrink = 1 / np.sqrt(abs(np.linalg.det(warp.matrix / warp.matrix[2, 2])))
    blur = BLUR * np.sqrt(shrink**2 - 1) if shrink > ALIASING and not labels else 0
    tile = None
    for places, shown in places_by_piece(warp, y, x):
        is_copy = _is_whole(places.reach) and warp.is_whole
        drawn = _sampled(section, places, fill, labels or is_copy, blur)
        if np.all(shown):
            return drawn
        tile = _filled((len(y), len(x)), fill) if tile is None else tile
        np.copyto(_pixels(tile), _pixels(drawn), where=shown)
    return _filled((len(y), len(x)), fill) if tile is None else tile


def _sampled(section: Section, places: Places, fill: np.ndarray, nearest: bool, blur: float) -> np.ndarray:
    margin = MARGIN + 3 * blur
    low, high = (places.reach + np.array([[-margin], [margin + 1]])).clip(0, section.shape).astype(int)
    if (low >= high).any():
        return _filled(places.shape, fill)
    if (high - low).max() > WIDEST_WINDOW and max(places.shape) > 1:
        axis = int(np.argmax(places.shape))
        return np.concatenate([_sampled(section, half, fill, nearest, blur) for half in places.halves(axis)], axis)

    window = section.read(slice(int(low[0]), int(high[0])), slice(int(low[1]), int(high[1])))
    inside = places.counted_from(low - TIE * nearest)
    if nearest:
        tile = _nearest(window, inside)
    else:
        is_picture = section.is_rgb and window.dtype == np.uint8
        tile = _in_groups(lambda channels: _cubic(channels, inside, blur, is_picture), window)
    if (places.reach[0] < -0.5).any() or (places.reach[1] + 0.5 >= section.shape).any():
        outside = inside.sample(np.zeros(window.shape[:2], np.uint8), cv2.INTER_NEAREST, borderValue=1)
        np.copyto(_pixels(tile), _pixels(fill.astype(tile.dtype)), where=outside.view(bool))
    return tile


def _nearest(window: np.ndarray, places: Places) -> np.ndarray:
    """OpenCV lacks most of NumPy's types, so it is given each value as one or more small whole numbers."""

    def copied(words: np.ndarray) -> np.ndarray:
        return np.atleast_3d(places.sample(words, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE))

    words = window if window.strides[-1] == window.itemsize else np.ascontiguousarray(window)
    return _in_groups(copied, words.view(np.uint8 if window.itemsize == 1 else np.uint16)).view(window.dtype)


def _cubic(window: np.ndarray, places: Places, blur: float, is_picture: bool) -> np.ndarray:
    """Interpolate each channel within its own range, and so that counts keep their total."""

    def cubic(values: np.ndarray) -> np.ndarray:
        smooth = cv2.GaussianBlur(values, (0, 0), blur) if blur else values
        return np.atleast_3d(places.sample(smooth, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE))

    low, high = (extreme.reduce(extreme.reduce(window)).astype(float) for extreme in (np.minimum, np.maximum))
    is_bright = is_picture & (low >= MANY_LEVELS)  # such as a slide's bare glass, which holds no counts
    is_plain = np.zeros(len(low), bool)
    if window.dtype in ROUNDED_BY_OPENCV:
        is_plain = is_bright | ((high - low >= MANY_LEVELS) & _seldom_at(low, window[::4]))
    if is_plain.any():
        tile = cubic(window)
        np.maximum(tile, _along(tile, low), out=tile)
        np.minimum(tile, _along(tile, high), out=tile)
        is_plain &= is_bright | _seldom_at(low, tile[::4])
    else:
        tile = np.empty((*places.shape, len(low)), window.dtype)
    for channel in np.flatnonzero(~is_plain):
        plane, limits = window[..., channel], (low[channel], high[channel])
        if not np.isfinite(limits).all():
            finite = plane[np.isfinite(plane)]
            limits = (finite.min(), finite.max()) if finite.size else (0, 0)
        exact = cubic(plane.astype(np.result_type(plane.dtype, np.float32), copy=False))
        tile[..., channel] = stored(exact[..., 0], plane.dtype, *limits)
    return tile


def _seldom_at(low: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Tell for each channel whether few of its pixels are at its lowest value. One with many holds counts."""
    shares = cv2.mean((image == _along(image, low)).view(np.uint8))
    return np.array(shares[: len(low)]) <= FEW_PIXELS


def _in_groups(resample: Callable[[np.ndarray], np.ndarray], image: np.ndarray) -> np.ndarray:
    if image.shape[-1] in INTERLEAVED and image.strides[1] == image.shape[-1] * image.itemsize:
        return resample(image)
    return np.dstack([resample(np.ascontiguousarray(image[..., c : c + 1])) for c in range(image.shape[-1])])


def _along(image: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a value for each channel as a whole row of the image. NumPy is slow over a short last axis."""
    return np.tile(values.astype(image.dtype), (image.shape[1], 1))


def _pixels(image: np.ndarray) -> np.ndarray:
    """Return a view in which all the channels of a pixel are one value."""
    return image.view(f"V{image.shape[-1] * image.itemsize}")[..., 0]


def _filled(shape: tuple[int, ...], fill: np.ndarray) -> np.ndarray:
    return np.tile(fill, (*shape, 1))


def _is_whole(numbers: np.ndarray) -> bool:
    return bool((np.abs(numbers - np.rint(numbers)) < 1e-6).all())
