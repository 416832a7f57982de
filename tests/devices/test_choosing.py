"""Which device is taken, and what is said when it cannot be used."""

import subprocess
import sys
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import napari_pamreg as pr
from napari_pamreg.core.device import computing_on, gpus, if_at_hand, in_batches, pick_device

FULL = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
    torch.AcceleratorError("CUDA error: out of memory"),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB, other allocations: 1 MB, max allowed: 9.07 GB)"),
    RuntimeError("Invalid buffer size: 19.45 GB"),
    RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR"),
    RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
]


def test_cuda_comes_before_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert gpus() == ["cuda:0", "cuda:1", "mps"]


@pytest.mark.parametrize(
    ("names", "too_old", "expected"),
    [
        (["cuda:0", "cuda:1"], [], "cuda:0"),
        (["cuda:0", "cuda:1"], ["cuda:0"], "cuda:1"),
        (["mps"], [], "mps"),
        ([], [], "cpu"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_auto_takes_the_first_gpu_that_works(names, too_old, expected, play):
    play(*names).too_old.update(too_old)
    assert str(pick_device()) == expected


def test_a_card_that_is_too_old_is_tried_once_and_passed_over_with_one_notice(play):
    (played := play("cuda:0")).too_old.add("cuda:0")
    with warnings.catch_warnings(record=True, action="always") as said:
        assert pick_device().type == "cpu"
        played.too_old.clear()
        assert pick_device().type == "cpu"
    assert len(said) == 1
    assert "too old" in str(said[0].message) and "no kernel image" in str(said[0].message)


@pytest.mark.parametrize(("name", "cause"), [("cuda", "too old"), ("cuda:0", "too old"), ("cuda:1", "not available")])
def test_a_card_that_was_named_is_never_replaced(name, cause, play):
    play("cuda:0").too_old.add("cuda:0")
    with pytest.raises(pr.PamregError, match=cause):
        pick_device(name)
    assert if_at_hand(name) == "auto"


def test_a_card_that_is_full_for_now_is_not_given_up(play):
    play("cuda:0").room = 0
    assert str(pick_device()) == "cuda:0"


def test_the_environment_says_what_auto_stands_for(play, monkeypatch):
    play("cuda:0", "cuda:1")
    monkeypatch.setenv("PAMREG_DEVICE", "cuda:1")
    assert [str(pick_device(name)) for name in ("auto", "cpu", "cuda:0")] == ["cuda:1", "cpu", "cuda:0"]
    monkeypatch.setenv("PAMREG_DEVICE", "gpu")
    with pytest.raises(pr.PamregError, match="PAMREG_DEVICE='gpu'"):
        pick_device()


def test_tests_and_their_subprocesses_keep_to_the_cpu():
    code = "import os; print(os.environ['PAMREG_DEVICE'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "cpu\n"
    assert pick_device().type == "cpu"


@given(count=st.integers(0, 50), size=st.integers(1, 20), room=st.integers(1, 20), error=st.sampled_from(FULL))
def test_batches_cover_everything_once_whatever_the_memory(count, size, room, error):
    def work(batch):
        if batch.stop - batch.start > room:
            raise error
        return range(count)[batch]

    assert [k for batch in in_batches(work, count, size) for k in batch] == list(range(count))


@pytest.mark.parametrize("error", FULL)
def test_no_room_for_one_image_is_a_clear_error(error):
    def work(batch):
        raise error

    with pytest.raises(pr.PamregError, match="too little free memory"), computing_on("cpu"):
        list(in_batches(work, 5, 4))


def test_the_cpu_running_out_is_a_memory_error_and_other_errors_stay():
    with pytest.raises(MemoryError), computing_on("cpu"):
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="must match"), computing_on("cpu"):
        list(in_batches(lambda batch: torch.ones(2) + torch.ones(3), 5, 4))
