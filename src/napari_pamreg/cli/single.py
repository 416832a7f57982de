"""Commands on one input."""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_pamreg.cli.display import progress_bar
from napari_pamreg.cli.flags import CanvasFlag, CompressionFlag, Input, Output, Overwrite, with_flag_names, with_flags
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import check_side_output, fit_path

MASK_HELP = "One image for all sections, or one for each, at their size or a multiple of it."


@with_flags(Correction=LineSettings)
def lines(
    source: Input,
    output: Output,
    compression: CompressionFlag = "auto",
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Correct the scan lines of an image, a recording or a volume of A-lines."""
    _run(source, output, LineSettings.of(**options), layout, compression=compression, overwrite=overwrite)


@with_flags(Alignment=SectionSettings)
def sections(
    source: Input,
    output: Output,
    mask: Annotated[Path | None, typer.Option(help=f"Match only where this is not 0. {MASK_HELP}")] = None,
    ignore: Annotated[Path | None, typer.Option(help=f"Do not match where this is not 0. {MASK_HELP}")] = None,
    repairs: Annotated[Path | None, typer.Option(help="An earlier fit of these sections, to keep its repairs.")] = None,
    canvas: CanvasFlag = "union",
    matrices: Annotated[Path | None, typer.Option(help="Also write each section's matrix to this CSV.")] = None,
    compression: CompressionFlag = "auto",
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Align a series of sections: a stack, or a folder with an image for each."""
    from napari_pamreg.core.sections.export.folder import left_out_of_matrices
    from napari_pamreg.core.sections.export.matrix_table import write_matrices
    from napari_pamreg.jobs.guides import Guides

    settings, guides = SectionSettings.of(**options), Guides(mask, ignore, repairs)
    if matrices:
        check_side_output(matrices, ".csv", [source], overwrite=overwrite)
    fit = _run(
        source, output, settings, layout, canvas=canvas, compression=compression, overwrite=overwrite, guides=guides
    )
    if matrices:
        write_matrices(matrices, fit)
        print(f"Wrote {matrices}.", *left_out_of_matrices(fit))


def _run(source: Path, output: Path, settings: LineSettings | SectionSettings, layout: Layout, **options: Any) -> Any:
    from napari_pamreg.jobs.job import Job

    with progress_bar() as progress:
        fit, summary = Job(source, output, settings, layout, **options).run(progress)
    _report(summary, output)
    return fit


def _report(summary: str, output: Path) -> None:
    print(with_flag_names(summary))
    print(f"Wrote {output} and {fit_path(output).name}.")


@with_flags(Applying=ApplySettings)
def apply(
    saved: Annotated[Path, typer.Argument(metavar="FIT", help="The .pamreg file beside an earlier output.")],
    source: Input,
    output: Output,
    compression: CompressionFlag = "auto",
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Apply a saved fit to other data: another channel, a mask, or the full resolution."""
    from napari_pamreg.jobs.applying import apply_saved

    applying = ApplySettings.of(**options)
    with progress_bar() as progress:
        summary = apply_saved(saved, source, output, applying, layout, compression, overwrite, progress)
    _report(summary, output)


@with_flags()
def layout(
    output: Annotated[Path, typer.Option("--output", "-o", help="The .json file to write.")],
    overwrite: Overwrite = False,
    *,
    layout: Layout,
) -> None:
    """Save how a rig's files are read, to give other commands as --layout."""
    check_side_output(output, ".json", overwrite=overwrite)
    layout.save(output)
    print(f"Wrote {output}.")
