"""What every format's reader is told."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from napari_pamreg.io.layout import Layout

File = TypeVar("File")


@dataclass(frozen=True)
class Request:
    """How to read. `layout` and `as_stored` are those of `read`, and `open_files` is what its stack will close."""

    layout: Layout
    as_stored: bool = False
    open_files: ExitStack = field(default_factory=ExitStack)

    def keep_open(self, file: AbstractContextManager[File]) -> File:
        return self.open_files.enter_context(file)

    def of_variable(self, variable: str | None) -> Self:
        return replace(self, layout=self.layout.but(variable=variable))
