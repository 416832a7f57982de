"""Opening a job's input without guessing at anything that matters."""

from pathlib import Path

from napari_pamreg.core.axes import JobName, check_guess
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import read
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.opening import EVERY_SCENE


def open_stack(path: Path, job: JobName, layout: Layout, *, labels: bool = False) -> Stack:
    """Read a job's input. Where the file leaves a doubt, ask."""
    stack = read(path, layout, as_stored=labels)
    try:
        _check(stack, path, job, layout)
    except PamregError:
        stack.close()
        raise
    return stack


def _check(stack: Stack, path: Path, job: JobName, layout: Layout) -> None:
    if stack.variables:
        choices = f"{stack.variables[0]} to {stack.variables[-1]}" + f", or {EVERY_SCENE}" * (job == "sections")
        raise PamregError(f"{path} holds {len(stack.variables)} images. Choose with the variable option, {choices}.")
    if not {"Y", "X"} <= set(stack.axes) and "Q" not in stack.axes:
        raise PamregError(
            f"{path} holds signals of shape {stack.data.shape}. Fold them with the shape option and the axes option."
        )
    if job == "sections" and stack.parts and "Z" in stack.axes[1:] and not layout.axes:
        each_file = "Z" + stack.axes[1:].replace("Z", "I")
        raise PamregError(
            f"{path} holds z stacks. Align each of them in a batch, "
            f"or take each for one section by setting the axes option to {each_file}."
        )
    if isinstance(stack.data, list):
        if job == "lines":
            raise PamregError(f"{path} holds images of mixed sizes. Correct each of them in a batch.")
    elif stack.guessed:
        check_guess(stack.axes, stack.data.shape, job, str(path))
