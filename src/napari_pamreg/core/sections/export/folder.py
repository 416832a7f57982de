"""A folder with each section's transform, and what its format could not hold."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.sections.export import bigwarp, itk, qupath
from napari_pamreg.core.sections.export.probing import loss, miss
from napari_pamreg.core.sections.geometry import Geometry
from napari_pamreg.core.sections.transfer.routes import Place, Route, Routes
from napari_pamreg.core.sections.transforms import move

MICROMETRES = {"um": 1, "mm": 1000}
LONGEST_NAME = 60  # characters, which leaves room within the 260 of a path on Windows
USE_ITK = "Export as itk to keep all of it."


class Writer(NamedTuple):
    write: Callable[[Path, Route], float]  # adds its ending to the path, and returns its miss in pixels
    limit: str
    advice: str


_COARSE = "So large a field has no node at every pixel", "That is between the nodes, at a tear or a sharp bend."
WRITERS = {
    "itk": Writer(itk.write_transform, *_COARSE),
    "field": Writer(itk.write_field, *_COARSE),
    "bigwarp": Writer(bigwarp.write_landmarks, "BigWarp's spline cannot follow fine bends or tears", USE_ITK),
    "qupath": Writer(qupath.write_affine, "QuPath's affine holds no bends, perspective or loose pieces", USE_ITK),
}


class Exported(NamedTuple):
    files: list[Path]
    summary: str
    remarks: list[str]


def export(
    routes: Routes,
    folder: Path,
    format: str,
    target: Place = None,
    unit: str = "pixel",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Exported:
    """See `SectionFit.export`. No file appears unless all of them could be written."""
    if format not in WRITERS:
        raise PamregError(f"format={format!r}: choose {', '.join(WRITERS)}.")
    writer, onto, routes = WRITERS[format], routes.index(target), _in_unit(routes, unit, format)
    routes.check_placed(onto)
    if (earlier := earlier_export(folder, format)) and not overwrite:
        raise PamregError(f"{earlier[0]} exists. Choose another folder, or replace it with the overwrite option.")
    folder.mkdir(parents=True, exist_ok=True)
    sections = range(len(routes.fit))
    with TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        misses = [
            writer.write(Path(scratch, f"{_stem(routes, index)}.{format}"), routes.as_drawn(index, onto))
            for index in tracked(sections, progress, "Exporting")
        ]
        files = [file.replace(folder / file.name) for file in sorted(Path(scratch).iterdir())]
    for file in set(earlier) - set(files):
        file.unlink()
    fixed = routes.title(routes.fit.reference if onto is None else onto)
    summary = f"Wrote {len(files)} files to {folder}, which lay each section on {fixed}. Their unit is {unit}."
    return Exported(files, summary, [*routes.doubts(*sections), *loss(writer.limit, misses, writer.advice)])


def earlier_export(folder: Path, format: str) -> list[Path]:
    ours = re.compile(rf"\d{{3,}}_.*\.{format}\.(tfm|h5|nrrd|csv|txt)")
    return sorted(file for file in folder.glob("*") if ours.fullmatch(file.name))


def left_out_of_matrices(fit: Geometry) -> list[str]:
    """Say how far the fit's matrices alone are from the whole fit, if they are."""
    routes, misses = Routes.of(fit, canvas="reference"), []
    for index, warp in enumerate(routes.warps):
        by_matrix = partial(move, np.linalg.inv(warp.matrix))
        misses.append(miss(routes.as_drawn(index, None), by_matrix) if warp.field or warp.pieces else 0)
    parts = {"elastic deformation": "field", "loose pieces": "pieces"}
    lost = [name for name, part in parts.items() if any(getattr(warp, part) for warp in routes.warps)]
    return loss(f"The matrices leave out the {' and the '.join(lost)}", misses, USE_ITK)


def _in_unit(routes: Routes, unit: str, format: str) -> Routes:
    if unit == "pixel":
        return replace(routes, pixel_sizes=None)
    if unit not in MICROMETRES:
        raise PamregError(f"unit={unit!r}: choose pixel, {' or '.join(MICROMETRES)}.")
    if format == "qupath":
        raise PamregError("QuPath's affine is always in pixels. Set the unit option to pixel.")
    if routes.pixel_sizes is None:
        raise PamregError(f"The pixel size is unknown, so nothing can be in {unit}. Give it as the pixel_size option.")
    return replace(routes, pixel_sizes=routes.pixel_sizes / MICROMETRES[unit])


def _stem(routes: Routes, index: int) -> str:
    """Number the files so that they sort in the sections' order, and mark a guess as one."""
    digits = max(3, len(str(len(routes.fit) - 1)))
    name = re.sub(r"[^\w .-]", "_", routes.names[index])[:LONGEST_NAME] if routes.names else "section"
    return f"{index:0{digits}}_{name}{'_FAILED' * (routes.fit.placement.status[index] == 'failed')}"
