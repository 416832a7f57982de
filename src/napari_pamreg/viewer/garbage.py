"""Keeping garbage collection short while the user repairs sections.

Python collects now and then, and napari whenever a layer is removed. Each time, looking through all the objects of
napari and torch stalls the window for a third of a second.
"""

import gc
from typing import Any
from weakref import WeakSet

from napari.components import ViewerModel
from napari.layers import Layer

_spared: WeakSet[Layer] = WeakSet()


def spare_old_objects(viewer: ViewerModel) -> None:
    """Let collections pass over all that exists now, until one of the present layers is removed.

    So napari still frees every layer, with its pixels and its textures, at the moment that it goes.
    """
    if not any(layer in _spared for layer in viewer.layers):
        gc.freeze()
        _spared.update(viewer.layers)
        viewer.layers.events.removing.connect(_before_removal)


def _before_removal(event: Any) -> None:
    if event.source[event.index] in _spared:
        _spared.clear()
        gc.unfreeze()
