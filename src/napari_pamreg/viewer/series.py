"""The table of a layer's sections, and the layer that shows them as the table says."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_pamreg.core.sections.series import as_series
from napari_pamreg.core.sections.volume.table import SeriesTable
from napari_pamreg.core.stack import Stack
from napari_pamreg.viewer.axes import file_of
from napari_pamreg.viewer.files import path_of
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.layers import result_in
from napari_pamreg.viewer.reader import layer_data
from napari_pamreg.viewer.source import Source

_made_from: WeakKeyDictionary[Layer, WeakSet[Layer]] = WeakKeyDictionary()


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
            _calibrate(viewer, layer, self.source.stack, stack)
            self.source = Source.of([layer], self.source.axes)
            return False
        for each in _kin(viewer, self.source.layers):
            each.visible = False
        data, options, _ = layer_data(stack, f"{self.source.name} series")
        if self.is_own and layer.multiscale == options["multiscale"]:
            layer.data, layer.metadata, layer.visible = data, options["metadata"], True
            layer.scale, layer.units = options["scale"], options["units"]
        else:
            layer = viewer.add_image(data, **options | self.source.look)
            _made_from[layer] = WeakSet(self.source.layers)
        self.source, self.is_own = Source.of([layer]), True
        return True


def _contents(table: SeriesTable) -> list[tuple[str, float]]:
    least = min((row.pixel_size for row in table.kept if row.pixel_size), default=1)
    return [(row.file, round((row.pixel_size or least) / least, 9)) for row in table.kept]


def _kin(viewer: ViewerModel, layers: Iterable[Layer]) -> list[Layer]:
    """Return the layers, those that they were made from, and the results of all of these."""
    family = list(layers)
    for layer in family:
        family += _made_from.get(layer, ())
    results = [each for each in viewer.layers if (result := result_in(each)) and result.source.layers[0] in family]
    return [*family, *results]


def _calibrate(viewer: ViewerModel, layer: Layer, shown: Stack, arranged: Stack) -> None:
    """Give a layer the depths and the pixel size of the arranged stack, which has the same sections.

    Its kin, and the labels, points and shapes on its grid, follow. They would otherwise be left a speck beside it.
    """
    old, series = Grid.of(layer), as_series(shown)
    along = series.axes.index(series.along)
    scale, units = old.scale.copy(), list(old.units)
    for axis, letter in enumerate(shown.axes[: layer.ndim]):
        if step := arranged.spacing.get(arranged.axes[0] if axis == along else letter):
            scale[axis], units[axis] = step, "micrometer"
        elif axis == along and units[axis] != "pixel":
            scale[axis], units[axis] = 1, "pixel"
    kin, position = _kin(viewer, [layer]), old.position(viewer.dims)
    for each in viewer.layers:
        count = min(each.ndim, layer.ndim)
        is_drawn_on_it = not isinstance(each, Image) and np.array_equal(each.scale[-count:], old.scale[-count:])
        if each.ndim == count and (each in kin or is_drawn_on_it):
            factors = (scale / old.scale)[-count:]
            each.scale, each.translate, each.units = each.scale * factors, each.translate * factors, units[-count:]
    if file := file_of(layer):
        layer.metadata["stack"] = replace(file, planes=arranged.planes)
    Grid.of(layer).go_to(viewer.dims, {along: position[along]})
    if not np.array_equal(scale[-2:], old.scale[-2:]):
        viewer.fit_to_view(layers=[layer])


def add_series(viewer: ViewerModel, stack: Stack, name: str, made_from: Iterable[Layer] = ()) -> Layer:
    data, options, _ = layer_data(stack, name)
    layer = viewer.add_image(data, **options)
    _made_from[layer] = WeakSet(made_from)
    Grid.of(layer).go_to(viewer.dims, {0: 0})
    viewer.fit_to_view(layers=[layer])
    return layer
