"""The table of a layer's sections, and the layer that shows them as the table says."""

from dataclasses import dataclass, replace
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer

from napari_pamreg.core.sections.series import as_series
from napari_pamreg.core.sections.table import SeriesTable
from napari_pamreg.core.stack import Stack
from napari_pamreg.viewer.axes import file_of
from napari_pamreg.viewer.files import path_of
from napari_pamreg.viewer.reader import layer_data
from napari_pamreg.viewer.source import Source


@dataclass(eq=False)
class Listing:
    """A table, all the images that its rows name, and the layers that show those it keeps."""

    table: SeriesTable
    images: Stack
    source: Source
    is_own: bool = False  # whether the layer was made from the table, and so may be given other pixels

    @classmethod
    def of(cls, source: Source) -> "Listing":
        stack, path = source.stack, path_of(source.layers[0])
        is_folder = len(source.layers) == 1 and path and path.is_dir() and stack.parts
        return cls(SeriesTable.of(stack, path if is_folder else None), stack, source)

    def show(self, viewer: ViewerModel, table: SeriesTable) -> bool:
        """Take a changed table, and return whether the sections or their relative sizes changed with it.

        If they did not, the layer only gets another scale. The user's own layer never gets other pixels.
        """
        stack, layer = table.arranged(self.images), self.source.layers[0]
        is_rearranged = _contents(table) != _contents(self.table) or len(self.source.layers) > 1
        self.table = table
        if not is_rearranged:
            _calibrate(layer, self.source.stack, stack)
            self.source = Source.of([layer], self.source.axes)
            return False
        data, options, _ = layer_data(stack, f"{self.source.name} series")
        if self.is_own and layer.multiscale == options["multiscale"]:
            layer.data, layer.metadata = data, options["metadata"]
            layer.scale, layer.units = options["scale"], options["units"]
        else:
            for each in self.source.layers:
                each.visible = False
            layer = viewer.add_image(data, **options | self.source.look)
        self.source, self.is_own = Source.of([layer]), True
        return True


def _contents(table: SeriesTable) -> list[tuple[str, float]]:
    least = min((row.pixel_size for row in table.kept if row.pixel_size), default=1)
    return [(row.file, round((row.pixel_size or least) / least, 9)) for row in table.kept]


def _calibrate(layer: Any, shown: Stack, arranged: Stack) -> None:
    """Give a layer the depths and the pixel size of the arranged stack, which has the same sections."""
    letters = shown.axes[: layer.ndim].replace(as_series(shown).along, arranged.axes[0])
    steps = [arranged.spacing.get(letter) for letter in letters]
    was_depth = [
        letter == arranged.axes[0] and unit != "pixel" for letter, unit in zip(letters, layer.units, strict=True)
    ]
    layer.scale = [step or (1 if was else old) for step, was, old in zip(steps, was_depth, layer.scale, strict=True)]
    layer.units = [
        "micrometer" if step else "pixel" if was else old
        for step, was, old in zip(steps, was_depth, layer.units, strict=True)
    ]
    if file := file_of(layer):
        layer.metadata["stack"] = replace(file, planes=arranged.planes)


def add_series(viewer: ViewerModel, stack: Stack, name: str) -> Layer:
    data, options, _ = layer_data(stack, name)
    layer = viewer.add_image(data, **options)
    viewer.fit_to_view(layers=[layer])
    return layer
