"""ScanImage's multi-ROI pages: the ROIs of a depth one below the other, with the lines of the flight between them."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tifffile import read_scanimage_metadata

from napari_pamreg.core.errors import PamregError
from napari_pamreg.io.filetypes.tiff.scanimage.header import Header


class Field(NamedTuple):
    """One ROI at the slices where it has one size. `tops` gives its first row in the page of each such slice."""

    name: str | None
    shape: tuple[int, int]
    spacing: dict[str, float]
    tops: dict[int, int]


def fields_of(path: Path, page: Any, header: Header, slices: int) -> list[Field]:
    """Return the fields that the pages hold: the whole page, unless several ROIs were scanned."""
    if not header.get("hRoiManager.mroiEnable"):
        return [Field(None, page.shape, {}, dict.fromkeys(range(slices), 0))]
    text = page.tags.valueof("Artist")  # points to the ROIs in the file's own header
    groups = json.loads(text) if text else read_scanimage_metadata(page.parent.filehandle)[1]
    rois = [roi for roi in _listed(groups["RoiGroups"]["imagingRoiGroup"]["rois"]) if roi and roi.get("enable", True)]
    depths = np.ravel(header.get("hStackManager.zs") or 0)
    depths = depths[np.arange(slices) * len(depths) // slices]  # a depth is listed once for each of its frames
    scanned = [[(n, found) for n, roi in enumerate(rois) if (found := _scanfield(path, roi, z))] for z in depths]
    gap = _gap(path, page, [[found["pixelResolutionXY"][1] for _, found in each] for each in scanned])
    per_degree = header.number("SI.objectiveResolution")
    tops: dict[tuple[int, int, int], dict[int, int]] = defaultdict(dict)
    spacings = {}
    for at, each in enumerate(scanned):
        top = 0
        for n, found in each:
            width, height = map(int, found["pixelResolutionXY"])
            tops[n, height, width][at] = top
            steps = np.multiply(found.get("sizeXY", 0), per_degree) / (width, height)
            spacings[n, height, width] = {c: float(step) for c, step in zip("XY", steps, strict=True) if step > 0}
            top += height + gap
    return [Field(rois[key[0]].get("name") or None, key[1:], spacings[key], tops[key]) for key in sorted(tops)]


def _listed(value: Any) -> list[Any]:
    """MATLAB writes a list of one as the item itself."""
    return value if isinstance(value, list) else [value]


def _scanfield(path: Path, roi: dict[str, Any], depth: float) -> dict[str, Any] | None:
    """Return what an ROI scans at a depth. One with a single scanfield reaches all depths, unless it is discrete."""
    scanfields, depths = _listed(roi["scanfields"] or []), _listed(roi.get("zs", 0))
    if not scanfields or roi.get("discretePlaneMode"):
        return next((found for found, z in zip(scanfields, depths, strict=False) if np.isclose(z, depth)), None)
    if len(scanfields) > 1 and not min(depths) <= depth <= max(depths):
        return None
    if any(found["pixelResolutionXY"] != scanfields[0]["pixelResolutionXY"] for found in scanfields):
        raise PamregError(f"{path} has an ROI whose size in pixels changes with depth. Export it from ScanImage.")
    return scanfields[0]


def _gap(path: Path, page: Any, heights: list[list[int]]) -> int:
    """Return the lines between two ROIs. The page is just high enough for the depth that needs the most."""
    room = [(page.shape[0] - sum(each)) / (len(each) - 1) for each in heights if len(each) > 1]
    gap = min(room, default=0)
    if gap < 0 or gap % 1 or max(sum(each) + gap * (len(each) - 1) for each in heights) != page.shape[0]:
        raise PamregError(f"{path} is damaged: the ROIs that it lists do not fill its pages of {page.shape[0]} lines.")
    return int(gap)
