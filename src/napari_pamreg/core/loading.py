"""Opening a saved fit of either kind."""

from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.storage import PathLike, reading, retrieve


def load_fit(path: PathLike) -> LineFit | SectionFit:
    """Open a fit that `fit.save`, the command line or a widget wrote."""
    stored = retrieve(path, LineFit.KIND, SectionFit.KIND)
    with reading(path, stored.kind):
        return (LineFit if stored.kind == LineFit.KIND else SectionFit).from_stored(stored)
