"""Resampling a whole slide into a pyramid on disk, beside libvips doing the same."""

import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from timing import duration, heading, row, timed

import napari_pamreg as pr

ENLARGED = 16  # times the fitted size
FITTED = 768  # pixels across
TILE, DEFLATE_LEVEL, JPEG_QUALITY = 512, 1, 90  # as the product writes them
GRAIN = 3  # σ of a scanner's noise, in grey levels


def scanned(section: np.ndarray, path: Path) -> None:
    """Enlarge a section into a slide of JPEG tiles, as scanners write them."""
    slide = cv2.resize(section, None, fx=ENLARGED, fy=ENLARGED, interpolation=cv2.INTER_LINEAR)
    grain = np.random.default_rng(2027).normal(0, GRAIN, (FITTED, *slide.shape[1:])).astype(np.int16)
    for band in np.split(slide, ENLARGED):
        band[...] = (band + grain).clip(0, 255)
    pr.write(path, slide, compression="jpeg")


def ours(fit: pr.SectionFit, source: Path, output: Path, compression: str) -> None:
    with (
        pr.read(source, lazy=True) as slide,
        pr.writing(output, slide.data.shape, np.uint8, slide, compression=compression, overwrite=True) as out,
    ):
        fit.transfer(slide, source=1, target=0, out=out)


def theirs(fit: pr.SectionFit, source: Path, output: Path, compression: str) -> None:
    import pyvips

    slide = pyvips.Image.tiffload(str(source), revalidate=True)
    (yy, yx, down), (xy, xx, across), _ = fit.warps(fit.shapes * ENLARGED)[1].matrix.tolist()
    moved = slide.affine(
        [xx, xy, yx, yy],
        interpolate=pyvips.Interpolate.new("bicubic"),
        odx=across,
        ody=down,
        oarea=[0, 0, slide.width, slide.height],
        background=slide(0, 0),
    )
    codec = {"compression": "jpeg", "Q": JPEG_QUALITY - 1}  # from 90 on it would keep the colours at full size
    if compression == "lossless":
        codec = {"compression": "deflate", "level": DEFLATE_LEVEL, "predictor": "horizontal"}
    tiles = {"tile": True, "tile_width": TILE, "tile_height": TILE}
    moved.tiffsave(str(output), pyramid=True, subifd=True, region_shrink="nearest", **tiles, **codec)


def slides(device: str, data: Path | None) -> None:
    sections = pr.sample_sections(2, FITTED, seed=2027, degrees=10, thickness=0.5).sections
    fit, side = pr.fit_sections(sections, reference=0, device=device), FITTED * ENLARGED
    title = f"A slide of {side:,} × {side:,} RGB, turned and written as a pyramid"
    heading(title, "tiles", "libvips", "pamreg", "against libvips", "sizes", "mean difference")
    with tempfile.TemporaryDirectory() as folder:
        scanned(sections[1], source := Path(folder, "slide.ome.tif"))
        outputs = {theirs: Path(folder, "theirs.tif"), ours: Path(folder, "ours.ome.tif")}
        for compression in ("lossless", "jpeg"):
            peer, own = (timed(partial(write, fit, source, path, compression), 2)[0] for write, path in outputs.items())
            sizes = " and ".join(f"{path.stat().st_size / 1e6:.0f}" for path in outputs.values())
            middle = slice(side // 2, side // 2 + TILE)
            windows = [pr.read(path).data[middle, middle].astype(int) for path in outputs.values()]
            difference = f"{np.abs(np.subtract(*windows)).mean():.2f} levels"
            row(compression, duration(peer), duration(own), f"{peer / own:.2f}×", f"{sizes} MB", difference)
