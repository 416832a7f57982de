"""Networks give a frame the same pixels in any company, and are built once."""

import shutil
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import napari_pamreg as pr
from napari_pamreg.core.lines.network import tiles, weights
from napari_pamreg.core.lines.network.weights import SHIPPED, for_inference, light_network, load_network, save_network

CPU = torch.device("cpu")


@pytest.mark.parametrize("ready", [light_network, partial(for_inference, None)], ids=["light", "full"])
@given(count=st.integers(2, 12), lines=st.integers(4, 90), length=st.integers(16, 130))
def test_a_frame_gets_the_same_change_alone_and_among_others(ready, count, lines, length):
    inputs = torch.rand(3, count, 1, lines, length, generator=torch.Generator().manual_seed(length))
    together, alone = (tiles.in_tiles(ready(CPU).change, *each) for each in (inputs, inputs[:, -1:]))
    assert together.any()
    assert torch.equal(together[-1:], alone)


def test_tiles_leave_no_seams(raw, monkeypatch):
    fit = pr.fit_lines(raw)
    whole, matched = fit.apply(raw), pr.correct_lines(raw, method="geometry")
    monkeypatch.setattr(tiles, "TILE", 64)
    assert (fit.apply(raw) - whole).std() < 0.2 * (whole - matched).std()


def test_trained_weights_are_built_once_and_again_when_the_file_changes(raw, tmp_path, monkeypatch):
    path = shutil.copy(SHIPPED, tmp_path / "weights.safetensors")
    first = pr.correct_lines(raw, weights=path)
    with monkeypatch.context() as patch:
        patch.setattr(weights, "deepcopy", None)
        np.testing.assert_array_equal(pr.correct_lines(raw, weights=path), first)
        pr.LiveLines(weights=path)(raw)
    idle = weights.deepcopy(load_network("sasnet", path))
    idle.filters.weight.detach().zero_()
    save_network(idle, path)
    np.testing.assert_allclose(pr.correct_lines(raw, weights=path), pr.correct_lines(raw, method="geometry"), atol=1e-5)
