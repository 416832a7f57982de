"""A report on this computer, for its owner and for bug reports."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from napari_pamreg.cli.display import progress_bar
from napari_pamreg.cli.flags import with_flag_names
from napari_pamreg.core.errors import PamregError


def check(
    weights: Annotated[Path | None, typer.Option(help="ResNet50 weights, where they cannot be downloaded.")] = None,
) -> None:
    """Name the devices, time both jobs on each, and compare each with the CPU. Paste it into a bug report."""
    from napari_pamreg.jobs.checkup import findings

    faults = 0
    with progress_bar() as progress, warnings.catch_warnings(action="ignore"):  # the report says all that they would
        for text, is_sound in findings(weights, progress):
            print(with_flag_names(text), flush=True)
            faults += not is_sound
    if faults:
        raise PamregError(f"{faults} of the lines above {'tells' if faults == 1 else 'tell'} of a fault.")
    print("No fault was found.")
