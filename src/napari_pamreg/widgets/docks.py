"""The widgets that napari opens. Each is a shell that loads torch in the background, then its panel."""

from functools import partial
from importlib import import_module
from typing import Any, ClassVar

from napari import Viewer
from qtpy.QtCore import QEvent, QSize, Signal
from qtpy.QtWidgets import QDockWidget, QSizePolicy, QVBoxLayout, QWidget

from napari_pamreg.widgets.common.runner import Runner
from napari_pamreg.widgets.common.status import Message
from napari_pamreg.widgets.common.switch import release_key

PLUGIN = "napari-pamreg"


def _prepare(modules: tuple[str, ...], has_device: bool, progress: object) -> None:
    for name in modules:
        import_module(f"napari_pamreg.viewer.{name}")
    if has_device:
        from napari_pamreg.core.device import device_notice

        device_notice("auto")  # starts the GPU, which takes seconds


class Dock(QWidget):
    PANEL: ClassVar[str]  # module and class, within this package
    SLOW_IMPORTS: ClassVar[tuple[str, ...]] = ("continuity", "recipes")  # of `viewer`; they bring in the core
    HAS_DEVICE: ClassVar[bool] = False

    ready = Signal()

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # napari's proxy would wrap each layer anew, and layers are told apart by identity here.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.panel: Any = None
        self._is_on_top = True
        self._layout, self._notice, self._loader = QVBoxLayout(self), Message("Loading…"), Runner(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(self._notice)
        self._notice.setMargin(8)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(380)
        self._loader.failed.connect(self._notice.fail)
        self._loader.submit(partial(_prepare, self.SLOW_IMPORTS, self.HAS_DEVICE), self._build)

    def sizeHint(self) -> QSize:
        return QSize(400, 600)

    def event(self, event: Any) -> bool:
        if event.type() == QEvent.Type.ParentChange:
            if isinstance(holder := self.parent(), QDockWidget):
                holder.visibilityChanged.connect(self._set_on_top)
            elif holder is None:  # which is all that napari does to a widget when its dock is closed
                self._loader.close()
                if self.panel:
                    self.panel.shut_down()
                    release_key(self.viewer)
        return super().event(event)

    def _build(self, _: object) -> None:
        module, name = self.PANEL.rsplit(".", 1)
        self.panel = getattr(import_module(f"{__package__}.{module}"), name)(self.viewer)
        self._set_on_top(self._is_on_top)
        self._notice.hide()
        self._layout.addWidget(self.panel)
        self.ready.emit()

    def _set_on_top(self, is_on_top: bool) -> None:
        self._is_on_top = is_on_top
        if self.panel:
            self.panel.is_on_top = is_on_top
            self.panel.poke()


class CorrectLines(Dock):
    PANEL = "lines.panel.LinesPanel"
    HAS_DEVICE = True


class VesselContinuity(Dock):
    PANEL = "lines.continuity.ContinuityPanel"


class SplitSlides(Dock):
    PANEL = "sections.slides.SlidesPanel"


class AlignSections(Dock):
    PANEL = "sections.panel.SectionsPanel"
    HAS_DEVICE = True


class Batch(Dock):
    PANEL = "batch.BatchPanel"
    HAS_DEVICE = True


class OpenRaw(Dock):
    PANEL = "raw.RawPanel"
    SLOW_IMPORTS = ("files",)
