"""Carrying a file from one section onto another, and writing merged rounds."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.labels import is_mask
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.transfer.geojson import carried_geojson
from napari_pamreg.core.sections.transfer.images import Drawing, carried_image, one_section
from napari_pamreg.core.sections.transfer.routes import Place, Routes
from napari_pamreg.io import geojson, point_tables
from napari_pamreg.io.formats import read, writing
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import Compression, writer_of
from napari_pamreg.jobs.changes import Snapshot
from napari_pamreg.jobs.writing import saving

ENDINGS = {"objects": geojson.ENDINGS, "points": point_tables.ENDINGS}


class Transferred(NamedTuple):
    data: Any  # GeoJSON or (N, 2) points, in the target's pixels. An image is left in its file.
    remarks: list[str]
    note: str = ""  # that needs no warning


def kind_of(path: Path) -> str:
    return next((kind for kind, endings in ENDINGS.items() if path.suffix.lower() in endings), "image")


def check_kinds(path: Path, output: Path) -> None:
    """Refuse an output whose name promises another kind of file than the input is."""
    if (kind := kind_of(path)) == "image":
        writer_of(output)
    elif kind_of(output) != kind:
        raise PamregError(f"{output} will hold {kind}, as {path.name} does. End its name in {ENDINGS[kind][0]}.")


def transfer_file(
    routes: Routes,
    path: Path,
    source: Place,
    target: Place,
    output: Path,
    layout: Layout | None = None,
    labels: bool | None = None,
    progress: Progress | None = None,
) -> Transferred:
    """Carry GeoJSON, a table of points or an image. This replaces `output`, so `check_output` must have passed."""
    routes = replace(routes, is_strict=True)
    route = routes.between(source, target)
    if kind_of(path) == "objects":
        objects, remarks = carried_geojson(route, geojson.read_geojson(path))
        geojson.write_geojson(output, objects)
        return Transferred(objects, remarks)
    if kind_of(path) == "points":
        table, (here, there) = point_tables.read_points(path), route.pixel_sizes or (None, None)
        points: np.ndarray = table.points(here)
        moved, remarks = route.moved(points), route.remarks(points)
        table.write(output, moved, there)
        return Transferred(moved, remarks)
    before = Snapshot([path])
    stack, is_guess = read(path, layout, as_stored=bool(labels)), labels is None
    # The nearest pixel does a picture little harm, but new values spoil a mask.
    if is_guess and (labels := is_mask(stack) != "no"):
        stack.close()
        stack = read(path, layout, as_stored=True)
    with stack:
        if stack.variables:
            raise PamregError(f"{path} holds {len(stack.variables)} images. Choose one with the variable option.")
        image = one_section(stack, layout.axes if layout else None, len(routes.fit))
        drawing = carried_image(routes, image, source, target, labels)
        blank = drawing.empty.data
        with writing(output, blank.shape, blank.dtype, drawing.empty, overwrite=True, progress=progress) as out:
            drawing.fill(out, progress)
            before.check_unchanged()
    note = f"{path.name} was taken for a mask, so it gained no new values." if is_guess and labels else ""
    return Transferred(None, drawing.remarks, note)


def write_merged(
    drawing: Drawing, fit: Fit, output: Path, progress: Progress | None, compression: Compression = "auto"
) -> None:
    with saving(drawing.empty, fit, output, progress, compression) as out:
        drawing.fill(out, progress)
