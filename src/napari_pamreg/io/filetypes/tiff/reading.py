"""Choosing a TIFF's image, and naming its axes."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from tifffile import PHOTOMETRIC, TiffFile, TiffPageSeries

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack, combined
from napari_pamreg.io.filetypes.tiff import metadata, scanimage
from napari_pamreg.io.filetypes.tiff.colours import as_seen
from napari_pamreg.io.filetypes.tiff.ome import Description
from napari_pamreg.io.filetypes.tiff.pixels import check_complete, opened, page_array, series_array
from napari_pamreg.io.filetypes.tiff.writing import ORDER
from napari_pamreg.io.request import Request
from napari_pamreg.io.standard import restored, standard_letters
from napari_pamreg.io.variables import choose_scene


def files_of(path: Path) -> list[Path]:
    """Return the files that hold this one's recording."""
    if _stands_alone(path, (stat := path.stat()).st_size, stat.st_mtime_ns):
        return [path]
    with opened(path) as file:
        return scanimage.files_of(path, file.pages.first) if _is_scanimage(file) else Description(path, file).files()


@lru_cache(2**16)  # a folder that is watched is searched again for each file that arrives
def _stands_alone(path: Path, size: int, modified: int) -> bool:
    """Tell whether no other file can belong to this one, whatever turns up beside it."""
    with opened(path) as file:
        if not file.is_ome:
            return not _is_scanimage(file)
        return (ome := Description(path, file)).files() == [path] and not ome.remarks


def _is_scanimage(file: TiffFile) -> bool:
    return file.pages.first.is_scanimage and not (file.is_ome or file.is_imagej or file.is_shaped)


def read(path: Path, request: Request) -> Stack:
    with opened(path) as file:
        if _is_scanimage(file) and not request.as_stored:
            return scanimage.read(path, file.pages.first, request.layout.variable)
        if not file.is_ome:
            return _read(path, file, None, request)
        ome = Description(path, file)
    # Micro-Manager's own index would put all its stage positions into one image.
    dialect = {"omexml": ome.xml(), "is_mmstack": False} if ome.images else {"is_ome": False}
    with opened(path, **dialect) as file:
        return replace(_read(path, file, ome, request), remarks=ome.remarks)


def _read(path: Path, file: TiffFile, ome: Description | None, request: Request) -> Stack:
    check_complete(path, file)
    found = [at for at, series in enumerate(file.series) if at == 0 or not series.keyframe.is_reduced]
    variable = request.layout.variable if len(found) > 1 else None
    if len(found) > 1 and variable is None and all(_is_loose(file.series[at]) for at in found):
        pages = (page for page in (each.aspage() for each in file.pages) if not page.is_reduced)
        return combined({f"page {at + 1}": _read_page(path, page, request.as_stored) for at, page in enumerate(pages)})
    chosen, variables = choose_scene(path, [(None, file.series[at].shape) for at in found], variable)
    stack = _read_series(path, file, ome, found[chosen])
    if not request.as_stored:
        measured = file.is_imagej or ome is not None
        stack = as_seen(path, stack, file.series[found[chosen]].keyframe, measured)
    return replace(stack, variables=variables)


def _is_loose(series: TiffPageSeries) -> bool:
    """Tell whether a series is only pages that were appended one by one, or that happen to share a size."""
    return series.kind == "generic" or (series.kind == "shaped" and series.shape == series.keyframe.shape)


def _read_page(path: Path, page: Any, as_stored: bool) -> Stack:
    stack = metadata.with_resolution(Stack(page_array(page, page.shape), page.axes), page)
    return stack if as_stored else as_seen(path, stack, page, measured=False)


def _read_series(path: Path, file: TiffFile, ome: Description | None, index: int) -> Stack:
    series = file.series[index]
    if series.kind == "shaped":
        return _read_shaped(path, series, (file.shaped_metadata or ())[index])
    axes = series.axes.replace("A", "Q")  # tifffile's A is an angle
    axes = axes if "C" in axes else axes.replace("E", "C")  # and its E is a wavelength
    if ome and series.kind == "ome":
        if len(file.series) != len(ome.images):
            raise PamregError(f"{path} is damaged: its pages do not hold all the images that its OME-XML lists.")
        noted = ome.noted_axes(index)
        return restored(ome.described(_with_levels(path, series, axes, noted), index), noted, ORDER)
    if file.is_imagej:
        noted = (file.imagej_metadata or {}).get("pamreg_axes")
        return restored(metadata.with_imagej(_with_levels(path, series, axes, noted), file), noted, ORDER)
    return metadata.with_resolution(_with_levels(path, series, axes), series.keyframe)


def _with_levels(path: Path, series: TiffPageSeries, axes: str, noted: str | None = None) -> Stack:
    """Return a series and its pyramid. The axes noted in our own files bring back any of length 1."""
    letters = standard_letters(noted, ORDER) if noted else axes
    wanted = "".join(sorted(letters, key=ORDER.index)) if set(axes) < set(letters) else axes

    def shape(level: TiffPageSeries) -> list[int]:
        sizes = iter(level.shape)
        return [next(sizes) if letter in axes else 1 for letter in wanted]

    data, *levels = (series_array(path, level, shape(level)) for level in series.levels)
    return Stack(data, wanted, levels=tuple(levels))


def _read_shaped(path: Path, series: TiffPageSeries, fields: dict[str, Any]) -> Stack:
    """Read an array that tifffile saved. Unless told the axes, it marks three or four planes as colour."""
    stack = metadata.with_resolution(_with_levels(path, series, series.axes), series.keyframe)
    if "pamreg" in fields:
        return restored(Stack.from_notes(stack.data, fields["pamreg"]), fields["pamreg_axes"], ORDER)
    if "axes" in fields:
        return stack
    is_meant = series.keyframe.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK)
    axes = stack.axes if is_meant else stack.axes.replace("SYX", "QYX")
    return replace(stack, axes=axes, guessed="Q" in axes)
