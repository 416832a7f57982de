"""BigWarp's landmarks. It lays a thin-plate spline through them, from the target image to the moving one."""

import csv
from pathlib import Path

import numpy as np
from scipy.interpolate import RBFInterpolator

from napari_pamreg.core.sections.export.probing import EXACT, miss, spread_over
from napari_pamreg.core.sections.transfer.chain import is_torn
from napari_pamreg.core.sections.transfer.conventions import to_itk
from napari_pamreg.core.sections.transfer.routes import Route
from napari_pamreg.core.sections.transforms import move

# Landmarks along each side, tried in turn. BigWarp visits all of them for each pixel, so more would make it crawl.
COUNTS = (3, 8, 16, 32)


def write_landmarks(stem: Path, route: Route) -> float:
    """Write the fewest landmarks that follow the warp, or the most that are useful. Return the miss, in pixels."""
    for count in COUNTS[-1:] if is_torn(route.warp) else COUNTS:
        points, moved = spread_over(route, count)
        off = miss(route, RBFInterpolator(moved, points, kernel="thin_plate_spline"))
        if off <= EXACT:
            break
    moving, target = map(to_itk, route.pixel_sizes or (1, 1))
    rows = np.hstack([move(moving, points), move(target, moved)]).tolist()
    with stem.with_name(f"{stem.name}.csv").open("w", encoding="ascii", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerows([f"Pt-{number}", "true", *row] for number, row in enumerate(rows))
    return off
