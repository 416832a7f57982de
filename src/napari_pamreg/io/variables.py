"""Choosing among the arrays or scenes of a file that holds several."""

from collections.abc import Mapping, Sequence

import numpy as np

from napari_pamreg.core.errors import PamregError

MOST_LISTED = 20  # arrays that a message names


def choose(path: object, listing: Mapping[str, Sequence[int]], variable: str | None, vectors: bool = False) -> str:
    """Pick one of a file's arrays, given their shapes by name. Where that takes a guess, list them and ask.

    Scalars and vectors beside an image are taken for its parameters, unless `vectors` may be images too.
    """
    if variable is not None and variable.strip("/") in listing:
        return variable.strip("/")
    images = [name for name, shape in listing.items() if vectors or sum(size > 1 for size in shape) > 1]
    if not images:
        raise PamregError(f"{path} holds no image: no array of numbers with two or more axes.")
    if variable is None and len(images) == 1:
        return images[0]
    problem = "holds several arrays" if variable is None else f"has no array named {variable!r}"
    raise SeveralArraysError(f"{path} {problem}", {name: tuple(listing[name]) for name in images})


def choose_scene(
    path: object, scenes: Sequence[tuple[str | None, Sequence[int]]], variable: str | None
) -> tuple[int, tuple[str, ...]]:
    """Pick a scene by its number or its name, given the name and shape of each. With no choice, take the first.

    Returns its index and, if there was no choice but there are several, the labels of all, such as "0: left".
    """
    labels = [f"{at}: {name}" if name else str(at) for at, (name, _) in enumerate(scenes)]
    if not scenes:
        raise PamregError(f"{path} holds no image.")
    if variable is None:
        return 0, tuple(labels) if len(labels) > 1 else ()
    for keys in (labels, [str(at) for at in range(len(scenes))], [name for name, _ in scenes]):
        if keys.count(variable) == 1:
            return keys.index(variable), ()
    shapes = {label: tuple(shape) for label, (_, shape) in zip(labels, scenes, strict=True)}
    raise SeveralArraysError(f"{path} has no single image named {variable!r}", shapes)


def is_complex(dtype: np.dtype) -> bool:
    return dtype.kind == "c" or dtype.names == ("real", "imag")  # the second is MATLAB's


def check_real(path: object, name: str, dtype: np.dtype) -> None:
    if is_complex(dtype):
        raise ComplexError(f"{name} in {path} holds complex numbers. Save their magnitude or their real part.")


class ComplexError(PamregError):
    """The array that was chosen is not an image, though others in its file may be."""


class SeveralArraysError(PamregError):
    """A file needs `variable` to say which array is meant. `choices` gives their shapes by name."""

    def __init__(self, problem: str, choices: Mapping[str, tuple[int, ...]]) -> None:
        super().__init__(problem, choices)
        self.choices = choices

    def __str__(self) -> str:
        listed = [f"{name} ({' x '.join(map(str, shape))})" if shape else name for name, shape in self.choices.items()]
        more = f" and {len(listed) - MOST_LISTED} more" if len(listed) > MOST_LISTED else ""
        return f"{self.args[0]}. Choose one with the variable option: {', '.join(listed[:MOST_LISTED])}{more}."
