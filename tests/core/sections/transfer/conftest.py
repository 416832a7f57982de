from dataclasses import replace

import numpy as np
import pytest

from napari_pamreg.core.sections.pieces import NO_PIECE, Pieces
from napari_pamreg.core.sections.transforms import about, rotation, translation


@pytest.fixture(scope="session")
def torn_fit(elastic_fit):
    """As if section 0 were torn between columns 100 and 112, and its right part had turned and floated off."""
    tissue = np.full((48, 48), NO_PIECE)
    tissue[4:44, 4:25], tissue[4:44, 28:44] = 0, 1
    closing = translation((2, -12)) @ about(rotation(0.03), (96, 112))
    pieces = Pieces(np.array([np.eye(3), closing]), tissue, np.full(2, 0.25))
    measurements = elastic_fit.measurements
    return replace(elastic_fit, measurements=replace(measurements, pieces={0: pieces.resized(measurements.scales[0])}))


@pytest.fixture(scope="session")
def tilted_fit(fit):
    """With perspective, which no affine matrix holds."""
    matrices = fit.matrices
    matrices[0] = matrices[0] @ [[1, 0, 0], [0, 1, 0], [3e-4, -2e-4, 1]]
    return replace(fit, placement=replace(fit.placement, matrices=matrices))


@pytest.fixture(scope="session")
def failed_fit(fit):
    status, reasons = ("failed", "doubtful", *fit.status[2:]), ("it is blank", "few matches", *fit.reasons[2:])
    return replace(fit, placement=replace(fit.placement, status=status, reasons=reasons))


@pytest.fixture(params=["fit", "tilted_fit", "elastic_fit", "torn_fit"])
def any_fit(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def coordinates():
    """An image whose two channels are each pixel's own y and x, so that resampling shows where it looked."""
    return np.indices((192, 192), np.float32) + 1000
