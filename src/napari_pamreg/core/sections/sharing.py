"""What a fit does between its sections and for other programs: transfer, merge and export."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.export.folder import export, left_out_of_matrices
from napari_pamreg.core.sections.export.matrix_table import write_matrices
from napari_pamreg.core.sections.geometry import Geometry
from napari_pamreg.core.sections.series import Sections
from napari_pamreg.core.sections.transfer.geojson import carried_geojson, is_geojson
from napari_pamreg.core.sections.transfer.images import carried_image, merged, one_section
from napari_pamreg.core.sections.transfer.outlines import bent_shapes, outline_remarks
from napari_pamreg.core.sections.transfer.routes import CANVAS, Place, Routes, in_fitted_order
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import PathLike


class Sharing(Geometry):
    """The part of a `SectionFit` that takes things elsewhere. Whatever is doubtful or left out, it warns of."""

    def transfer(
        self,
        data: Any,
        source: Place,
        target: Place = CANVAS,
        *,
        sections: Sections | None = None,
        axes: str | None = None,
        labels: bool | None = None,
        closed: bool = True,
        canvas: Literal["union", "reference"] = "union",
        out: Output | None = None,
        progress: Progress | None = None,
    ) -> Any:
        """Carry points, shapes, labels or an image from one original section onto another, or onto the canvas.

        Parameters
        ----------
        data
            (N, 2) points as (y, x). Or shapes: a list of such arrays, or what `read_geojson` gives. Or one section's
            image or labels, as an array or a `Stack`, which is resampled once. The result is of the same kind.
        source, target
            A section's index or name, or "canvas" for the pixels of what `apply` gives.
        sections
            The series at the resolution of the points or shapes, if that is not the fitted one. No pixels are read.
            An image tells its own resolution, and gives the target at the same one.
        axes, labels, out
            For an image: its axes, such as "CYX", and the others as for `apply`.
        closed
            Whether a list of arrays holds polygons, rather than paths. Edges gain vertices where they bend.
        canvas
            As for `apply`.
        """
        routes = Routes.of(self, sections, canvas=canvas)
        if is_geojson(data):
            result, remarks = carried_geojson(routes.between(source, target), data)
        elif (shapes := _as_shapes(data)) is not None:
            route = routes.between(source, target)
            result, remarks = bent_shapes(route, shapes, [closed] * len(shapes)), outline_remarks(route, shapes)
        elif not axes and (points := _as_points(data)) is not None:
            route, rows = routes.between(source, target), points.reshape(-1, 2)
            result, remarks = route.moved(rows).reshape(points.shape), route.remarks(rows)
        else:
            drawing = carried_image(routes, one_section(data, axes, len(self)), source, target, labels)
            drawn = drawing.fill(out, progress)
            result, remarks = drawn if isinstance(data, Stack) else drawn.data, drawing.remarks
        _warn(remarks)
        return result

    def merge(
        self,
        sections: Sections,
        target: Place = CANVAS,
        *,
        axes: str | None = None,
        canvas: Literal["union", "reference"] = "union",
        out: Output | None = None,
        progress: Progress | None = None,
    ) -> Stack:
        """Merge staining rounds into one image of named channels, with axes CYX.

        Rounds may differ in their number of channels. Brightfield stains, which are all RGB, give CYXS with a stain
        to each channel. `target` is as for `transfer`, and the other parameters are as for `apply`.
        """
        rounds = in_fitted_order(self, sections, axes)
        drawing = merged(Routes.of(self, rounds, canvas=canvas), rounds, target)
        _warn(drawing.remarks)
        return drawing.fill(out, progress)

    def export(
        self,
        folder: PathLike,
        format: Literal["itk", "field", "bigwarp", "qupath"] = "itk",
        *,
        target: Place = None,
        sections: Sections | None = None,
        unit: Literal["pixel", "um", "mm"] = "pixel",
        pixel_sizes: ArrayLike | None = None,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> list[Path]:
        """Write a file for each section, for another program, and return them in the sections' order.

        Parameters
        ----------
        format
            "itk" gives transforms, and "field" images of displacements: both hold all of the fit. "bigwarp" gives
            landmarks, and "qupath" the nearest affine matrix. What those two cannot hold is measured, and warned of.
        target
            The section that the others are laid on. By default the reference, as in `map_points`.
        sections
            The images that the other program will open, if they are not the fitted ones. No pixels are read.
        unit, pixel_sizes
            The unit in which that program has those images. Any but "pixel" needs their pixel size in micrometres,
            from `sections` or as `pixel_sizes`.
        overwrite
            Replace an earlier export of this format. The folder's other files are left alone.
        """
        routes = Routes.of(self, sections, pixel_sizes=pixel_sizes)
        files, _, remarks = export(routes, Path(folder), format, target, unit, overwrite, progress)
        _warn(remarks)
        return files

    def save_matrices(self, path: PathLike) -> None:
        """Write one CSV row for each section, with the convention in the last column.

        A failed section's matrix is left empty. Only `export` holds an elastic deformation and loose pieces.
        """
        write_matrices(path, self)
        _warn(left_out_of_matrices(self))


def _warn(remarks: Iterable[str]) -> None:
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)


def _as_shapes(data: Any) -> list[np.ndarray] | None:
    if not (isinstance(data, list | tuple) and all(np.ndim(each) == 2 for each in data)):
        return None
    if wrong := [np.shape(each) for each in data if np.shape(each)[1] != 2]:
        raise PamregError(f"Shapes must be (N, 2) arrays of (y, x), but one is {wrong[0]}. Give one image at a time.")
    return [np.asarray(each, float) for each in data]


def _as_points(data: Any) -> np.ndarray | None:
    """No section is two or three pixels wide, so such an array is points."""
    if isinstance(data, Stack | str | Path) or len(shape := np.shape(data)) > 2 or not shape or shape[-1] > 3:
        return None
    if shape[-1] != 2:
        raise PamregError(f"Points must be (y, x) pairs, but their shape is {shape}.")
    return np.asarray(data, float)
