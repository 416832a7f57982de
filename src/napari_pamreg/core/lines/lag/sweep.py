"""Scanners whose speed changes along the line: a sine, or a table of positions from an encoder.

The first and the last sample keep their places, so the field and the mean pixel size stay as they are.
"""

from pathlib import Path

import numpy as np

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.storage import reading, retrieve


def with_table_read(settings: LineSettings) -> LineSettings:
    """Return the settings with the encoder's numbers in place of their file, so that a fit stands alone."""
    if not isinstance(path := settings.positions, Path):
        return settings
    if path.suffix == ".pamreg":
        with reading(path, "line fit"):
            if not (positions := retrieve(path, "line fit").record["settings"].get("positions")):
                raise PamregError(f"{path} was made without positions.")
            return settings.but(positions=positions)
    try:
        rows = [row for row in path.read_text("utf-8-sig", "replace").splitlines() if row.strip()]
        has_heading = bool(rows) and rows[0].strip(' "')[0].isalpha()
        return settings.but(positions=[float(row) for row in rows[has_heading:]])
    except OSError as error:
        raise PamregError(f"The positions in {path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise PamregError(
            f"{path} must be plain UTF-8 text with one position a row, in one column and with a decimal point."
        ) from None


def passing_times(settings: LineSettings, length: int) -> np.ndarray | None:
    """Return the samples at which the scanner passes `length` evenly spaced places, or None at a constant speed."""
    if settings.sweep:
        angle = settings.sweep * np.pi / 2
        return (length - 1) / 2 * (1 + np.arcsin(np.linspace(-1, 1, length) * np.sin(angle)) / angle)
    if settings.positions is None:
        return None
    positions = np.array(settings.positions, float)
    if len(positions) != length:
        raise PamregError(f"There are {len(positions)} positions, but a line has {length} samples: give one for each.")
    travel = (positions - positions[0]) * np.sign(positions[-1] - positions[0])
    if not travel[-1] or (np.diff(travel) < 0).any():
        raise PamregError("The positions must run one way, from the start of a forward line to its end.")
    # A slow encoder repeats its count, which then belongs to the middle of those samples.
    steps, first, repeats = np.unique(travel, return_index=True, return_counts=True)
    return np.interp(np.linspace(0, travel[-1], length), steps, first + (repeats - 1) / 2)
