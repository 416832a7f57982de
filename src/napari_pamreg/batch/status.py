"""What a batch knows about each file, and about the whole run."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

State = Literal["waiting", "running", "done", "failed"]
INTERVAL = 0.1  # seconds between reports on a running file
QUIET = 3.0  # seconds without a change after which a file that is watched counts as complete


@dataclass(frozen=True)
class Row:
    """One input of a batch.

    Attributes
    ----------
    message
        The stage of a running file, the summary of a finished one, or why it failed.
    fraction
        How much of the file's work is done, from 0 to 1.
    reused
        Whether an earlier run made the output.
    count, flagged, doubtful
        How many frames or sections it has, how many of those failed or are doubtful, and how many are the latter.
    quality
        The lowest confidence of a frame, or quality of a section, from 0 to 1.
    scores
        Means by name, such as `ncc_before` and `ncc_after`.
    pictured
        What the report's pictures show.
    readings
        For a file that failed because it does not name its axes: the likely axes, each with its meaning.
    name
        The input as the report names it, without the folders above the one that was searched.
    scene
        Which scene it is, of a file that holds several.
    """

    source: Path
    output: Path
    state: State = "waiting"
    message: str = ""
    fraction: float = 0.0
    reused: bool = False
    count: int = 0
    flagged: int = 0
    quality: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    pictured: str = ""
    seconds: float = 0.0
    readings: dict[str, str] = field(default_factory=dict)
    doubtful: int = 0
    name: str = ""
    scene: str = ""

    @property
    def verdict(self) -> str:
        """One of done, flagged (some frames or sections failed or are doubtful), failed and unfinished."""
        if self.state == "done":
            return "flagged" if self.flagged else "done"
        return "failed" if self.state == "failed" else "unfinished"

    @property
    def label(self) -> str:
        """The verdict or, for a sound result of an earlier run, unchanged."""
        return "unchanged" if self.reused and not self.flagged else self.verdict

    def rank(self) -> tuple[int, float, float]:
        """Return the key that sorts the worst first."""
        order = ["failed", "running", "waiting", "done"].index(self.state)
        return order, -self.flagged / max(1, self.count), self.quality or 0.0


def tally(rows: Sequence[Row]) -> str:
    """Count the rows, as in "2 done, 1 flagged"."""
    return ", ".join(f"{count} {label}" for label, count in Counter(row.label for row in rows).items())


@dataclass(frozen=True)
class Status:
    """A batch at one moment.

    `changed` indexes the row that is new since the last status, if one is. The last status has `remarks` if a
    report had to take another name.
    """

    rows: tuple[Row, ...]
    changed: int | None
    fraction: float
    seconds_left: float | None
    remarks: tuple[str, ...] = ()


class Cancelled(BaseException):
    """Carries whatever a callback raised past the handlers that turn a file's errors into its row."""


class Board:
    """Keeps the rows, estimates the time left from the bytes done, and tells the caller."""

    def __init__(self, rows: Sequence[Row], sizes: Sequence[int], report: Callable[[Status], object] | None) -> None:
        self.rows, self._report = list(rows), report
        self._sizes = [max(1, size) * (row.state == "waiting") for row, size in zip(rows, sizes, strict=True)]
        self._total, self._done = sum(self._sizes), 0.0
        self._began, self._advanced = time.monotonic(), 0.0

    def advance(self, index: int, fraction: float, stage: str) -> None:
        row = self.rows[index]
        due = stage != row.message or time.monotonic() > self._advanced + INTERVAL
        if due and row.state in ("waiting", "running"):
            self._advanced = time.monotonic()
            self.set(index, replace(row, state="running", message=stage, fraction=max(fraction, row.fraction)))

    def set(self, index: int, row: Row) -> None:
        self._done += self._sizes[index] * (row.fraction - self.rows[index].fraction)
        if row.state == "failed":  # its bytes took no time, and would make the rest look quick
            self._done -= self._sizes[index] * row.fraction
            self._total -= self._sizes[index]
        self.rows[index] = row
        self.tell(index)

    def status(self, changed: int | None = None) -> Status:
        fraction = min(1.0, self._done / self._total) if self._total else 1.0
        left = (time.monotonic() - self._began) * (1 / fraction - 1) if fraction > 0 else None
        return Status(tuple(self.rows), changed, fraction, left)

    def tell(self, changed: int | None = None) -> None:
        try:
            if self._report:
                self._report(self.status(changed))
        except Exception as error:
            raise Cancelled(error) from error
