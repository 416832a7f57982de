"""Correct bidirectional scan lines and align serial sections.

Each name loads its module on first use, so that importing the package does not load torch or Qt.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Layout": "io.layout",
    "LineFit": "core.lines.fit",
    "LineSettings": "core.lines.settings",
    "LiveLines": "core.lines.live.api",
    "PamregError": "core.errors",
    "Pictures": "core.echoes.pictures",
    "SectionFit": "core.sections.fit",
    "SectionSettings": "core.sections.settings",
    "SeriesTable": "core.sections.volume.table",
    "Stack": "core.stack",
    "align_sections": "core.sections.api",
    "build_volume": "core.sections.volume.api",
    "correct_lines": "core.lines.api",
    "find_sections": "core.sections.slides.api",
    "fit_lines": "core.lines.api",
    "fit_sections": "core.sections.api",
    "load_fit": "core.loading",
    "project": "core.lines.projection",
    "place_field": "core.sections.slides.field",
    "read": "io.formats",
    "read_geojson": "io.geojson",
    "read_pairs": "io.tables",
    "read_points": "io.point_tables",
    "read_rois": "io.tables",
    "read_series": "io.series",
    "run_batch": "batch.engine",
    "sample_recording": "core.lines.scanner",
    "sample_sections": "core.sections.phantoms",
    "sample_volume": "core.lines.alines.phantom",
    "score_landmarks": "core.sections.transfer.landmarks",
    "score_lines": "core.lines.scores",
    "score_sections": "core.sections.scores",
    "split_slides": "core.sections.slides.api",
    "train_lines": "core.lines.training.api",
    "train_sections": "core.sections.training",
    "vci": "core.lines.vci",
    "vci_as_printed": "core.lines.vci",
    "vci_map": "core.lines.vci",
    "watch": "batch.watching",
    "write": "io.formats",
    "write_pictures": "jobs.picture_writing",
    "write_geojson": "io.geojson",
    "write_series": "io.series",
    "writing": "io.formats",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("napari-pamreg")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
