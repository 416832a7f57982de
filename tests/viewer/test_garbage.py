import gc

import numpy as np
from napari.components import ViewerModel

from napari_pamreg.viewer.garbage import spare_old_objects


def is_collected(layer):
    return any(each is layer for each in gc.get_objects())


def test_old_objects_are_passed_over_until_an_old_layer_goes():
    viewer = ViewerModel()
    old = viewer.add_image(np.zeros((4, 4)))
    spare_old_objects(viewer)
    new = viewer.add_image(np.zeros((4, 4)))
    spare_old_objects(viewer)
    viewer.layers.remove(new)
    assert is_collected(new) and not is_collected(old)
    viewer.layers.remove(old)
    assert is_collected(old)
