"""One set of rules names the axes, and a Stack keeps what its file said through both jobs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import napari_pamreg as pr
from napari_pamreg.core import axes
from napari_pamreg.core.naming import named

same = np.testing.assert_array_equal
JOBS = st.sampled_from(["lines", "sections"])


@pytest.fixture(scope="module")
def two_channels():
    frames = pr.sample_recording(2, 96)
    return pr.Stack(np.stack([frames, frames // 2], 1), "TCYX", {"Y": 2, "X": 3}, ("532", "558"), 0.5)


def test_a_file_keeps_its_axes_through_line_correction(two_channels, tmp_path):
    pr.write(tmp_path / "scan.ome.tif", two_channels)
    pr.write(tmp_path / "out.ome.tif", pr.correct_lines(pr.read(tmp_path / "scan.ome.tif"), motion="rigid"))
    found = pr.read(tmp_path / "out.ome.tif")
    same(found.data, pr.correct_lines(two_channels.data, axes="TCYX", motion="rigid"), strict=True)
    assert found.notes() == two_channels.notes()


def test_every_call_on_lines_takes_a_stack(two_channels):
    fit = pr.fit_lines(two_channels)
    assert fit.axes == "TCYX"
    last = two_channels.reordered("TYXC")
    same(fit.apply(last).reordered("TCYX").data, fit.apply(two_channels.data))
    assert [(row["frame"], row["channel"]) for row in pr.score_lines(last, fit)] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    frame = two_channels.data[0, 0]
    assert pr.vci(pr.Stack(frame, "YX")) == pr.vci(frame)


def test_bare_channels_are_never_moved_apart(two_channels):
    with pytest.raises(pr.PamregError, match="TCYX for frames of several channels"):
        pr.fit_lines(two_channels.data, motion="rigid")


def test_sections_keep_their_pixel_sizes_in_a_stack_and_in_a_list_of_stacks():
    sample = pr.sample_sections(3, 160, contrast="mri", thickness=0.1, degrees=10)
    stack = pr.Stack(np.moveaxis(sample.sections, 0, -1), "YXZ", {"Y": 2, "X": 2, "Z": 10})
    aligned = pr.align_sections(stack, features="sift", reference=0)
    assert (aligned.axes, aligned.spacing) == (stack.axes, stack.spacing)
    same(aligned.reordered("ZYX").data, pr.align_sections(sample.sections, features="sift", reference=0))

    zooms = 1, 2, 1
    parts = [
        pr.Stack(image.repeat(zoom, 0).repeat(zoom, 1), "YX", {"Y": 2 / zoom, "X": 2 / zoom})
        for image, zoom in zip(sample.sections, zooms, strict=True)
    ]
    fit = pr.fit_sections(parts, features="sift", reference=0)
    np.testing.assert_allclose(fit.map_points(1, [160.5, 160.5]), sample.map_points(1, [[80.0, 80.0]], 0)[0], atol=1)
    assert fit.apply(parts).spacing == {"Y": 2, "X": 2}
    assert len(pr.score_sections(parts, fit)) == 2


def test_python_asks_about_a_matlab_volume(two_channels, tmp_path):
    savemat(tmp_path / "scan.mat", {"rf": two_channels.data[0, 0, ..., None] * np.sin(np.arange(20))})
    with pytest.raises(pr.PamregError, match="YXA for a volume of A-lines"):
        pr.correct_lines(pr.read(tmp_path / "scan.mat"))
    assert pr.correct_lines(pr.read(tmp_path / "scan.mat"), axes="YXA").axes == "YXA"


@given(st.lists(st.integers(1, 9), min_size=2, max_size=6), JOBS)
def test_an_unnamed_file_gets_distinct_axes_or_a_question_whose_answers_all_work(shape, job):
    stack = pr.Stack(np.zeros(shape), axes.of_unnamed(shape), guessed=True)
    try:
        choices = [named(stack, None, job).axes]
    except axes.AmbiguousAxesError as question:
        choices = [named(stack, answer, job).axes for answer in question.readings]
    assert choices and all(len(set(each)) == len(shape) and {"Y", "X"} <= set(each) for each in choices)


@given(st.permutations("TZCIYX"), JOBS)
def test_naming_twice_changes_nothing(letters, job):
    once = named(np.zeros((2,) * 6), "".join(letters).lower(), job)
    assert once.axes == named(once, None, job).axes == "".join(letters)
