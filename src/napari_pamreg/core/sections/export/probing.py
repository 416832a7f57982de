"""Points all over a section, by which a simpler transform is fitted to a warp and held against it."""

from collections.abc import Sequence

import numpy as np

from napari_pamreg.core.sections.transfer.chain import Mapping, in_gap
from napari_pamreg.core.sections.transfer.routes import Route

PROBES = 47  # along each side; a prime, so that they fall between the nodes of other grids
EXACT = 0.1  # pixels; a smaller miss is not worth a word


def spread_over(route: Route, count: int = PROBES) -> tuple[np.ndarray, np.ndarray]:
    """Return up to count × count points of the section from corner to corner, and where the warp takes them."""
    y, x = np.meshgrid(*(np.linspace(0, side - 1, count) for side in route.start), indexing="ij")
    points = np.column_stack([y.ravel(), x.ravel()])
    points = points[~in_gap(route.warp, points)]
    return points, route.warp.to_reference(points)


def miss(route: Route, to_section: Mapping) -> float:
    """Return the furthest that a stand-in for the warp is from it, in the section's pixels."""
    points, moved = spread_over(route)
    return float(np.hypot(*(to_section(moved) - points).T).max())


def loss(what: str, misses: Sequence[float], advice: str) -> list[str]:
    """Say what was left out, if that moves any section."""
    count, worst = np.count_nonzero(np.greater(misses, EXACT)), int(np.argmax(misses))
    if not count:
        return []
    sections = f"{count} sections are" if count > 1 else "one section is"
    return [f"{what}: {sections} off, by up to {misses[worst]:.1f} px in section {worst}. {advice}"]
