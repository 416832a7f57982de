"""The affine matrix of QuPath's image alignment, which leads from the open image to the overlaid one."""

from functools import partial
from pathlib import Path

import numpy as np

from napari_pamreg.core.sections.export.probing import miss, spread_over
from napari_pamreg.core.sections.transfer.conventions import to_qupath
from napari_pamreg.core.sections.transfer.routes import Route
from napari_pamreg.core.sections.transforms import estimate, move


def write_affine(stem: Path, route: Route) -> float:
    """Write the affine matrix that is nearest to the warp, as QuPath's text box takes it. Return the miss."""
    points, moved = spread_over(route)
    nearest = estimate("affine", moved, points)
    matrix = to_qupath() @ nearest @ np.linalg.inv(to_qupath())
    rows = (", ".join(f"{entry:.12f}" for entry in row) for row in matrix[:2])  # it misreads 1e-5 as 1
    stem.with_name(f"{stem.name}.txt").write_text(",\n".join(rows) + "\n", "ascii")
    return miss(route, partial(move, nearest))
