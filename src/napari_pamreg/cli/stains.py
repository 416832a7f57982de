"""Commands that use a fit of sections between stains, and hand it to other programs."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import napari_pamreg as pr
from napari_pamreg.cli.display import progress_bar, table_to
from napari_pamreg.cli.flags import (
    CanvasFlag,
    CompressionFlag,
    Input,
    Overwrite,
    TableOutput,
    with_flag_names,
    with_flags,
)
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import fit_path

if TYPE_CHECKING:
    from napari_pamreg.core.sections.fit import SectionFit
    from napari_pamreg.core.sections.transfer.routes import Routes

PLACE = "a section's number, from 0, or its name; or canvas, for the aligned result."
Saved = Annotated[Path, typer.Argument(metavar="FIT", help="The .pamreg file beside the aligned sections.")]
Target = Annotated[str, typer.Option(help=f"Where it goes: {PLACE}")]
Sections = Annotated[
    Path | None, typer.Option(help="The sections, for their pixel size, or where they are larger than those fitted.")
]
PixelSize = Annotated[float | None, typer.Option(help="Micrometres, where the sections do not say.")]


@with_flags()
def transfer(
    saved: Saved,
    file: Annotated[
        Path, typer.Argument(metavar="INPUT", help="QuPath's GeoJSON, a CSV of points, or one section's image.")
    ],
    source: Annotated[str, typer.Option(help=f"Where the input lies: {PLACE}")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write, of the same kind as the input.")],
    target: Target = "canvas",
    sections: Sections = None,
    pixel_size: PixelSize = None,
    labels: Annotated[bool | None, typer.Option(help=ApplySettings.model_fields["labels"].description)] = None,
    canvas: CanvasFlag = "union",
    overwrite: Overwrite = False,
    *,
    layout: Layout,
) -> None:
    """Carry annotations, points, labels or an image from one section onto another."""
    from napari_pamreg.jobs.transfer import check_kinds, kind_of, transfer_file
    from napari_pamreg.jobs.writing import claiming

    check_kinds(file, output)
    inputs = [saved, file, *filter(None, [sections])]
    with claiming(output, inputs, overwrite=overwrite), progress_bar() as progress:
        routes = _routes(saved, sections, Layout() if kind_of(file) == "image" else layout, pixel_size, canvas)
        _, remarks, note = transfer_file(routes, file, source, target, output, layout, labels, progress)
    start, end = (routes.title(routes.index(place)) for place in (source, target))
    _report([*remarks, *filter(None, [note])], f"Carried {file.name} from {start} onto {end}. Wrote {output}.")


@with_flags(Alignment=SectionSettings)
def merge(
    source: Input,
    output: Annotated[Path, typer.Option("--output", "-o", help="The image to write, such as merged.ome.tif.")],
    fit: Annotated[Path | None, typer.Option(help="The rounds' fit. Without it they are aligned first.")] = None,
    target: Target = "canvas",
    canvas: CanvasFlag = "union",
    compression: CompressionFlag = "auto",
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Merge staining rounds, or brightfield stains, into one image of named channels."""
    from napari_pamreg.core.sections.transfer.images import merged
    from napari_pamreg.core.sections.transfer.routes import Routes, in_fitted_order
    from napari_pamreg.jobs.fitting import fit_stack
    from napari_pamreg.jobs.opening import open_stack
    from napari_pamreg.jobs.transfer import write_merged
    from napari_pamreg.jobs.writing import check_format, claiming

    if fit and options:
        raise PamregError(f"The fit is given, so the {next(iter(options))} option would do nothing.")
    settings = SectionSettings.of(**options)
    check_format(output, compression)
    with (
        claiming(output, [source, *filter(None, [fit])], overwrite=overwrite),
        progress_bar() as progress,
        open_stack(source, "sections", layout) as stack,
    ):
        found: Any = _section_fit(fit) if fit else fit_stack(stack, settings, progress)
        rounds = in_fitted_order(found, stack)
        drawing = merged(Routes.of(found, rounds, canvas=canvas), rounds, target)
        write_merged(drawing, found, output, progress, compression)
    channels = ", ".join(drawing.empty.channels)
    _report(drawing.remarks, f"Wrote {output} and {fit_path(output).name}. The channels are {channels}.")


@with_flags()
def export(
    saved: Saved,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the files, one for each section.")],
    format: Annotated[
        Literal["itk", "field", "bigwarp", "qupath"],
        typer.Option(help="ITK's transforms or displacement fields, BigWarp's landmarks, or QuPath's affine."),
    ] = "itk",
    target: Annotated[
        str | None, typer.Option(help="The section that the others are laid on. By default the reference.")
    ] = None,
    unit: Annotated[
        Literal["pixel", "um", "mm"], typer.Option(help="The unit in which the other program has the images.")
    ] = "pixel",
    sections: Sections = None,
    pixel_size: PixelSize = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
) -> None:
    """Write each section's transform for ITK, BigWarp or QuPath."""
    from napari_pamreg.core.sections.export import folder

    with progress_bar() as progress:
        routes = _routes(saved, sections, layout, pixel_size)
        exported = folder.export(routes, output, format, target, unit, overwrite, progress)
    _report(exported.remarks, exported.summary)


@with_flags()
def landmarks(
    saved: Saved,
    pairs: Annotated[Path, typer.Argument(metavar="PAIRS", help="A CSV of section, y, x, onto, onto_y, onto_x.")],
    sections: Sections = None,
    pixel_size: PixelSize = None,
    output: TableOutput = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
) -> None:
    """Measure how far apart a fit leaves pairs of landmarks, in micrometres."""
    from napari_pamreg.core.sections.transfer.landmarks import landmark_rows, landmark_summary
    from napari_pamreg.io import tables

    deliver = table_to(output, [saved, pairs], overwrite)
    routes = replace(_routes(saved, sections, layout, pixel_size), is_strict=True)
    rows, remarks = landmark_rows(routes, tables.read_pairs(pairs))
    if routes.pixel_sizes is None:
        remarks.append("These are pixels. For micrometres, give the sections option or the pixel_size option.")
    deliver(rows, landmark_summary(rows), *map(with_flag_names, remarks))


def _section_fit(path: Path) -> "SectionFit":
    if not isinstance(fit := pr.load_fit(path), pr.SectionFit):
        raise PamregError(f"{path} is a {fit.KIND}, but a section fit is needed.")
    return fit


def _routes(
    saved: Path, sections: Path | None, layout: Layout, pixel_size: float | None, canvas: str = "union"
) -> "Routes":
    from napari_pamreg.core.sections.transfer.routes import Routes
    from napari_pamreg.jobs.opening import open_stack

    with open_stack(sections, "sections", layout) if sections else nullcontext() as stack:
        return Routes.of(_section_fit(saved), stack, pixel_sizes=pixel_size, canvas=canvas)


def _report(remarks: Iterable[str], outcome: str) -> None:
    print(*map(with_flag_names, remarks), outcome, sep="\n")
