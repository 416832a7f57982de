"""Whatever a user passes as an image becomes a `Stack` here, with a letter of its own for every axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from napari_pamreg.core import axes as rules
from napari_pamreg.core.a_lines import with_a_lines
from napari_pamreg.core.arrays import as_image
from napari_pamreg.core.axes import JobName
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack, combined, unnamed


def named(image: Any, axes: str | None, job: JobName) -> Stack:
    """Return a stack, an array or a list of sections as the job reads it. No pixels are copied.

    `axes` come first, then a stack's own, then the job's convention. Where a stack's axes are a guess that could give
    a wrong result, this raises `AmbiguousAxesError`.
    """
    if job == "sections" and isinstance(image, list | tuple):
        image, axes = _listed(image, axes), None
    is_bare = not isinstance(image, Stack)
    stack = unnamed(as_image(image)) if is_bare else image
    if not isinstance(stack.data, list):
        stack = replace(stack, data=as_image(stack.data))
    elif job == "lines":
        raise PamregError(
            "The images differ in size, so they are not one recording. Correct each one, as a batch does."
        )

    is_guess = stack.guessed and not axes and not isinstance(stack.data, list)
    if is_guess and not is_bare:
        rules.check_guess(stack.axes, stack.data.shape, job)
    if is_guess and (is_bare or job == "lines"):
        letters = rules.by_convention(stack.data.shape, job)
    else:
        count = len(stack.axes) if isinstance(stack.data, list) else len(stack.data.shape)
        letters = rules.checked(axes or stack.axes, count)
    if job == "lines":
        letters = with_a_lines(stack.data, letters, is_guess)
    return stack.renamed(rules.distinct(letters, job))


def is_described(image: Any) -> bool:
    """Whether the image is a `Stack`, or a list of them, so that the result should be one too."""
    return all(isinstance(each, Stack) for each in (image if isinstance(image, list | tuple) else [image]))


def _listed(images: Sequence[Any], axes: str | None) -> Stack:
    """The first of the axes stands for the list itself, and may be left out. A grey section suits any others."""
    if not images:
        raise PamregError("There are no sections.")
    axes = axes and rules.checked(axes)
    along = axes[0] if axes and axes[0] not in "YXCS" else "Z"
    parts = {}
    for index, image in enumerate(images):
        part = image if isinstance(image, Stack) else unnamed(as_image(image, f"Section {index}"))
        if axes and len(part.axes) > 2:
            part = part.renamed(rules.checked(axes.removeprefix(along), len(part.axes)))
        parts[str(index)] = part.renamed(rules.of_section(part.data.shape)) if part.guessed else part
    stack = combined(parts)
    own = stack.axes[1:]
    if along in own:
        raise PamregError(f"In a list of sections {along} must be the first axis, but the axes are {axes or own}.")
    if any(len(part.axes) > 2 and part.axes.index("Y") != own.index("Y") for part in parts.values()):
        raise PamregError("The sections differ in the order of their axes. Give them all in one order.")
    return replace(stack.renamed(along + own), data=[part.data for part in parts.values()])
