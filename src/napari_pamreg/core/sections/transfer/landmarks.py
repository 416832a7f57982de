"""How far apart a fit leaves landmarks that are known to be the same."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.geometry import Geometry
from napari_pamreg.core.sections.series import Sections
from napari_pamreg.core.sections.transfer.routes import Routes

Pairs = Iterable[tuple[int, ArrayLike, int, ArrayLike]]
STATISTICS: dict[str, Any] = {"median": np.median, "mean": np.mean, "worst": np.max}


def score_landmarks(
    pairs: Pairs,
    fit: Geometry,
    *,
    sections: Sections | None = None,
    axes: str | None = None,
    pixel_sizes: ArrayLike | None = None,
) -> list[dict[str, Any]]:
    """Measure the distance between landmarks that should coincide, before and after alignment.

    Parameters
    ----------
    pairs
        From `read_pairs`, or tuples of a section, (N, 2) points in it, another section, and the same places there.
    sections, axes
        The images that the points were marked on. Only their sizes and pixel sizes are read.
    pixel_sizes
        Micrometres, one for all or one for each section, where the images do not say.

    Returns
    -------
    list of dict
        A row for each two sections, and a last one for "all": `section`, `onto`, `points`, `unit`, then
        `median_before`, `median_after` and the same for `mean` and `worst`. The unit is "µm" or, where no pixel
        size is known, "px". Distances are taken on `onto`. After a section failed they are NaN, also in "all".
    """
    return landmark_rows(Routes.of(fit, sections, axes, pixel_sizes), pairs)[0]


def landmark_rows(routes: Routes, pairs: Pairs) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the rows of `score_landmarks`, and what to know of them."""
    unit, rows, distances, remarks = "px" if routes.pixel_sizes is None else "µm", [], [], []
    for section, points, onto, partners in pairs:
        here, there = np.asarray(points, float), np.asarray(partners, float)
        if here.shape != there.shape or here.shape[1:] != (2,) or not len(here):
            raise PamregError(f"Sections {section} and {onto} need the same number of (y, x) points.")
        route = routes.as_drawn(routes.fit.checked(section), routes.fit.checked(onto))
        own, other = route.pixel_sizes or (1, 1)
        before, after = np.hypot(*(here * own - there * other).T), np.hypot(*((route.moved(here) - there) * other).T)
        has_failed = "failed" in (routes.fit.placement.status[section], routes.fit.placement.status[onto])
        distances.append(np.array([before, after + (np.nan if has_failed else 0)]))
        rows.append(_row(section, onto, distances[-1], unit))
        remarks += route.remarks(here)
    if not rows:
        raise PamregError("There are no point pairs.")
    return [*rows, _row("all", "all", np.hstack(distances), unit)], list(dict.fromkeys(remarks))


def landmark_summary(rows: list[dict[str, Any]]) -> str:
    total, unit = rows[-1], rows[-1]["unit"]
    if np.isnan(total["median_after"]):
        return "There is no error over all the landmarks, since some lie on a section that failed."
    median, before, worst = (f"{total[name]:.1f} {unit}" for name in ("median_after", "median_before", "worst_after"))
    return f"The median error of {total['points']:,} landmarks is {median}, and was {before}. The worst is {worst}."


def _row(section: int | str, onto: int | str, distances: np.ndarray, unit: str) -> dict[str, Any]:
    figures = {
        f"{name}_{when}": float(statistic(each))
        for name, statistic in STATISTICS.items()
        for when, each in zip(("before", "after"), distances, strict=True)
    }
    return {"section": section, "onto": onto, "points": distances.shape[1], "unit": unit, **figures}
