"""A damaged fit gives one clear error, or a fit that still applies: never a crash, a hang or a huge array."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_pamreg as pr
from napari_pamreg.core.storage import retrieve, store

ODD = [0, -1, 1, 3, 10**6, 10**12, 1e30, float("nan"), float("inf")]


@pytest.fixture(scope="module", params=["lines", "sections"])
def saved(request, tmp_path_factory, frames, sections):
    path = tmp_path_factory.mktemp("fits") / "sound.pamreg"
    if request.param == "lines":
        fit, image = pr.fit_lines(frames, method="geometry", motion="rigid"), frames
    else:
        fit, image = pr.fit_sections(sections, features="sift"), sections
    fit.save(path)
    return path, retrieve(path, fit.KIND)[:3], image


def use(path, image):
    """Load the fit and apply it. Return the error's message, if there was one."""
    try:
        fit = pr.load_fit(path)
        assert fit.summary()
        assert fit.apply(image).nbytes < 10**8
    except pr.PamregError as error:
        assert "\n" not in str(error)
        return str(error)
    return None


@given(kept=st.floats(0, 0.999))
def test_a_truncated_fit_is_refused(saved, kept):
    path, _, image = saved
    content, damaged = path.read_bytes(), path.with_name("damaged.pamreg")
    damaged.write_bytes(content[: int(kept * len(content))])
    assert "damaged" in use(damaged, image)


@settings(max_examples=60)
@given(data=st.data(), patch=st.binary(min_size=1, max_size=8))
def test_overwritten_bytes(saved, data, patch):
    path, _, image = saved
    content, damaged = path.read_bytes(), path.with_name("damaged.pamreg")
    at = data.draw(st.integers(0, len(content) - 1))
    damaged.write_bytes(content[:at] + patch + content[at + len(patch) :])
    use(damaged, image)


@settings(max_examples=100)
@given(data=st.data(), value=st.sampled_from(ODD), change=st.sampled_from(["fill", "one", "cut", "type", "drop"]))
def test_altered_arrays(saved, data, value, change):
    path, (kind, record, arrays), image = saved
    name, arrays = data.draw(st.sampled_from(sorted(arrays))), dict(arrays)
    array = arrays.pop(name).copy()
    if change in ("fill", "one"):
        with suppress(ValueError, OverflowError):  # an integer array cannot hold every value
            array.reshape(-1)[: None if change == "fill" else 1] = value
    if change != "drop":
        arrays[name] = array[1:] if change == "cut" else array.astype(np.float16) if change == "type" else array
    store(path.with_name("damaged.pamreg"), kind, record, arrays)
    use(path.with_name("damaged.pamreg"), image)


@settings(max_examples=100)
@given(data=st.data(), value=st.sampled_from([*ODD, None, "", "XX", {}]) | st.lists(st.sampled_from(ODD), max_size=4))
def test_altered_records(saved, data, value):
    path, (kind, record, arrays), image = saved
    record = record | {data.draw(st.sampled_from(sorted(record))): value}
    store(path.with_name("damaged.pamreg"), kind, record, arrays)
    use(path.with_name("damaged.pamreg"), image)
