"""Tables of points, such as cells, with whatever other columns the user's program gave them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.transfer.conventions import to_qupath
from napari_pamreg.core.sections.transforms import move
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.spreadsheet import Sheet, read_sheet

ENDINGS = (".csv", ".tsv", ".txt")
OURS = (("y", "x"), ("axis_2", "axis_3"), ("axis_1", "axis_2"), ("axis_0", "axis_1"))  # and napari's last two axes
QUPATH_PIXELS, QUPATH_MICROMETRES = ("centroid_x_px", "centroid_y_px"), ("centroid_x_µm", "centroid_y_µm")


@dataclass(frozen=True)
class PointTable:
    """A table with a point in each row. Only QuPath's micrometres need the (y, x) `pixel_size`."""

    sheet: Sheet

    def points(self, pixel_size: ArrayLike | None = None) -> np.ndarray:
        """Return the points as (N, 2) of (y, x) in pixels."""
        numbers = np.array([list(map(record.number, self.sheet.columns)) for record in self.sheet.records])
        return move(np.linalg.inv(self._convention(pixel_size)), numbers)

    def write(self, path: PathLike, points: ArrayLike, pixel_size: ArrayLike | None = None) -> None:
        """Write the table with these points in place of its own. All other columns stay as they are."""
        if np.shape(points) != (len(self.sheet.records), 2):
            raise PamregError(f"The table has {len(self.sheet.records)} rows, but the points are {np.shape(points)}.")
        numbers = move(self._convention(pixel_size), np.asarray(points, float))
        self.sheet.write(path, dict(zip(self.sheet.columns, numbers.T.tolist(), strict=True)))

    def _convention(self, pixel_size: ArrayLike | None) -> np.ndarray:
        if self.sheet.columns != QUPATH_MICROMETRES:
            return to_qupath() if self.sheet.columns == QUPATH_PIXELS else np.eye(3)
        if pixel_size is None:
            raise PamregError("The centroids are in µm, but the pixel size is unknown. Give the pixel_size option.")
        return to_qupath(pixel_size)


def read_points(path: PathLike) -> PointTable:
    """Read a CSV with the columns y and x, one that napari saved of points, or QuPath's measurements."""
    sheet = read_sheet(path, {columns: columns for columns in (*OURS, QUPATH_PIXELS, QUPATH_MICROMETRES)})
    if "shape_type" in sheet.header:
        raise PamregError(f"{path} holds shapes, not points. Transfer those as a layer in napari, or as GeoJSON.")
    return PointTable(sheet)
