"""How long jobs report, and are cancelled."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

Progress = Callable[[int, int, str], object]
"""Called with the steps done, the steps in this stage, and the stage's name. Raise from it to cancel."""

Item = TypeVar("Item")


def tracked(items: Collection[Item], progress: Progress | None, stage: str) -> Iterator[Item]:
    """Yield the items, and report before the first and after each."""
    if progress:
        progress(0, len(items), stage)
    for done, item in enumerate(items, 1):
        yield item
        if progress:
            progress(done, len(items), stage)
