import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Image

from napari_pamreg.viewer.grid import Grid

DESKEW = np.array([[1, 0, 0, 0], [0, 0.6, 0.8, 3], [0.5, -0.8, 0.6, 4], [0, 0, 0, 1]])


@pytest.fixture
def layer():
    return Image(np.zeros((6, 8, 9)), scale=(3, -0.5, 2), translate=(30, 1, 2), rotate=20, affine=DESKEW)


def on(grid):
    return Image(np.zeros((2,) * grid.ndim), **grid.options())


@pytest.mark.filterwarnings("ignore:Non-orthogonal")
def test_derived_grids_put_pixels_where_the_layer_has_them(layer):
    grid, world = Grid.of(layer), layer.data_to_world((4, 5, 7))
    np.testing.assert_allclose(on(grid.shifted((0, -2, 3))).data_to_world((4, 7, 4)), world)
    np.testing.assert_allclose(on(grid.stacked()).data_to_world((2, 4, 5, 7)), (2, *world))
    np.testing.assert_allclose(on(grid.plane((4,))).data_to_world((5, 7)), world[1:])
    np.testing.assert_allclose(on(grid.plane((4,), np.diag([5, 7, 1]))).data_to_world((1, 1)), world[1:])


def test_sliders_are_read_and_moved_across_units():
    viewer = ViewerModel()
    layers = [
        viewer.add_image(np.zeros((6, 8, 8)), scale=(2000, 1, 1), units="nm"),
        viewer.add_image(np.zeros((12, 8, 8)), units="um"),
    ]
    coarse, fine = map(Grid.of, layers)
    coarse.go_to(viewer.dims, {0: 4})
    assert (coarse.position(viewer.dims)[0], fine.position(viewer.dims)[0]) == (4, 8)
    fine.go_to(viewer.dims, {0: 2})
    assert (coarse.position(viewer.dims)[0], fine.position(viewer.dims)[0]) == (1, 2)
    assert layers[1]._data_slice.point[0] == pytest.approx(2)
