"""The parts of Align sections that show how well it went."""

from collections.abc import Callable, Sequence

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSlider, QWidget

from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.jobs.pictures import stretched_alike
from napari_pamreg.viewer.layers import Result
from napari_pamreg.viewer.sections import side_views
from napari_pamreg.widgets.common.panel import LiveView, Panel
from napari_pamreg.widgets.common.parts import Choice, Fold, Table, ignore_wheel, row, shortened, tip
from napari_pamreg.widgets.common.plots import Picture, Plot

URGENCY = {"failed": 0, "doubtful": 1, "excluded": 3}  # all others are 2


class QualityFold(Fold):
    """Quality along the stack, and the sections worst first. A click on either goes to the section."""

    def __init__(self, go_to: Callable[[int], object], *more: QWidget) -> None:
        plot = Plot("Quality by section", "Click to go to a section. Red ones need a look.", 80, (0, 1))
        table = Table(["Worst first", "Quality", "Status"], wide=2, most=4)
        super().__init__("Quality", plot, table, *more)
        self.plot, self.table = plot, table
        self.order: list[int] = []
        self._fit: SectionFit | None = None
        plot.picked.connect(go_to)
        table.cellClicked.connect(lambda line, _: go_to(self.order[line]))
        table.cellActivated.connect(lambda line, _: go_to(self.order[line]))

    def show_fit(self, fit: SectionFit | None, names: Sequence[str]) -> None:
        if fit is self._fit:
            return
        if self._fit is None:
            self.expand(False)
        self._fit = fit
        quality, status, reasons = (fit.quality, fit.status, fit.reasons) if fit else (np.zeros(0), (), ())
        urgency = [URGENCY.get(each, 2) for each in status]
        self.order = sorted(range(len(status)), key=lambda k: (urgency[k], quality[k]))
        self.plot.draw({"": quality} if fit else {}, flagged=np.flatnonzero(np.less(urgency, 2)))
        titles = [f"{k}: {shortened(names[k])}" if len(names) == len(status) else str(k) for k in self.order]
        self.table.clearSelection()
        self.table.fill(
            [
                (title, f"{quality[k]:.2f}", ": ".join(filter(None, [status[k], reasons[k]])))
                for title, k in zip(titles, self.order, strict=True)
            ]
        )


class SideFold(Fold):
    """A cut through the stack, before and after. It is computed only while it is open."""

    def __init__(self, panel: Panel, go_to: Callable[[int], object]) -> None:
        plane = Choice("The direction of the cut. Each row of the picture is one section.", ["XZ", "YZ"])
        place, live = QSlider(Qt.Orientation.Horizontal), LiveView(panel)
        pictures = Picture("Before"), Picture("After")
        super().__init__("Side view", row(plane, place, stretch=1), row(*pictures), live.note)
        self.plane, self.place, self.live, self.pictures = plane, place, live, pictures
        place.setToolTip(tip("Where the stack is cut."))
        place.setRange(0, 200)
        place.setValue(100)
        ignore_wheel(place)
        for signal in (self.toggled, plane.currentIndexChanged, place.valueChanged):
            signal.connect(panel.poke)
        for picture in pictures:
            picture.picked.connect(go_to)

    def show_result(self, result: Result | None) -> None:
        across, share = self.plane.currentText()[0], self.place.value() / self.place.maximum()
        if result and self.isExpanded():
            self.live.want((result, across, share), lambda p: side_views(result, across, share, p), self._draw)
            return
        self.live.reset()
        for picture in self.pictures:
            picture.image.clear()

    def _draw(self, views: list[np.ndarray]) -> None:
        self.live.note.say("")
        greys = stretched_alike(*views[::-1])[::-1]
        for picture, view, grey in zip(self.pictures, views, greys, strict=True):
            picture.draw(np.dstack([grey, grey, grey, np.isfinite(view) * np.uint8(255)]))
