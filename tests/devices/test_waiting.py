"""A GPU stands still whenever the host waits for one of its results, so that must not happen for each frame."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import napari_pamreg as pr
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.scanner import Scanner

CARD = "cuda:7"
NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
VOICE_COIL = Scanner(lag=5, bow=2, jitter=0.1, gain=0.8, blur=0.6)
CASES = {
    "clear": (VOICE_COIL, {}),
    "noisy": (replace(VOICE_COIL, noise=0.15), {}),
    "rough": (replace(VOICE_COIL, jitter=0.6), {"method": "move"}),
    "aligned": (Scanner(), {}),
    "mirrored": (VOICE_COIL, {"mirrored": "yes", "method": "geometry"}),
    "denoised": (VOICE_COIL, {"denoise": True}),
    "motion": (VOICE_COIL, {"method": "move", "motion": "elastic"}),
}


class Waits(TorchDispatchMode):
    """Counts the operators whose result, or its shape, the host can know only once the device has caught up."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        with self:
            result = operator.decompose(*arguments, **options or {})
        if result is not NotImplemented:
            return result
        is_indexing = operator.name().startswith(("aten::index.", "aten::index_put"))
        by_mask = is_indexing and any(each is not None and each.dtype == torch.bool for each in arguments[1])
        if by_mask or "check_errors" in operator.name() or (NEEDS_VALUES & set(operator.tags) and not is_indexing):
            self.counts[operator.name()] += 1
        return operator(*arguments, **options or {})


@pytest.fixture
def waits(play):
    """Return a function that counts how often some work waits for the card, or moves data to or from it."""
    card, threads = play(CARD), torch.get_num_threads()

    def count(work):
        card.transfers = 0
        with Waits() as mode:
            result = work()
        return mode.counts + Counter(transfers=card.transfers), result

    torch.set_num_threads(1)  # a mode sees its own thread only
    yield count
    torch.set_num_threads(threads)


def test_each_kind_of_wait_is_counted(waits):
    values = torch.eye(3, device=CARD)
    kinds = [values.sum().item, values.nonzero, values.cpu, values.tolist, values.inverse, lambda: values[values > 0]]
    assert all(waits(kind)[0].total() for kind in kinds)
    assert not waits(lambda: (values @ values).gather(1, values.long()))[0].total()


@pytest.mark.parametrize("case", CASES)
def test_four_times_the_frames_take_no_more_waits(case, waits):
    (scanner, options), rng = CASES[case], np.random.default_rng(1)
    scene = vessels((256, 128) if case in ("clear", "mirrored") else (96, 64), rng)  # the larger ones can be followed
    frames = (200 + 3000 * np.stack([scanner.scan(scene, rng) for _ in range(2)])).clip(0).astype(np.uint16)
    if "mirrored" in options:
        frames[:, :, 1::2] = frames[:, ::-1, 1::2]

    # The direction is guessed once, from a sample that is the larger the fainter it is.
    options = {"axes": "TYX", "lines": "columns", "mirrored": "no", "device": CARD} | options

    def counted(repeats):
        recording = np.tile(frames, (repeats, 1, 1))
        fitting, fit = waits(lambda: pr.fit_lines(recording, **options))
        assert not fit.failed
        return fitting, waits(lambda: fit.apply(recording))[0]

    for few, many in zip(counted(4), counted(16), strict=True):
        assert many.total() <= few.total(), many - few
