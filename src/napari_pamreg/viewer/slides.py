"""The boxes around the sections of slides, as a shapes layer that the user corrects."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Shapes

from napari_pamreg.core.sections.series import as_series
from napari_pamreg.core.sections.slides.boxes import Box
from napari_pamreg.viewer.source import Source

COLOUR = "#00b050"  # which shows on bright and dark glass, and on the usual stains
LINE = 1 / 400  # of the slide's longer side


class Boxes:
    """A rectangle for each section, with its number. The numbers, and not the layer's own order, give the order."""

    def __init__(self, viewer: ViewerModel, source: Source) -> None:
        self.source, series = source, as_series(source.stack)
        self.is_stack = bool(series.along)
        grid, line = source.grid(), float(series.shapes.max() * LINE)
        self.along = series.axes.index(series.along) if series.along else 0
        self.layer = Shapes(
            ndim=grid.ndim,
            name=f"{source.name} boxes",
            features={"number": np.zeros(0, int)},
            feature_defaults={"number": -1},
            text={"string": "{number}", "color": COLOUR, "size": 24, "anchor": "center"},
            edge_color=COLOUR,
            face_color="transparent",
            edge_width=line,
            opacity=1,
            **grid.options(),
        )
        viewer.add_layer(self.layer)
        self.layer.mode = "select"

    @property
    def ranks(self) -> list[int]:
        """The indices of the layer's shapes, in the order of the sections.

        A box that was just drawn or copied comes after the others of its slide.
        """
        slides, numbers = [box.slide for box in self._drawn()], self.layer.features["number"].tolist()
        for index, number in enumerate(numbers):
            if number < 0 or number in numbers[:index]:
                known = [n for n, slide in zip(numbers, slides, strict=True) if n >= 0 and slide <= slides[index]]
                numbers[index] = max(known, default=-1) + 1 / (len(numbers) + 1)
        return sorted(range(len(numbers)), key=numbers.__getitem__)

    @property
    def boxes(self) -> list[Box]:
        drawn = self._drawn()
        return [drawn[index] for index in self.ranks]

    def show(self, boxes: list[Box]) -> None:
        self.layer.selected_data = set()
        self.layer.data = []
        if boxes:
            self.layer.add_rectangles([self._corners(box) for box in boxes])
        self.number(list(range(len(boxes))))

    def number(self, ranks: list[int]) -> None:
        """Number the shapes in this order."""
        if (numbers := np.argsort(ranks).tolist()) != self.layer.features["number"].tolist():
            self.layer.features = {"number": np.array(numbers, int)}
            self.layer.feature_defaults = {"number": -1}

    def _corners(self, box: Box) -> np.ndarray:
        corners: Any = np.zeros((4, self.layer.ndim))
        corners[:, self.along] = box.slide
        corners[:, -2] = np.array([box.top, box.top, box.bottom, box.bottom]) - 0.5
        corners[:, -1] = np.array([box.left, box.right, box.right, box.left]) - 0.5
        return corners

    def _drawn(self) -> list[Box]:
        """A shape that was turned, or is no rectangle, counts as the upright box around it."""
        return [
            Box(
                round(shape[0, self.along]) if self.is_stack else 0,
                *np.rint(np.r_[shape[:, -2:].min(0), shape[:, -2:].max(0)] + 0.5).astype(int).tolist(),
            )
            for shape in self.layer.data
        ]
