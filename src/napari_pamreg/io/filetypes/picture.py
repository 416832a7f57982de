"""PNG, JPEG and BMP: upright, and in their true colours."""

from contextlib import suppress
from pathlib import Path
from threading import Lock

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageMode
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.lazy import Decoded
from napari_pamreg.io.request import Request

PNG_DEPTH_AT = 24  # the byte of the header that gives the bits in a sample

_lifting = Lock()


def upright(values: np.ndarray, orientation: int, y: int = 0) -> np.ndarray:
    """Undo an EXIF or TIFF orientation, 1 to 8, of the plane on axes `y` and `y + 1`."""
    flips = {2: [1], 3: [0, 1], 4: [0], 6: [0], 7: [0, 1], 8: [1]}.get(orientation, [])
    values = np.flip(values, tuple(y + axis for axis in flips))
    return values.swapaxes(y, y + 1) if orientation in range(5, 9) else values


def read(path: Path, request: Request) -> Stack:
    with _opened(path) as image:
        if image.format == "PNG" and getattr(image, "is_animated", False):
            raise PamregError(f"{path} is an animation. Save its frames as a TIFF stack.")
        exif = Image.Image.getexif(image)  # the PNG class's own method would decode all the pixels
        orientation = 1 if request.as_stored else exif.get(ExifTags.Base.Orientation, 1)
        mode = image.mode if request.as_stored else _true_mode(image)
        deep = image.format == "PNG" and mode in ("RGB", "RGBA") and _png_depth(path) == 16
        plane = image.size if orientation in range(5, 9) else image.size[::-1]
    described = ImageMode.getmode(mode)
    samples = len(described.bands)

    def decode() -> np.ndarray:
        if deep:  # Pillow keeps only the top 8 bits of 16-bit colour
            values = imagecodecs.png_decode(path.read_bytes())
            values = values[..., [0, 0, 0, 1]] if values.shape[-1] == 2 else values[..., :samples]
            return upright(values, orientation)
        with _opened(path) as image:
            values = np.asarray(image if image.mode == mode else image.convert(mode))
        return upright(values != 0 if mode == "1" else values, orientation)

    shape, axes = (plane, "YX") if samples == 1 else ((*plane, samples), "YXS")
    return Stack(Decoded(path, shape, np.uint16 if deep else described.typestr, decode), axes)


def _opened(path: Path) -> Image.Image:
    """Open without Pillow's size limit, which is below a slide scan. `Decoded` enforces ours from the header."""
    for picture in (PngImageFile, _opened_jpeg, BmpImageFile):
        with suppress(SyntaxError):  # Pillow's word for a file in another format
            return picture(path)
    raise ValueError("it is no TIFF, PNG, JPEG or BMP")


def _opened_jpeg(path: Path) -> Image.Image:
    """Only this format checks the limit in its own class. It is the program's, so it is lifted just for the header."""
    with _lifting:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return JpegImageFile(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _true_mode(image: Image.Image) -> str:
    if image.mode == "P" and image.palette:
        colours = np.frombuffer(bytes(image.palette.getdata()[1]), np.uint8)
        grey = image.format == "PNG" and not np.ptp(colours.reshape(-1, 3), axis=1).any()
        return "L" if grey else "RGB"
    return {"LA": "L", "CMYK": "RGB"}.get(image.mode, image.mode)


def _png_depth(path: Path) -> int:
    with path.open("rb") as file:
        return file.read(PNG_DEPTH_AT + 1)[PNG_DEPTH_AT]
