"""Lengths in micrometres and times in seconds, from whatever unit a file names."""

import math
import unicodedata
from collections.abc import Mapping
from typing import Any

MICROMETRE = ("um", "μm", "\\u00b5m", "micron", "micrometer")  # the third is how ImageJ escapes the second
SECOND = ("s", "sec", "second")


def micrometres(steps: Mapping[str, tuple[Any, Any]], axes: str) -> dict[str, float]:
    """Return the spacing of those axes that have a usable value and unit."""
    spacing = {letter: _converted(*steps[letter], MICROMETRE) for letter in axes if letter in steps}
    return {letter: step for letter, step in spacing.items() if step}


def seconds(value: Any, unit: Any) -> float | None:
    return _converted(value, unit, SECOND)


def _converted(value: Any, unit: Any, spellings: tuple[str, ...]) -> float | None:
    """Return None where the value is missing, or its unit is of another kind, such as pixels."""
    step, unit = float(value or 0), unicodedata.normalize("NFKC", str(unit or "")).lower()
    if not 0 < step < math.inf:
        return None
    if unit in spellings:
        return step
    if not unit.isalpha() or unit == "pixel":
        return None
    import pint  # takes 0.3 s, which files in the usual units are spared

    try:
        return float(pint.Quantity(step, unit.replace("å", "Å")).m_as(spellings[0]))
    except pint.PintError:
        return None
