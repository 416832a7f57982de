"""How long jobs report, and are cancelled."""

import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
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
    _thread: int = field(default_factory=threading.get_ident, init=False)
    _is_cancelled: bool = field(default=False, init=False)

    def check_cancelled(self) -> None:
        """Report the same state again, which gives the callback a chance to cancel.

        The callback is called only on the thread that began the stage. Others end once it has raised there.
        """
        if threading.get_ident() != self._thread:
            if self._is_cancelled:
                raise CancelledError
        elif self.progress:
            try:
                self.progress(self.done, self.total, self.name)
            except BaseException:
                self._is_cancelled = True
                raise

    def through(self, items: Collection[Item]) -> Iterator[Item]:
        self.done, self.total = 0, len(items)
        self.check_cancelled()
        for item in items:
            yield item
            self.done += 1
            self.check_cancelled()
