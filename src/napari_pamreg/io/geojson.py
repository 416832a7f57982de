"""QuPath's annotations and detections, as GeoJSON files."""

import json
from pathlib import Path
from typing import Any

from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.limits import decoding, size_text

ENDINGS = (".geojson", ".json")
MAX_GEOJSON = 10**9  # bytes: about a million cells. It takes several times that in memory.


def read_geojson(path: PathLike) -> Any:
    """Read what QuPath's Export objects as GeoJSON wrote, for `SectionFit.transfer`. Its (x, y) stay as they are."""
    path = Path(path)
    with decoding(path):
        if path.stat().st_size > MAX_GEOJSON:
            raise PamregError(f"{path} is larger than the limit, {size_text(MAX_GEOJSON)}. Export it in parts.")
        data = json.loads(path.read_bytes())
    objects = data if isinstance(data, list) else [data]
    if not all(isinstance(each, dict) and "type" in each for each in objects):
        raise PamregError(f"{path} is JSON, but not GeoJSON. In QuPath, use File > Export objects as GeoJSON.")
    return {"type": "FeatureCollection", "features": []} if data == [] else data


def write_geojson(path: PathLike, data: Any) -> None:
    """Write GeoJSON for QuPath's Import objects from file, atomically."""
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(data, separators=(",", ":")), "ascii")
