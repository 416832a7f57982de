import csv
import re
import warnings
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.interpolate import RBFInterpolator

import napari_pamreg as pr
from napari_pamreg.core.sections.export import itk

POINTS = np.random.default_rng(0).uniform(30, 90, (200, 2))


def itk_transform(path):
    if path.suffix == ".nrrd":
        return sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))
    return sitk.ReadTransform(path)


def resampled(coordinates, path, shape, origin=(0, 0), spacing=(1, 1), moving_spacing=(1, 1)):
    """Resample with SimpleITK. Linear interpolation of coordinates is exact, so the values tell where it looked."""
    fixed = sitk.Image(shape[::-1], sitk.sitkFloat32)
    fixed.SetSpacing(spacing[::-1])
    fixed.SetOrigin(np.multiply(origin, spacing, dtype=float)[::-1])
    images = list(map(sitk.GetImageFromArray, coordinates))
    for image in images:
        image.SetSpacing(moving_spacing[::-1])
    return np.array([sitk.GetArrayFromImage(sitk.Resample(each, fixed, itk_transform(path))) for each in images])


def said_miss(call):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        result = call()
    found = [re.search(r"by up to ([\d.]+) px", str(each.message)) for each in said]
    return result, max((float(each[1]) for each in found if each), default=0)


def assert_same_places(theirs, ours, nearest):
    assert ((theirs[0] > 0) != (nearest[0] > 0)).mean() < 0.002
    inside = ((theirs > 1005) & (theirs < 1186) & (nearest > 0)).all(0)  # at its edge a ramp overshoots
    assert inside.mean() > 0.4 and np.hypot(*(theirs - ours))[inside].max() < 0.1


@pytest.mark.parametrize("format", ["itk", "field"])
def test_simpleitk_resamples_as_we_do(any_fit, coordinates, tmp_path, format):
    files = any_fit.export(tmp_path, format)
    assert files == sorted(tmp_path.iterdir()) and len(files) == len(any_fit)
    for index in (0, 1, 2):
        ours, nearest = (any_fit.transfer(coordinates, index, axes="CYX", labels=each) for each in (False, True))
        assert_same_places(resampled(coordinates, files[index], ours.shape[1:], any_fit.origin()), ours, nearest)


@pytest.mark.parametrize("format", ["itk", "field"])
@pytest.mark.parametrize(("source", "target"), [(0, 2), (2, 0)])
def test_onto_another_section_in_millimetres(any_fit, coordinates, tmp_path, format, source, target):
    sizes = [(500, 250), (1, 1), (2000, 4000)] + [(1, 1)] * (len(any_fit) - 3)
    files = any_fit.export(tmp_path, format, target=target, unit="mm", pixel_sizes=sizes)
    ours, nearest = (any_fit.transfer(coordinates, source, target, axes="CYX", labels=each) for each in (False, True))
    fixed, moving = (tuple(size / 1000 for size in sizes[each]) for each in (target, source))
    assert_same_places(resampled(coordinates, files[source], (192, 192), (0, 0), fixed, moving), ours, nearest)


def test_a_field_too_large_for_every_pixel_says_what_that_costs(torn_fit, tmp_path, monkeypatch):
    monkeypatch.setattr(itk, "MOST_NODES", 60**2)
    assert said_miss(lambda: torn_fit.export(tmp_path, "field"))[1] > 3


def test_bigwarps_spline_is_as_near_as_is_said(any_fit, tmp_path):
    """BigWarp reads name, active, moving x, y, target x, y, and its spline leads from the target to the moving."""
    files, said = said_miss(lambda: any_fit.export(tmp_path, "bigwarp", unit="um", pixel_sizes=0.5))
    rows = list(csv.reader(files[0].read_text().splitlines()))
    assert {row[1] for row in rows} == {"true"} and len({row[0] for row in rows}) == len(rows) >= 4
    moving, target = np.hsplit(np.array([row[2:] for row in rows], float), 2)
    theirs = RBFInterpolator(target, moving)(any_fit.map_points(0, POINTS)[:, ::-1] * 0.5)[:, ::-1] / 0.5
    assert np.hypot(*(theirs - POINTS).T).max() <= max(0.1, said) and (said > 1) == bool(any_fit.mended)


def test_qupaths_affine_is_as_near_as_is_said(any_fit, fit, tmp_path):
    """QuPath reads m00 m01 m02 m10 m11 m12, from the open image to the overlay, with pixel corners at integers."""
    files, said = said_miss(lambda: any_fit.export(tmp_path, "qupath", target=2))
    tokens = re.split(r"[,\s]+", files[0].read_text().strip())
    assert all(re.fullmatch(r"-?\d+\.\d+", token) for token in tokens)
    base = any_fit.transfer(POINTS, 0, 2)[:, ::-1] + 0.5
    theirs = np.c_[base, np.ones(len(base))] @ np.array(tokens, float).reshape(2, 3).T
    assert np.hypot(*(theirs - POINTS[:, ::-1] - 0.5).T).max() <= max(1e-6, said) and (said == 0) == (any_fit is fit)


def test_matrices_say_what_they_leave_out(fit, elastic_fit, torn_fit, tmp_path):
    assert said_miss(lambda: fit.save_matrices(tmp_path / "a.csv"))[1] == 0
    bent = np.hypot(*elastic_fit.placement.field(0).at(POINTS).T).max()
    assert said_miss(lambda: elastic_fit.save_matrices(tmp_path / "a.csv"))[1] >= 0.95 * bent > 1
    with pytest.warns(UserWarning, match="leave out the elastic deformation and the loose pieces"):
        torn_fit.save_matrices(tmp_path / "a.csv")


def test_files_are_named_in_order_and_replaced_only_when_asked(fit, failed_fit, tmp_path):
    (tmp_path / "001_mine.tfm").write_text("mine")
    with pytest.warns(UserWarning, match="Section [01]"):
        files = replace(failed_fit, names=("z.tif", "a/b.tif", *(f"{k}.tif" for k in range(4)))).export(tmp_path)
    assert [file.name for file in files[:2]] == ["000_z_FAILED.itk.tfm", "001_a_b.itk.tfm"]
    with pytest.raises(pr.PamregError, match="overwrite option"):
        fit.export(tmp_path)
    files = fit.export(tmp_path, overwrite=True)
    assert set(tmp_path.iterdir()) == {*files, tmp_path / "001_mine.tfm"}


def test_a_cancelled_export_leaves_nothing(fit, tmp_path):
    def progress(done, total, stage):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit.export(tmp_path, progress=progress)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"format": "ants"}, "choose itk"), ({"unit": "um"}, "pixel size is unknown"), ({"pixel_sizes": 0}, "above 0")],
)
def test_bad_options_name_the_cause(fit, tmp_path, options, message):
    with pytest.raises(pr.PamregError, match=message):
        fit.export(tmp_path, **options)
