"""Progress through a stage whose single steps can take long enough to need cancelling."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from napari_pamreg.core.progress import Item, Progress


@dataclass
class Stage:
    progress: Progress | None
    name: str
    total: int = 1
    done: int = 0

    def poll(self) -> None:
        """Report the same state again, which gives the callback a chance to cancel."""
        if self.progress:
            self.progress(self.done, self.total, self.name)

    def through(self, items: Collection[Item]) -> Iterator[Item]:
        self.done, self.total = 0, len(items)
        self.poll()
        for item in items:
            yield item
            self.done += 1
            self.poll()
