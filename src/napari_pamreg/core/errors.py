"""The error that users are meant to read."""

import re
from collections.abc import Callable


class PamregError(ValueError):
    """Input that cannot be used. The message is one line that names the cause and, if there is one, the fix."""


def describe(error: Exception) -> str:
    """Say in one line what went wrong."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "This computer ran out of memory."
    text = " ".join(str(error).splitlines())
    return text if isinstance(error, PamregError) else f"{type(error).__name__}: {text}"


def with_option_names(message: str, name_of: Callable[[str], str]) -> str:
    """Messages say "the axes option". The command line and napari each put their own name for it there."""
    return re.sub(r"\bthe (\w+) option\b", lambda found: name_of(found[1]), message)
