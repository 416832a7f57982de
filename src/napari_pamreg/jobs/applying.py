"""Applying a saved fit to another file."""

from pathlib import Path

from napari_pamreg.core.axes import JobName
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.labels import is_mask
from napari_pamreg.core.loading import load_fit
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import Compression
from napari_pamreg.jobs.opening import open_stack
from napari_pamreg.jobs.results import check_is_no_result
from napari_pamreg.jobs.sources import SourceFile
from napari_pamreg.jobs.writing import apply_and_save, check_format, claiming


def apply_saved(
    saved: Path,
    source: Path,
    output: Path,
    options: ApplySettings,
    layout: Layout,
    compression: Compression,
    overwrite: bool,
    progress: Progress | None,
) -> str:
    """Write the result, with the fit as it was used beside it, and say what was done."""
    check_format(output, compression)
    with claiming(output, [source, saved], overwrite=overwrite) as inputs:
        fit = load_fit(saved)
        check_is_no_result(fit, source)
        stack, labels = _opened(source, fit.settings.job, layout, options.labels)
        options = options.but(labels=labels)
        with stack:
            if labels and compression == "jpeg":
                raise PamregError(
                    f"{source} is a mask, whose values JPEG would change. Leave out the compression option."
                )
            fit = fit.adapted_to(stack, options)
            apply_and_save(
                stack,
                fit,
                options.but(same_scan="yes"),
                output,
                progress,
                compression,
                inputs,
                [SourceFile(source, layout)],
            )
    return f"{source.name} was taken for a mask, so it gained no new values. " * labels + fit.summary()


def _opened(path: Path, job: JobName, layout: Layout, labels: bool | None) -> tuple[Stack, bool]:
    """Return the stack, and whether it is a mask. One that turns out to be is read again, with its values as stored."""
    stack = open_stack(path, job, layout, labels=bool(labels))
    if labels is not None or (verdict := is_mask(stack)) == "no":
        return stack, bool(labels)
    stack.close()
    if verdict == "maybe":
        raise PamregError(f"{path} may be a mask. If it is, give the labels option, and if not, the no_labels option.")
    return open_stack(path, job, layout, labels=True), True
