"""Commands that lead from slides to a volume."""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_pamreg.cli.display import progress_bar
from napari_pamreg.cli.flags import CompressionFlag, Input, Overwrite, with_flags
from napari_pamreg.core.sections.slides.settings import SplitSettings
from napari_pamreg.core.sections.volume.settings import VolumeSettings
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import check_side_output


@with_flags(Splitting=SplitSettings)
def split(
    source: Input,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder of sections. The boxes go beside it.")],
    boxes: Annotated[Path | None, typer.Option(help="Crop the boxes in this CSV, in its order.")] = None,
    compression: CompressionFlag = "auto",
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Split slides that hold several sections into an image for each section."""
    from napari_pamreg.jobs.slides import boxes_path, split_file

    settings = SplitSettings.of(**options)
    with progress_bar() as progress:
        print(split_file(source, output, settings, boxes, layout, compression, overwrite, progress))
    print(f"Wrote {output}. The boxes are in {boxes_path(output).name}.")


@with_flags()
def series(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A folder of sections, or an earlier table.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .csv file to write.")],
    thickness: Annotated[float | None, typer.Option(help=VolumeSettings.model_fields["thickness"].description)] = None,
    pixel_size: Annotated[float | None, typer.Option(help="Micrometres, in place of the files' own.")] = None,
    fit: Annotated[Path | None, typer.Option(help="Take the order that this fit suggests, and its exclusions.")] = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
) -> None:
    """List a series as a table, to edit and to give to pamreg sections as its input."""
    from napari_pamreg.jobs.slides import list_series

    check_side_output(output, ".csv", filter(None, [source, fit]), overwrite=overwrite)
    print(list_series(source, output, thickness, pixel_size, fit, layout))
    print(f"Wrote {output}.")


@with_flags(Volume=VolumeSettings)
def volume(
    source: Annotated[Path, typer.Argument(metavar="ALIGNED", help="What pamreg sections or pamreg apply wrote.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .ome.tif, .ome.zarr, .nii.gz or other image.")],
    table: Annotated[Path | None, typer.Option(help="Take the depths, and what to leave out, from this CSV.")] = None,
    compression: CompressionFlag = "auto",
    overwrite: Overwrite = False,
    *,
    layout: Layout,
    **options: Any,
) -> None:
    """Put aligned sections at their true z, and by option even them out and blank the glass."""
    from napari_pamreg.jobs.slides import volume_file

    settings = VolumeSettings.of(**options)
    with progress_bar() as progress:
        print(volume_file(source, output, settings, table, layout, compression, overwrite, progress))
    print(f"Wrote {output}.")


@with_flags()
def place(
    field: Annotated[Path, typer.Argument(metavar="FIELD", help="A part of the section, at a higher magnification.")],
    section: Annotated[Path, typer.Argument(metavar="SECTION", help="The whole section.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .pamreg file: 0 is the section, 1 the field.")],
    magnification: Annotated[float | None, typer.Option(help="The field's pixels to one of the section's.")] = None,
    overwrite: Overwrite = False,
    *,
    layout: Layout,
) -> None:
    """Find where a small field lies within its whole section."""
    from napari_pamreg.jobs.slides import place_file

    with progress_bar() as progress:
        print(place_file(field, section, output, magnification, layout, overwrite, progress))
    print(f"Wrote {output}.")
