"""The pictures of a volume as a figure: amplitude and depth side by side, with their colour bars and a scale bar."""

import math
from importlib.metadata import distribution
from typing import NamedTuple, Self

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_pamreg.core.arrays import cast
from napari_pamreg.core.echoes.pictures import Pictures
from napari_pamreg.core.echoes.settings import FigureSettings
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Box, LazyArray, slices
from napari_pamreg.jobs.pictures import HOT

TURBO = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_TURBO)[0, :, ::-1]
DEPTH_COLOURS = TURBO[np.linspace(25, 235, 256).astype(int)]  # without the dark ends, which would pass for faintness
BRIGHTEST, OUTLYING = 0.995, 0.02  # quantiles of the amplitude, and of the vessels' depths at either end
VESSEL = 0.2  # of the brightest, from which a pixel's colour can be made out
SAMPLED = 2**18  # pixels that set the scales
LEAST_SIDE = 512  # pixels of a panel. A smaller picture is enlarged a whole number of times.
MOST_STRETCH = 16  # of one side, to make pixels square
FONT = "vispy/util/fonts/data/OpenSans-Regular.ttf"  # napari's, since Pillow's own has no µ
LETTERS_A_SIDE, TICKS = 28, 6


class Scales(NamedTuple):
    """The ends of the colour bars, which all the frames and channels share."""

    brightest: float
    shallowest: float  # in the pictures' depth unit
    deepest: float

    @classmethod
    def of(cls, pictures: Pictures, settings: FigureSettings) -> Self:
        shape = pictures.amplitude.shape
        step = math.ceil((math.prod(shape) / SAMPLED) ** (1 / len(shape)))
        key = tuple(slice(None, None, 1 if letter in "CS" else step) for letter in pictures.axes)
        amplitude, depth = (np.ravel(each.data[key]) for each in pictures.stacks())
        top = float(np.quantile(amplitude, BRIGHTEST))
        top = top if top > pictures.pulse.loud else float(amplitude.max())  # a sparse scene
        vessels = depth[amplitude >= min(top, max(VESSEL * top, pictures.pulse.loud))]
        low, high = np.quantile(vessels, [OUTLYING, 1 - OUTLYING]).tolist()
        # A flat target's colours would show nothing but the noise.
        spare = max(0, pictures.pulse.width * (pictures.depth_step or 1) - (high - low)) / 2
        found = cls(top or 1, low - spare, high + spare)._replace(**settings.model_dump(exclude_none=True))
        if found.shallowest >= found.deepest:
            raise PamregError(
                f"The colour bar would run from {found.shallowest:.4g} to {found.deepest:.4g} {pictures.depth_unit}. "
                "Make the deepest option larger than the shallowest option."
            )
        return found

    def hot(self, amplitude: np.ndarray) -> np.ndarray:
        return HOT[cast(amplitude * (255 / self.brightest), np.uint8)]

    def coloured(self, amplitude: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Return RGB whose colour is the depth, and whose brightness is the amplitude."""
        levels = cast((depth - self.shallowest) * (255 / (self.deepest - self.shallowest)), np.uint8)
        return cast(DEPTH_COLOURS[levels] * np.minimum(amplitude / self.brightest, 1)[..., None], np.uint8)


class Coloured(LazyArray):
    """The depth-coloured pictures, with RGB on a new last axis."""

    def __init__(self, pictures: Pictures, scales: Scales) -> None:
        super().__init__((*pictures.amplitude.shape, 3), np.uint8)
        self.stacks, self.scales = pictures.stacks(), scales

    def read(self, box: Box) -> np.ndarray:
        *key, colours = slices(box)
        return self.scales.coloured(*(each.data[tuple(key)] for each in self.stacks))[..., colours]


def figure(pictures: Pictures, scales: Scales, index: tuple[int, ...] = ()) -> np.ndarray:
    """Draw one plane, at an index along the axes other than Y and X, as (Y, X, 3) uint8."""
    others = pictures.axes.replace("Y", "").replace("X", "")
    amplitude, depth = (np.asarray(each.reordered(f"{others}YX").data[index]) for each in pictures.stacks())
    size, step = _drawn_size(amplitude.shape, pictures.like.pixel_sizes())
    depths = scales.shallowest, scales.deepest
    panels = [
        _panel(scales.hot(amplitude), size, step, HOT, (0, scales.brightest), "Amplitude"),
        _panel(scales.coloured(amplitude, depth), size, step, DEPTH_COLOURS, depths, f"Depth ({pictures.depth_unit})"),
    ]
    return np.hstack(panels)


def _drawn_size(
    shape: tuple[int, ...], sizes: list[tuple[float, float]] | None
) -> tuple[tuple[int, int], float | None]:
    """Return a panel's width and height, with square pixels, and the micrometres across one of those."""
    steps = np.array(sizes[0] if sizes else (1, 1))
    sides = shape * np.minimum(steps / steps.min(), MOST_STRETCH)
    height, width = np.rint(sides * math.ceil(LEAST_SIDE / sides.max())).astype(int).tolist()
    return (width, height), steps[1] * shape[1] / width if sizes else None


def _panel(
    picture: np.ndarray,
    size: tuple[int, int],
    step: float | None,
    colours: np.ndarray,
    ends: tuple[float, float],
    title: str,
) -> np.ndarray:
    """Return the picture over its bars, on black. Nothing is drawn on the picture itself."""
    (width, height), em = size, max(size) // LETTERS_A_SIDE
    page = Image.new("RGB", (max(width, 26 * em) + 2 * em, height + 6 * em))
    page.paste(Image.fromarray(picture).resize(size, Image.Resampling.NEAREST), (em, em))
    pen, font = ImageDraw.Draw(page), ImageFont.truetype(str(distribution("vispy").locate_file(FONT)), em)
    left, length, top = 2 * em, 15 * em, height + 3 * em
    page.paste(Image.fromarray(colours[None]).resize((length, em)), (left, top))
    _write(pen, (left + length // 2, top - em // 2), title, font)
    spacing = _round_number((ends[1] - ends[0]) / TICKS * 2)
    for tick in np.arange(math.ceil(ends[0] / spacing), math.floor(ends[1] / spacing) + 1) * spacing:
        x = left + round((length - 1) * (tick - ends[0]) / (ends[1] - ends[0]))
        pen.line([x, top + em, x, top + em + em // 4], "white", 1 + em // 16)
        _write(pen, (x, top + 2 * em + em // 4), f"{tick:g}", font)
    if step:
        micrometres, right = _round_number(min(width / 2, 6 * em) * step), page.width - 2 * em
        start = right - round(micrometres / step)
        pen.rectangle([start, top + em // 3, right - 1, top + 2 * em // 3], "white")
        _write(pen, ((start + right) // 2, top - em // 2), f"{micrometres:g} µm", font)
    return np.asarray(page)


def _write(pen: ImageDraw.ImageDraw, place: tuple[int, int], text: str, font: ImageFont.FreeTypeFont) -> None:
    pen.text(place, text, "white", font, "ms")


def _round_number(most: float) -> float:
    """Return the largest of 1, 2 and 5 times a power of ten that is no more than this."""
    power = 10.0 ** math.floor(math.log10(most))
    return max(digit * power for digit in (1, 2, 5) if digit * power <= most or digit == 1)
