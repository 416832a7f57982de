"""The files that guide a fit of sections: masks, and an earlier fit whose repairs are kept."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import napari_pamreg as pr
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.names import in_order_of
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.layout import Layout
from napari_pamreg.jobs.opening import open_stack


class Guides(NamedTuple):
    mask: Path | None = None
    ignore: Path | None = None
    repairs: Path | None = None

    @contextmanager
    def opened(self, sections: Stack) -> Iterator[dict[str, Any]]:
        """Yield those that were given, as arguments of `fit_sections`."""
        with ExitStack() as files:
            guides: dict[str, Any] = {
                name: in_order_of(files.enter_context(_open_mask(path)), sections.names)
                for name, path in [("mask", self.mask), ("ignore", self.ignore)]
                if path
            }
            if self.repairs:
                guides["repairs"] = pr.load_fit(self.repairs)
                if guides["repairs"].settings.job != "sections":
                    raise PamregError(f"{self.repairs} is a fit of lines, which has no repairs.")
            yield guides


NO_GUIDES = Guides()


def _open_mask(path: Path) -> Stack:
    return open_stack(path, "sections", Layout(), labels=True)
