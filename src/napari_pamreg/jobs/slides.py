"""From slides to sections, from a folder to its table, and from an aligned file to its volume."""

from dataclasses import replace
from pathlib import Path

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.loading import load_fit
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.gaps import gaps_in
from napari_pamreg.core.sections.slides import api as slides
from napari_pamreg.core.sections.slides.field import place_field, whereabouts
from napari_pamreg.core.sections.slides.settings import SplitSettings
from napari_pamreg.core.sections.volume.api import volume_of
from napari_pamreg.core.sections.volume.settings import VolumeSettings
from napari_pamreg.core.sections.volume.table import SeriesTable
from napari_pamreg.io.boxes import read_boxes, write_boxes
from napari_pamreg.io.formats import write
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import Compression, check_side_output, fit_path, stem, writer_of
from napari_pamreg.io.series import is_table, read_series, write_series
from napari_pamreg.jobs.opening import open_stack
from napari_pamreg.jobs.writing import check_format, claiming


def boxes_path(folder: Path) -> Path:
    """Return where the boxes that a folder of sections was cut by are kept."""
    return folder.with_name(f"{folder.name}.boxes.csv")


def split_file(
    source: Path,
    folder: Path,
    settings: SplitSettings,
    boxes: Path | None,
    layout: Layout,
    compression: Compression,
    overwrite: bool,
    progress: Progress | None,
) -> str:
    """Write a TIFF for each section, and the boxes beside their folder. Say how many there were."""
    if writer_of(folder) != "folder":
        raise PamregError(f"Sections differ in size, so they go into a folder. Give {folder.name} no ending.")
    check_format(folder, compression)
    is_own_list = boxes is not None and boxes.resolve() == boxes_path(folder).resolve()
    if boxes_path(folder).exists() and not (overwrite or is_own_list):
        raise PamregError(f"{boxes_path(folder)} exists. Choose another name, or replace it with the overwrite option.")
    with claiming(folder, [source], overwrite=overwrite), open_stack(source, "sections", layout) as stack:
        found = slides.surveyed(slides.as_slides(stack, None), settings, progress, stem(source))
        names = [slide.name for slide in found]
        chosen = read_boxes(boxes, names) if boxes else slides.boxes_on(found, settings)
        write(folder, slides.cropped(found, chosen), compression=compression, overwrite=True, progress=progress)
        if not is_own_list:
            write_boxes(boxes_path(folder), chosen, names)
    return slides.summary(found, chosen)


def list_series(
    source: Path, output: Path, thickness: float | None, pixel_size: float | None, fit: Path | None, layout: Layout
) -> str:
    """Write the table of a folder, or another version of a table. With a fit, take its order and its exclusions."""
    if is_table(source):
        table = read_series(source)
    elif source.is_dir():
        with open_stack(source, "sections", layout) as stack:
            table = SeriesTable.of(stack, source)
    else:
        raise PamregError(f"{source} is neither a folder of sections nor the table of one.")
    table = table.with_thickness(thickness) if thickness is not None else table
    table = table.with_pixel_size(pixel_size) if pixel_size is not None else table
    changes = []
    if fit:
        found = _section_fit(fit)
        table = as_suggested(table, found)
        changes = [
            "Took the order that the fit suggests." if found.looks_out_of_order else "The fit suggests no other order."
        ]
    write_series(output, table)
    return " ".join([f"Listed {len(table.rows)} sections.", *changes, *gaps_in([row.file for row in table.rows])[:-1]])


def as_suggested(table: SeriesTable, fit: SectionFit) -> SeriesTable:
    """Put the sections in the order that a fit of them suggests, and leave out those that it excludes."""
    fitted = table.names_among(fit.names) if fit.names else range(len(fit))
    if len(fitted) != len(fit) or len(table.kept) != len(fit):
        raise PamregError(f"The fit is for {len(fit)} sections, but the table keeps {len(table.kept)}.")
    rows = [list(fitted).index(name) for name in fit.names or fitted]  # of each fitted section, among those kept
    left_out = {table.kept[rows[index]].file for index in fit.excluded}
    table = table.reordered([rows[index] for index in fit.suggested_order])
    return replace(table, rows=tuple(row._replace(left_out=row.left_out or row.file in left_out) for row in table.rows))


def volume_file(
    source: Path,
    output: Path,
    settings: VolumeSettings,
    table: Path | None,
    layout: Layout,
    compression: Compression,
    overwrite: bool,
    progress: Progress | None,
) -> str:
    """Write the volume of an aligned file, and say what it holds. The fit beside that file names the gaps."""
    check_format(output, compression)
    with claiming(output, [source], overwrite=overwrite), open_stack(source, "sections", layout) as stack:
        fit = _section_fit(fit_path(source)) if fit_path(source).exists() else None
        volume = volume_of(stack, settings, fit, read_series(table) if table else None, progress)
        write(output, volume, compression=compression, overwrite=True, progress=progress)
    no_fit = f"There is no {fit_path(source).name}, so every section was taken to be aligned and wanted."
    return " ".join([*volume.remarks, *([] if fit else [no_fit])])


def _section_fit(path: Path) -> SectionFit:
    if not isinstance(fit := load_fit(path), SectionFit):
        raise PamregError(f"{path} is a {fit.KIND}, but a {SectionFit.KIND} is needed.")
    return fit


def place_file(
    field: Path,
    section: Path,
    output: Path,
    magnification: float | None,
    layout: Layout,
    overwrite: bool,
    progress: Progress | None,
) -> str:
    """Write the fit of a field on its section, and say where it lies."""
    check_side_output(output, ".pamreg", [field, section], overwrite=overwrite)
    with open_stack(field, "sections", layout) as part, open_stack(section, "sections", layout) as whole:
        fit = place_field(part, whole, magnification=magnification, progress=progress)
    where = whereabouts(fit)
    fit.save(output)
    return where
