"""Recognising an image that a fit has been applied to already, so that it is not moved twice."""

from pathlib import Path
from tempfile import TemporaryDirectory

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.loading import load_fit
from napari_pamreg.io.paths import fit_path


def is_result_of(fit: Fit, path: Path) -> bool:
    """Whether the fit that was written beside the file is this one."""
    try:
        return are_same(fit, load_fit(fit_path(path)))
    except PamregError:
        return False


def are_same(first: Fit, second: Fit) -> bool:
    with TemporaryDirectory() as folder:
        paths = Path(folder, "first"), Path(folder, "second")
        first.save(paths[0])
        second.save(paths[1])
        return paths[0].read_bytes() == paths[1].read_bytes()
