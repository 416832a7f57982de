import numpy as np
import pytest

from napari_pamreg import fit_sections
from napari_pamreg.core.sections.phantoms import sample_sections


@pytest.fixture(scope="session")
def sample():
    return sample_sections(6, 192, degrees=12, seed=3)


@pytest.fixture(scope="session")
def fit(sample):
    return fit_sections(sample.sections, reference=2)


@pytest.fixture(scope="session")
def distorted():
    return sample_sections(3, 192, degrees=8, thickness=0, distortion=0.012, seed=5)


@pytest.fixture(scope="session")
def elastic_fit(distorted):
    return fit_sections(distorted.sections, model="elastic", reference=1)


@pytest.fixture(scope="session")
def misplacement():
    """Return a function that gives each section's worst distance from the truth, on its tissue."""

    def measure(fit, sample, skip=()):
        errors = []
        for index in set(range(len(fit))) - set(skip):
            points = np.argwhere(sample.labels[index] > 0)[::37]
            offsets = fit.map_points(index, points) - sample.map_points(index, points, fit.reference)
            errors.append(np.linalg.norm(offsets, axis=1).max())
        return np.array(errors)

    return measure
