"""Commands that learn from images and write none: scores and training."""

from pathlib import Path
from typing import Annotated, Any

import typer

import napari_pamreg as pr
from napari_pamreg.cli.display import progress_bar, table_to
from napari_pamreg.cli.flags import Input, Overwrite, TableOutput, with_flags
from napari_pamreg.core.axes import JobName
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.settings import LineTrainingSettings
from napari_pamreg.core.sections.settings import SectionTrainingSettings
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import check_side_output


@with_flags()
def score(
    source: Input,
    job: Annotated[
        JobName | None, typer.Option(help="Which scores to give. By default the fit's job, or lines.")
    ] = None,
    fit: Annotated[Path | None, typer.Option(help="The input's fit, to score it before and after.")] = None,
    rois: Annotated[Path | None, typer.Option(help="For lines: a CSV of ROIs, to score each.")] = None,
    output: TableOutput = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
) -> None:
    """Score each frame's lines, or each pair of sections, as CSV."""
    from napari_pamreg.io import tables
    from napari_pamreg.jobs.opening import open_stack

    deliver = table_to(output, [source, fit, rois], overwrite)
    loaded = pr.load_fit(fit) if fit else None
    kind = loaded.settings.job if loaded else job or "lines"
    if job not in (None, kind):
        raise PamregError(f"{fit} is a fit of {kind}, not of {job}.")
    if rois and kind != "lines":
        raise PamregError("ROIs apply to the scores of lines only.")
    options = {"rois": {roi.name: roi.polygon() for roi in tables.read_rois(rois)}} if rois else {}
    with progress_bar() as progress, open_stack(source, kind, layout) as stack:
        scorer = pr.score_lines if kind == "lines" else pr.score_sections
        rows = scorer(stack, loaded, progress=progress, **options)
    deliver(rows)


@with_flags(Lines=LineTrainingSettings, Sections=SectionTrainingSettings)
def train(
    sources: Annotated[list[Path], typer.Argument(metavar="INPUT", help="Raw recordings, or sections.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .safetensors file to write.")],
    job: Annotated[JobName, typer.Option(help="lines trains SAS-Net, sections ResNet50.")] = "lines",
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Train on your own images, with no ground truth. Give the result to other commands as --weights."""
    from napari_pamreg.jobs import training

    (LineTrainingSettings if job == "lines" else SectionTrainingSettings).of(**options)
    check_side_output(output, ".safetensors", filter(None, [*sources, options.get("weights")]), overwrite=overwrite)
    with progress_bar() as progress:
        trainer = training.train_lines if job == "lines" else training.train_sections
        summary = trainer(sources, output, layout, progress, **options)
    print(summary)
    print(f"Wrote {output}.")
