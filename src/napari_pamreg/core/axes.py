"""The one place that checks, guesses and names axes. It needs no NumPy, so that help is quick.

An axis is a letter: Y and X the plane, T time, Z depth or section, C channel, S colour samples, and A the samples of
an A-line. I counts pages or files, and Q is an axis that a file does not name. Any other letter counts frames.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from napari_pamreg.core.errors import PamregError

JobName = Literal["lines", "sections"]
Shape = Sequence[int]

MEANINGFUL = "TZCSAYX"  # each may be used once
SPARE = "IJKLMNOP"  # for further axes of frames
COLOUR_COUNTS = (3, 4)  # RGB and RGBA
MOST_CHANNELS = 8  # an unnamed axis this short may hold channels


class AmbiguousAxesError(PamregError):
    """An image can be read in several ways. `readings` says in words what each choice of axes would mean."""

    def __init__(self, shape: Shape, readings: Mapping[str, str], name: str = "The image") -> None:
        super().__init__(shape, readings, name)
        self.shape, self.readings, self.name = tuple(shape), readings, name

    def __str__(self) -> str:
        examples = ", or ".join(f"{axes} for {meaning}" for axes, meaning in self.readings.items())
        return (
            f"{self.name} has shape {self.shape}, and does not say what its axes are. "
            f"Name them with the axes option, such as {examples}."
        )


def checked(axes: str, count: int | None = None) -> str:
    """Return the letters in upper case, if they can name the axes of an image that has `count` of them."""
    letters = axes.strip().upper()
    is_repeated = any(letters.count(letter) > 1 for letter in MEANINGFUL)
    if is_repeated or not (letters.isascii() and letters.isalpha() and "Y" in letters and "X" in letters):
        raise PamregError(f"The axes {axes} must be distinct letters that include Y and X, such as TCYX.")
    if count not in (None, len(letters)):
        raise PamregError(f"The axes {axes} do not fit the image: it needs {count} letters, one letter an axis.")
    return letters


def are_valid(axes: str, count: int) -> bool:
    try:
        return bool(checked(axes, count))
    except PamregError:
        return False


def of_unnamed(shape: Shape) -> str:
    """Label an array whose file names no axes: frames before YX, then colour if the last looks like it."""
    plane = "YXS" if len(shape) > 2 and shape[-1] in COLOUR_COUNTS else "YX"
    return plane.rjust(len(shape), "Q")[-len(shape) :]


def by_convention(shape: Shape, job: JobName) -> str:
    """Name the axes of a bare array. For lines, frames come before YX. For sections, the first axis counts them."""
    if len(shape) == 2:
        return "YX"
    if job == "lines":
        return "TZ"[: len(shape) - 2].ljust(len(shape) - 2, "Q") + "YX"
    if len(shape) == 3 and shape[-1] in COLOUR_COUNTS:
        raise PamregError(f"Shape {tuple(shape)} looks like one RGB image. Give several sections, or name the axes.")
    return "Z" + of_section(shape[1:])


def of_section(shape: Shape) -> str:
    """Name the axes of a bare array that is one section."""
    if len(shape) == 2:
        return "YX"
    if len(shape) > 3:
        raise PamregError(f"A section has shape {tuple(shape)}. Name the axes, as in axes='ZTCYX'.")
    if shape[-1] in COLOUR_COUNTS:
        return "YXS"
    return "YXC" if shape[-1] <= MOST_CHANNELS else "CYX"


def is_unsafe_guess(axes: str, shape: Shape, job: JobName) -> bool:
    """Whether the axes that were guessed for a file or a layer could give a wrong result."""
    sizes = dict(zip(axes, shape, strict=True))
    if "Y" not in axes or axes.count("Q") > 1:
        return True
    if job == "sections":
        return axes == "YXS" or (axes == "YXZ" and sizes["Z"] in COLOUR_COUNTS)
    # Three planes may be colours, and what follows the plane may be channels or A-lines.
    return sizes.get("Q") == COLOUR_COUNTS[0] or not axes.endswith("YX")


def check_guess(axes: str, shape: Shape, job: JobName, name: str = "The image") -> None:
    if is_unsafe_guess(axes, shape, job):
        raise AmbiguousAxesError(shape, readings(axes, job), name)


def check_frames_cannot_be_channels(shape: Shape) -> None:
    """Ask before a bare array's series are each moved by themselves, if they may be the channels of one scan."""
    leading = [size for size in shape[:-2] if size > 1]
    if len(leading) > 1 and min(leading) <= MOST_CHANNELS:
        raise AmbiguousAxesError(shape, readings("Q" * (len(shape) - 2) + "YX", "lines"))


def readings(axes: str, job: JobName) -> dict[str, str]:
    """Return the likely ways to read an image whose axes are a guess, each with its meaning in words."""
    if len(axes) > 3:
        counted = "frames" if job == "lines" else "sections"
        first = ("TZ" if job == "lines" else "ZT")[: len(axes) - 3] + SPARE[: max(0, len(axes) - 5)]
        found = {f"{first}CYX": f"{counted} of several channels", f"{first}YXC": f"{counted} with the channels last"}
        if job == "lines" and len(axes) == 4:
            found |= {"TZYX": "z stacks over time", "TYXA": "volumes of A-lines over time"}
        return found
    if job == "sections":
        return {"ZYX": "sections along the first axis", "YXZ": "sections along the last axis"}
    if axes.endswith("YX"):
        return {"TYX": "frames", "CYX": "channels"}
    return {
        "YXA": "a volume of A-lines",
        "YXT": "frames along the last axis",
        "TYX": "frames along the first axis",
        "YXC": "channels",
    }


def distinct(axes: str, job: JobName) -> str:
    """Give each unnamed axis a letter of its own. Pages or files that are sections become Z."""
    letters = ""
    for letter in axes:
        if job == "sections" and letter in "IQ" and "Z" not in axes + letters:
            letter = "Z"
        elif letter in letters or letter == "Q":
            letter = next(free for free in SPARE if free not in axes + letters)
        letters += letter
    return letters


def section_axis(axes: str, shape: Shape) -> str:
    """Return the axis that counts the sections: Z or any other, with channels last so that those can be aligned too."""
    others = [letter for letter in axes if letter not in "YXS"]
    return min(others, key=lambda letter: (shape[axes.index(letter)] == 1, letter != "Z", letter == "C"), default="")


def plane_last(axes: str) -> list[int]:
    """Return the order of the axes that puts Y, X and any colour last, as a viewer shows them."""
    return sorted(range(len(axes)), key=lambda axis: "YXS".find(axes[axis]))
