"""Writing the pictures of volumes: their amplitude, their depth, and a figure of both."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.echoes.pictures import Pictures
from napari_pamreg.core.echoes.settings import FigureSettings
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.formats import write, writing
from napari_pamreg.jobs.figure import Scales, figure
from napari_pamreg.jobs.picture_files import PictureFiles


@options_from(FigureSettings)
def write_pictures(
    path: PathLike, pictures: Pictures, *, overwrite: bool = False, progress: Progress | None = None, **options: Any
) -> list[Path]:
    """Write the amplitude to the path, and the depth and a figure beside it. Return the three paths.

    For `scan.ome.tif` those are `scan_depth.ome.tif` and `scan_figure.png`. The depth is in micrometres if the
    pictures have a `depth_step`, and else in samples. Several frames or channels give `scan_figure.tif`, with a page
    for each.
    """
    files, scales = PictureFiles.of(Path(path)), Scales.of(pictures, FigureSettings.of(**options))
    files.check(overwrite=overwrite)
    for file, stack in zip(files, pictures.stacks(), strict=False):
        write(file, stack, overwrite=overwrite, progress=progress)
    axes = pictures.axes.replace("Y", "").replace("X", "")
    shape = pictures.like.reordered(f"{axes}YX").data.shape[:-2]
    first, *others = indices = list(np.ndindex(shape))
    page = figure(pictures, scales, first)
    if not others:
        with atomic(files.figure) as scratch:
            Image.fromarray(page).save(scratch, "PNG")
        return [files.amplitude, files.depth, files.figure]
    like = Stack(None, axes.replace("S", "Q") + "YXS", interval=pictures.like.interval)
    with writing(files.figures, (*shape, *page.shape), np.uint8, like, overwrite=overwrite) as out:
        for index in tracked(indices, progress, "Drawing"):
            out[index] = figure(pictures, scales, index)
    return [files.amplitude, files.depth, files.figures]
