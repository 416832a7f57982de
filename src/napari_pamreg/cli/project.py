"""`pamreg project`: from A-lines to pictures."""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_pamreg.cli.display import progress_bar
from napari_pamreg.cli.flags import Input, Overwrite, with_flags
from napari_pamreg.core.echoes.settings import FigureSettings
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.io.layout import Layout

Amplitude = Annotated[
    Path,
    typer.Option("--output", "-o", help="The amplitude image, such as scan.ome.tif. The other files go beside it."),
]


@with_flags(Figure=FigureSettings, Correction=LineSettings)
def project(
    source: Input,
    output: Amplitude,
    fit: Annotated[Path | None, typer.Option(help="Correct the lines by this .pamreg file, and fit none.")] = None,
    correct: Annotated[bool, typer.Option(help="Whether to correct the scan lines on the way.")] = True,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Turn volumes of A-lines into corrected images of amplitude and depth, and a figure of both."""
    from napari_pamreg.jobs.projection import Projection

    scales = FigureSettings.of(**{name: options.pop(name, None) for name in FigureSettings.model_fields})
    job = Projection(source, output, layout, LineSettings.of(**options), scales, fit, correct, overwrite)
    with progress_bar() as progress:
        (first, *others), summary = job.run(progress)
    print(summary)
    print(f"Wrote {first}, and beside it {', '.join(path.name for path in others)}.")
