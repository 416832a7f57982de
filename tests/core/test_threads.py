import threading
import time
from contextlib import closing

import pytest
import torch

from napari_pamreg.core.threads import side_by_side, workers


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 20])
def test_results_come_in_order(count):
    def late_if_even(k):
        time.sleep(0.002 * (k % 2 == 0))
        return k

    assert list(side_by_side(late_if_even, range(count))) == list(range(count))


def test_two_items_are_worked_on_at_once_with_one_torch_thread_each():
    both = threading.Barrier(2, timeout=30)

    def work(_):
        both.wait()
        return torch.get_num_threads(), torch.is_inference_mode_enabled()

    with torch.inference_mode():
        assert list(side_by_side(work, range(2))) == [(1, True)] * 2


def test_other_threads_keep_all_of_torchs_threads():
    list(side_by_side(str, range(4)))
    seen = []
    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert seen == [torch.get_num_threads()] == [2]


def test_items_are_drawn_only_a_little_ahead():
    drawn = []
    with closing(side_by_side(str, (drawn.append(k) for k in range(100)))) as results:
        next(results)
    assert len(drawn) == 4


def test_an_error_leaves_no_work_running():
    busy = set()

    def work(k):
        if k == 0:
            raise ValueError("the first item")
        busy.add(k)
        time.sleep(0.02)
        busy.remove(k)

    with pytest.raises(ValueError, match="the first item"):
        list(side_by_side(work, range(10)))
    assert not busy


def test_work_may_itself_work_side_by_side():
    assert list(side_by_side(lambda k: sum(side_by_side(abs, range(k))), range(6))) == [0, 0, 1, 3, 6, 10]


def test_mps_gets_one_thread():
    assert workers(torch.device("mps")) == 1
