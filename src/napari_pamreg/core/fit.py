"""What both kinds of fit promise, so that files, batches and widgets need not tell them apart."""

from typing import ClassVar, Protocol, Self

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import PathLike, Stored

JobSettings = LineSettings | SectionSettings


class Fit(Protocol):
    KIND: ClassVar[str]  # in a fit's file, and in messages

    @property
    def settings(self) -> JobSettings: ...

    @property
    def failed(self) -> list[int]:
        """The frames or sections that could not be fitted."""

    @property
    def doubtful(self) -> list[int]:
        """Those that were fitted on weak evidence, and need a look."""

    @property
    def flagged(self) -> list[int]:
        """All that need a look, for those reasons or any other."""

    @property
    def fitted_nothing(self) -> bool:
        """Whether so much failed that the result would be a mere copy."""

    def summary(self) -> str: ...

    def save(self, path: PathLike) -> None: ...

    def to_stored(self) -> Stored:
        """Return what `save` writes."""

    def adapted_to(self, stack: Stack, options: ApplySettings) -> Self:
        """Return the fit as it applies to a stack that it was not made from, or say why it cannot."""

    def empty_result(self, stack: Stack, options: ApplySettings) -> Stack:
        """Describe the stack once the fit is applied. Its data has the shape and the dtype, and no pixels."""

    def fill(self, out: Output, stack: Stack, options: ApplySettings, progress: Progress | None = None) -> None:
        """Write the pixels of that result."""
