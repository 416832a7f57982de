"""Choosing among the arrays of a file that holds several."""

from collections.abc import Mapping, Sequence

from napari_pamreg.core.errors import PamregError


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


class SeveralArraysError(PamregError):
    """A file needs `variable` to say which array is meant. `choices` gives their shapes by name."""

    def __init__(self, problem: str, choices: Mapping[str, tuple[int, ...]]) -> None:
        super().__init__(problem, choices)
        self.choices = choices

    def __str__(self) -> str:
        listed = [f"{name} ({' x '.join(map(str, shape))})" for name, shape in self.choices.items()]
        more = f" and {len(listed) - 20} more" if len(listed) > 20 else ""
        return f"{self.args[0]}. Choose one with --variable: {', '.join(listed[:20])}{more}."
