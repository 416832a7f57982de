import numpy as np
import pytest

from napari_pamreg import fit_sections, score_sections
from napari_pamreg.core.sections.scores import gradient_agreement, mutual_information, spectral_distance


def test_every_score_improves_with_alignment(fit, sample):
    rows = score_sections(sample.sections, fit)
    assert [(row["fixed"], row["moving"]) for row in rows] == [(k, k + 1) for k in range(5)]
    for row in rows:
        assert all(row[f"{name}_after"] > row[f"{name}_before"] for name in ("mi", "gbm", "ncc", "ssim"))
        assert row["pcb_after"] < row["pcb_before"] and row["ncc_after"] > 0.9


def test_the_elastic_deformation_is_scored(elastic_fit, distorted):
    assert min(row["ncc_after"] for row in score_sections(distorted.sections, elastic_fit)) > 0.98


def test_identical_sections_score_perfectly_without_a_fit(sample):
    (row,) = score_sections([sample.sections[0]] * 2)
    assert not any(name.endswith("after") for name in row)
    assert [row[f"{n}_before"] for n in ("gbm", "pcb", "ncc", "ssim")] == pytest.approx([1, 0, 1, 1], abs=1e-4)


def test_the_formulas_give_their_known_values():
    stripes, mask = np.tile(np.repeat([0.25, 0.75], 4), (32, 4)), np.ones((32, 32), bool)
    assert mutual_information(stripes, 1 - stripes, mask) == pytest.approx(np.log(2))
    assert mutual_information(stripes, stripes.T, mask) == pytest.approx(0)
    assert gradient_agreement(stripes, 1 - stripes, mask) == pytest.approx(-1)
    assert spectral_distance(stripes, stripes / 3, mask) == pytest.approx(0.5)


def test_a_failed_section_has_no_score_after(sample):
    sections = [sample.sections[0], np.zeros((100, 120))]
    (row,) = score_sections(sections, fit_sections(sections))
    assert np.isnan([value for name, value in row.items() if name.endswith("after")]).all()


@pytest.mark.parametrize("shape", [(20, 31), (21, 30)])
def test_the_spectral_distance_is_that_of_the_whole_spectra(shape):
    images = np.random.default_rng(0).random((2, *shape))
    first, second = np.fft.fft2(images)
    expected = np.abs(first - second).sum() / (np.abs(first) + np.abs(second)).sum()
    assert spectral_distance(*images, np.ones(shape, bool)) == pytest.approx(expected)
