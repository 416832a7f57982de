"""Recognising an image that a fit has been applied to already, so that it is not moved twice."""

import json
from pathlib import Path

import numpy as np

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.loading import load_fit
from napari_pamreg.io.paths import fit_path
from napari_pamreg.jobs.sources import sources_of


def is_result_of(fit: Fit, path: Path) -> bool:
    """Whether the fit that was written beside the file is this one, and was not made from that very file."""
    try:
        return are_same(fit, load_fit(fit_path(path))) and path.resolve() not in _made_from(path)
    except PamregError:
        return False


def check_is_no_result(fit: Fit, path: Path) -> None:
    if is_result_of(fit, path):
        known = "".join(f", {source}" for source in _made_from(path)[:1] if source.exists())
        raise PamregError(f"{path} is the result of this fit already. Give the image that it was made from{known}.")


def _made_from(result: Path) -> list[Path]:
    return [source.path.resolve() for source in sources_of(fit_path(result))]


def are_same(first: Fit, second: Fit) -> bool:
    """Whether they would be saved alike."""
    one, other = first.to_stored(), second.to_stored()
    if json.dumps(one.record) != json.dumps(other.record) or one.arrays.keys() != other.arrays.keys():
        return False
    return all(np.array_equal(array, other.arrays[name], equal_nan=True) for name, array in one.arrays.items())
