"""Commands on one input."""

from pathlib import Path
from typing import Annotated, Any

import typer

import napari_pamreg as pr
from napari_pamreg.cli.display import progress_bar
from napari_pamreg.cli.flags import CanvasFlag, Input, Output, Overwrite, with_flags
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import check_output, check_side_output, fit_path, writer_of


@with_flags(Correction=LineSettings)
def lines(source: Input, output: Output, overwrite: Overwrite = False, *, layout: Layout, **options: Any) -> None:
    """Correct the scan lines of an image, a recording or a volume of A-lines."""
    _run(source, output, LineSettings.of(**options), layout, overwrite)


@with_flags(Alignment=SectionSettings)
def sections(
    source: Input,
    output: Output,
    canvas: CanvasFlag = "union",
    matrices: Annotated[Path | None, typer.Option(help="Also write each section's matrix to this CSV.")] = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Align a series of sections: a stack, or a folder of images in natural order."""
    settings = SectionSettings.of(**options)
    if matrices:
        check_side_output(matrices, ".csv", [source], overwrite=overwrite)
    fit = _run(source, output, settings, layout, overwrite, canvas)
    if matrices:
        fit.save_matrices(matrices)


def _run(
    source: Path,
    output: Path,
    settings: LineSettings | SectionSettings,
    layout: Layout,
    overwrite: bool,
    canvas: CanvasFlag = "union",
) -> Any:
    from napari_pamreg.jobs.fitting import fit_stack, summary
    from napari_pamreg.jobs.job import Job
    from napari_pamreg.jobs.writing import apply_and_save

    job = Job(source, output, settings, layout, canvas)
    writer_of(output)
    check_output(output, job.inputs, overwrite=overwrite)
    with progress_bar() as progress:
        stack = job.open()
        fit = fit_stack(stack, settings, progress)
        apply_and_save(stack, fit, job.applying, output, progress)
    print(summary(stack, fit))
    print(f"Wrote {output} and {fit_path(output).name}.")
    return fit


@with_flags(Applying=ApplySettings)
def apply(
    saved: Annotated[Path, typer.Argument(metavar="FIT", help="The .pamreg file beside an earlier output.")],
    source: Input,
    output: Output,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Apply a saved fit to other data: another channel, labels, or the full resolution."""
    from napari_pamreg.jobs.opening import open_stack
    from napari_pamreg.jobs.results import is_result_of
    from napari_pamreg.jobs.writing import apply_and_save

    applying = ApplySettings.of(**options)
    writer_of(output)
    check_output(output, [source, saved], overwrite=overwrite)
    with progress_bar() as progress:
        fit = pr.load_fit(saved)
        if is_result_of(fit, source):
            raise PamregError(f"{source} is the result of this fit already. Give the image that it was made from.")
        stack = open_stack(source, fit.settings.job, layout, labels=bool(applying.labels))
        apply_and_save(stack, fit, applying, output, progress)
    print(f"Wrote {output} and {fit_path(output).name}.")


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
