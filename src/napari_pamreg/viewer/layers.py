"""The layers that this plugin adds. Each has a role for its source, so a rerun finds and updates it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points

from napari_pamreg.core.fit import Fit
from napari_pamreg.core.stack import Stack
from napari_pamreg.jobs.writing import RESULT_NAMES
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.source import Source

OVERLAY = "overlay"


@dataclass(frozen=True, eq=False)
class Result:
    """A source with a fit applied, ready to be a layer."""

    source: Source
    fit: Fit
    stack: Stack  # of points, only its data counts
    grid: Grid

    @property
    def levels(self) -> list[Any]:
        return [self.stack.data, *self.stack.levels]


@dataclass(frozen=True)
class _Role:
    owners: Sequence[ref]  # none for aids, which are only for looking at
    name: str
    result: Result | None = field(default=None, repr=False)
    title: str = ""  # the name that the layer was given


# Not in the layers' metadata, which duplicating copies: a duplicate is the user's, and is never replaced.
_roles: WeakKeyDictionary[Layer, _Role] = WeakKeyDictionary()


def is_aid(layer: Layer) -> bool:
    return layer in _roles and not _roles[layer].owners


def origin_layer(layer: Layer | None) -> Layer | None:
    """Return the layer that this one is a result or a picture of, if any."""
    return _roles[layer].owners[0]() if layer is not None and layer in _roles and _roles[layer].owners else None


def result_in(layer: Layer | None) -> Result | None:
    return _roles[layer].result if layer is not None and layer in _roles else None


def find(viewer: ViewerModel, owners: Sequence[Any], role: str) -> Layer | None:
    """Return the layer that has this role for these owners."""
    for layer in viewer.layers:
        known = _roles.get(layer)
        if known and known.name == role and [owner() for owner in known.owners] == list(owners):
            return layer
    return None


def show_result(viewer: ViewerModel, result: Result) -> Layer:
    """Add the result with its source's look, or put it in the layer of an earlier run."""
    role = RESULT_NAMES[result.fit.settings.job]
    source, many = result.source, len(result.levels) > 1
    data = result.levels if many else result.levels[0]
    options = dict(source.look) if source.kind is Points else source.look | {"multiscale": many}
    if source.kind is Image:
        options["rgb"] = len(result.stack.axes) > result.grid.ndim
    layer = _replaceable(viewer, source.layers, role)
    if layer is not None and (source.kind is Points or (layer.ndim, layer.multiscale) != (result.grid.ndim, many)):
        viewer.layers.remove(layer)
        layer = None
    known = _Role([*map(ref, source.layers)], role, result)
    if layer is not None:
        _roles[layer] = replace(known, title=layer.name)
        _update(layer, data, result.grid)
        return layer
    metadata = {"axes": result.stack.axes, "channels": result.stack.channels}
    layer = source.kind(data, name=f"{source.name} {role}", metadata=metadata, **options, **result.grid.options())
    if isinstance(layer, Image):
        ranges = [owner.contrast_limits_range for owner in source.layers if isinstance(owner, Image)]
        layer.contrast_limits_range = np.min(ranges), np.max(ranges)
    else:
        (layer.events.paint if isinstance(layer, Labels) else layer.events.data).connect(_hand_over)
    _insert(viewer, layer, known)
    _roles[layer] = replace(known, title=layer.name)  # napari may have numbered it
    viewer.layers.events.removed.connect(_let_go)
    return layer


def show_image(
    viewer: ViewerModel, owners: Sequence[Layer], role: str, name: str, data: Any, grid: Grid, look: Mapping[str, Any]
) -> Image:
    """Add an image that was made from other layers, or put it in the layer of an earlier one."""
    known = _Role([*map(ref, owners)], role)
    if (layer := _replaceable(viewer, owners, role)) is not None and layer.ndim != grid.ndim:
        viewer.layers.remove(layer)
        layer = None
    if layer is None:
        layer = Image(data, name=name, rgb=len(data.shape) > grid.ndim, **look, **grid.options())
        _insert(viewer, layer, known)
    else:
        _update(layer, data, grid)
        layer.name, layer.contrast_limits = name, look["contrast_limits"]
    _roles[layer] = replace(known, title=layer.name)
    return layer


def _replaceable(viewer: ViewerModel, owners: Sequence[Layer], role: str) -> Any:
    """Return the layer of an earlier run, unless the user has renamed it to keep it."""
    layer = find(viewer, owners, role)
    if layer is None or layer.name == _roles[layer].title:
        return layer
    del _roles[layer]
    return None


def _let_go(event: Any) -> None:
    """A result holds on to its source's pixels, and must not keep a deleted layer in memory."""
    for layer, known in list(_roles.items()):
        if known.result and any(each is event.value for each in (layer, *known.result.source.layers)):
            del _roles[layer]


def _hand_over(event: Any) -> None:
    """A result that the user has edited is theirs, so that a rerun cannot cost them the edits."""
    _roles.pop(event.source, None)


class Aids:
    """One widget's overlays and markers. They are redrawn often, and leave the selection as it is."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = viewer
        self._layers: dict[str, ref[Layer]] = {}

    def __getitem__(self, role: str) -> Any:
        """Return the aid's layer, or None if it is not in the viewer."""
        layer = self._layers[role]() if role in self._layers else None
        return layer if layer is not None and layer in self.viewer.layers else None

    def was_deleted(self, role: str) -> bool:
        """Whether the user has taken the aid out of the viewer."""
        return role in self._layers and self[role] is None

    def show(
        self,
        role: str,
        name: str,
        kind: type[Layer],
        data: Any,
        grid: Grid,
        each: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Any:
        """Add or update an aid. `options` are set once, and `each` goes with the data, such as its colours."""
        if (layer := self[role]) is None:
            selected = list(self.viewer.layers.selection)
            layer = kind(data, name=name, **options, **(each or {}), **grid.options())
            self._layers[role] = ref(layer)
            _insert(self.viewer, layer, _Role([], role))
            self.viewer.layers.selection = selected
            return layer
        _update(layer, data, grid)
        for attribute, value in (each or {}).items():
            setattr(layer, attribute, value)
        return layer

    def remove(self, *roles: str) -> None:
        for role in roles:
            if (layer := self[role]) is not None:
                self.viewer.layers.remove(layer)
            self._layers.pop(role, None)

    def clear(self) -> None:
        self.remove(*self._layers)


def _update(layer: Any, data: Any, grid: Grid) -> None:
    layer.data = data
    if Grid.of(layer) != grid:
        for attribute, value in grid.options().items():
            setattr(layer, attribute, value)


def _insert(viewer: ViewerModel, layer: Layer, role: _Role) -> None:
    _roles[layer] = role
    below = [index for index, other in enumerate(viewer.layers) if _height(other) <= _height(layer)]
    viewer.add_layer(layer)  # inserting it lower down at once makes napari's layer list warn
    viewer.layers.move(len(viewer.layers) - 1, max(below, default=-1) + 1)


def _height(layer: Layer) -> int:
    """Images lie under the overlay, that under other aids, and all of them under points and shapes."""
    if not isinstance(layer, Image):
        return 3
    return 0 if not is_aid(layer) else 1 if _roles[layer].name == OVERLAY else 2
