"""Finding a batch's inputs, and opening one for a job without guessing at anything that matters."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import read
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import format_of, images_in, natural_key, visible

Kind = Literal["lines", "sections"]
LEDGER = ".pamreg-batch"  # the folder of records that marks a batch's output folder


def open_stack(path: Path, kind: Kind, layout: Layout, *, labels: bool = False) -> Stack:
    """Read a job's input, with a different letter for each axis. Where the file leaves a doubt, ask."""
    stack = read(path, layout, as_stored=labels)
    if stack.variables:
        choices = f"{stack.variables[0]} to {stack.variables[-1]}"
        raise PamregError(f"{path} holds {len(stack.variables)} images. Choose one with --variable, {choices}.")
    if not {"Y", "X"} <= set(stack.axes) and "Q" not in stack.axes:
        raise PamregError(f"{path} holds signals of shape {stack.data.shape}. Fold them with --shape and --axes.")
    if kind == "sections" and stack.parts and "Z" in stack.axes and not layout.axes:
        each_file = "Z" + stack.axes[1:].replace("Z", "I")
        raise PamregError(
            f"{path} holds z stacks. Align each with pamreg batch sections, "
            f"or take each for one section with --axes {each_file}."
        )
    if isinstance(stack.data, list):
        if kind == "lines":
            raise PamregError(f"{path} holds images of mixed sizes. Correct each one with pamreg batch lines.")
    elif stack.guessed and _guess_matters(stack, kind):
        raise PamregError(
            f"{path} has shape {stack.data.shape}, and does not say what its axes are. "
            f"Name them with --axes, such as {_examples(stack, kind)}."
        )
    return replace(stack.renamed(_distinct(stack.axes, kind)), guessed=stack.guessed and kind == "lines")


def _guess_matters(stack: Stack, kind: Kind) -> bool:
    """Frames before YX is the convention. It is unsafe where they may be channels, or A-lines' samples."""
    if "Y" not in stack.axes or stack.axes.count("Q") > 1:
        return True
    sizes = dict(zip(stack.axes, stack.data.shape, strict=True))
    if kind == "sections":
        return stack.axes == "YXS" or (stack.axes == "YXZ" and sizes["Z"] in (3, 4))
    return sizes.get("Q") == 3 or not stack.axes.endswith("YX")


def _examples(stack: Stack, kind: Kind) -> str:
    count = len(stack.axes)
    if count > 3:
        leading = "TZ" if kind == "lines" else "ZT"
        return " or ".join(f"{leading}IJK"[: count - 3] + rest for rest in ("CYX", "YXC"))
    if kind == "sections":
        return "ZYX or YXZ"
    if stack.axes == "QYX":
        return "TYX for frames or CYX for channels"
    return "YXA for a volume of A-lines, TYX or YXT for frames, or YXC for channels"


def _distinct(axes: str, kind: Kind) -> str:
    """Name each unnamed axis once. Pages or files that are sections become Z."""
    letters = ""
    for letter in axes:
        unnamed = letter in "IQ"
        if kind == "sections" and unnamed and "Z" not in axes + letters:
            letter = "Z"
        elif letter in letters or letter == "Q":
            letter = next(free for free in "IJKLMNOP" if free not in axes + letters)
        letters += letter
    return letters


def find_inputs(paths: Iterable[Path], kind: Kind, layout: Layout, folder: Path) -> list[Path]:
    """Replace each folder by the inputs in it and below it, other than results. Each is listed once."""
    seen = {folder.resolve()}

    def walk(path: Path) -> Iterator[Path]:
        if not path.is_dir() or format_of(path):
            yield path
            return
        series = images_in(path) if kind == "sections" and _is_series(path, layout) else []
        if series:
            yield path
        for member in sorted(set(visible(path)) - set(series), key=natural_key):
            if found := format_of(member):
                if found != "raw" or layout.shape:
                    yield member
            elif member.is_dir() and member.resolve() not in seen and not (member / LEDGER).exists():
                seen.add(member.resolve())
                yield from walk(member)

    found = (each for path in paths for each in walk(path))
    # A link to a file keeps its own name, which gives the format and the output's name.
    return list(dict.fromkeys(each.resolve() if each.is_dir() else each.parent.resolve() / each.name for each in found))


def _is_series(folder: Path, layout: Layout) -> bool:
    """Tell a folder of single sections from a folder of stacks, by its first image that can be read."""
    for path in images_in(folder):
        with suppress(PamregError):
            return set(read(path, variable=layout.variable, lazy=True).axes) <= set("YXCS")
    return False
