"""How long jobs report, and are cancelled."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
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


@dataclass
class Stage:
    """A stage whose single steps can take long enough to need cancelling."""

    progress: Progress | None
    name: str
    total: int = 1
    done: int = 0

    def check_cancelled(self) -> None:
        """Report the same state again, which gives the callback a chance to cancel."""
        if self.progress:
            self.progress(self.done, self.total, self.name)

    def through(self, items: Collection[Item]) -> Iterator[Item]:
        self.done, self.total = 0, len(items)
        self.check_cancelled()
        for item in items:
            yield item
            self.done += 1
            self.check_cancelled()
