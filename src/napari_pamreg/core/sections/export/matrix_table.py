"""A fit's matrices as a CSV table, for other programs."""

import csv

from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.sections.geometry import Geometry
from napari_pamreg.core.storage import PathLike

COLUMNS = ("section", "status", "quality", "yy", "yx", "y0", "xy", "xx", "x0", "wy", "wx", "w0", "reason", "convention")


def write_matrices(path: PathLike, fit: Geometry) -> None:
    convention = (
        "(y' w; x' w; w) = [yy yx y0; xy xx x0; wy wx w0] (y; x; 1) takes a section's pixel centres "
        f"to those of section {fit.reference}; y is the row and x the column; both start at 0"
    )
    placement = fit.placement
    sections = zip(placement.status, placement.quality, placement.matrices, placement.reasons, strict=True)
    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for index, (status, quality, matrix, reason) in enumerate(sections):
            entries = [""] * matrix.size if status == "failed" else matrix.ravel().tolist()
            writer.writerow([index, status, f"{quality:.3f}", *entries, reason, convention])
