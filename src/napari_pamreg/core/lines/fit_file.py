"""A line fit's record and arrays, as each stored format holds them. docs/fit-format.md describes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.storage import FORMAT, Stored

FORMAT_1_ARRAYS = ("curve", "response", "rigid", "field", "confidence", "checksum")  # that mean the same in format 2


def current_record(stored: Stored) -> dict[str, Any]:
    """Return the record in the terms of the current format, checked."""
    record = stored.record
    if stored.format == 1:
        record = record | {"settings": record["settings"] | {"anchor": "forward"}, "geometry": "own", "format": 1}
    choices = {
        "lines": ("columns", "rows", None),
        "geometry": ("own", "typical", "none"),
        "format": range(1, FORMAT + 1),
    }
    if any(record[key] not in allowed for key, allowed in choices.items()):
        raise ValueError("the record holds an unknown value")
    if isinstance(record["settings"].get("positions"), str):
        raise ValueError("a fit holds its positions, and names no file")
    return record


def frames_from(arrays: Mapping[str, np.ndarray], stored_format: int, layout: Recording, elastic: bool) -> Frames:
    """Return the stored frames. Whatever does not add up raises, before anything large is made of it."""
    Recording.of(layout.data, layout.axes)
    if stored_format == 1:
        frames = _from_format_1(arrays, layout, elastic)
    else:
        frames = Frames(*(arrays[name] for name in Frames._fields))
    if not frames.describes(layout, elastic):
        raise ValueError("the arrays do not suit the record")
    return frames


def _from_format_1(arrays: Mapping[str, np.ndarray], layout: Recording, elastic: bool) -> Frames:
    """In format 1 the odd lines of every frame are the backward ones, and only they move."""
    shapes = Frames.shapes(layout, elastic)
    if arrays["offsets"].shape != (layout.count, layout.lines // 2) or any(
        arrays[name].shape != shapes[name] for name in FORMAT_1_ARRAYS
    ):
        raise ValueError("the arrays do not suit the record")
    frames = Frames.empty(layout, elastic)
    frames.offsets[:, 1::2] = arrays["offsets"]
    return frames._replace(verdict=arrays["fault"], **{name: arrays[name] for name in FORMAT_1_ARRAYS})
