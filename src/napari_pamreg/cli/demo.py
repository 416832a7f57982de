"""Both jobs on generated samples: in napari or, with no display, as pictures."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import napari_pamreg as pr
from napari_pamreg.cli.display import progress_bar
from napari_pamreg.core.errors import PamregError


def demo(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write before-and-after pictures to this folder, and open no window."),
    ] = None,
) -> None:
    """Correct both generated samples and show them in napari, or write pictures if there is no display."""
    if output is not None or not _has_display():
        _write_pictures(output or Path("pamreg-demo"))
        return
    if not any(importlib.util.find_spec(binding) for binding in ("PyQt6", "PyQt5", "PySide6")):
        raise PamregError("napari needs Qt to open a window: pip install PyQt6. Or write pictures with -o FOLDER.")
    from napari_pamreg.widgets.demo import open_demo

    open_demo()


def _has_display() -> bool:
    return sys.platform in ("win32", "darwin") or bool(os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY"))


def _write_pictures(folder: Path) -> None:
    from napari_pamreg.core.lines.scanner import sample_recording
    from napari_pamreg.core.sections.phantoms import sample_sections
    from napari_pamreg.jobs.review import SIDES, review

    sample = sample_sections(8)
    for job, stack, fitter in [
        ("lines", pr.Stack(sample_recording(4), "TYX"), pr.fit_lines),
        ("sections", pr.Stack(sample.sections, sample.axes), pr.fit_sections),
    ]:
        pictures = {side: folder / f"{job}-{side}.jpg" for side in SIDES}
        with progress_bar() as progress:
            fit = fitter(stack, progress=progress)
            review(stack, fit, fit.apply(stack, progress=progress).data, progress).save_pictures(pictures)
        print(f"{fit.summary()}\nWrote {pictures['before']} and {pictures['after']}: magenta and green agree in grey.")
