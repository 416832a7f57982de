"""Recognising an image that a fit has been applied to already, so that it is not moved twice."""

from pathlib import Path
from tempfile import TemporaryDirectory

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
    with TemporaryDirectory() as folder:
        paths = Path(folder, "first"), Path(folder, "second")
        first.save(paths[0])
        second.save(paths[1])
        return paths[0].read_bytes() == paths[1].read_bytes()
