"""Before and after, side by side, as a picture or a movie."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.errors import PamregError

LEAST_SIDE = 400  # pixels. A smaller frame is enlarged a whole number of times.
LETTERS_A_SIDE = 24
LARGEST_MOVIE = 8190  # pixels across, which MPEG-4 allows
USUAL_RATE, RATES = 5.0, (2, 60)  # frames a second: if the interval is unknown, and the range that plays well


def side_by_side(before: np.ndarray, after: np.ndarray, note: str = "") -> np.ndarray:
    """Return two (Y, X, 3) uint8 pictures under their captions. Nothing is drawn on the pictures themselves."""
    zoom = -(-LEAST_SIDE // max(before.shape[:2]))
    height, width = zoom * np.array(before.shape[:2])
    em = int(max(height, width)) // LETTERS_A_SIDE // 2 * 2
    column = max(width, 12 * em)
    page = Image.new("RGB", (2 * column + em, height + height % 2 + 2 * em))  # a movie's sides must be even
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(em)
    for left, caption, picture in [(0, "Before", before), (column + em, "After", after)]:
        page.paste(Image.fromarray(picture.repeat(zoom, 0).repeat(zoom, 1)), (left, 2 * em))
        pen.text((left + em // 4, em), caption, "white", font, "lm")
    pen.text((page.width - em // 4, em), note, "white", font, "rm")
    return np.asarray(page)


def save_picture(path: Path, picture: np.ndarray) -> None:
    with atomic(path) as scratch:
        Image.fromarray(picture).save(scratch, "PNG")


def save_movie(path: Path, pictures: Iterable[np.ndarray], interval: float | None) -> None:
    """Write an MP4 a picture at a time. It plays in real time, if that is known and neither too slow nor too fast."""
    first = next(rest := iter(pictures))
    if max(first.shape) > LARGEST_MOVIE:
        raise PamregError(f"The movie would be {max(first.shape)} pixels across, and the limit is {LARGEST_MOVIE}.")
    rate = float(np.clip(1 / interval, *RATES)) if interval else USUAL_RATE
    with atomic(path) as scratch:
        movie = cv2.VideoWriter(str(scratch), cv2.VideoWriter.fourcc(*"mp4v"), round(rate, 2), first.shape[1::-1])
        try:
            if not movie.isOpened():
                raise PamregError(f"{path} cannot be written as a movie.")
            for picture in itertools.chain([first], rest):
                movie.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        finally:
            movie.release()
