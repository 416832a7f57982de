"""The played cards refuse what real ones do. On a real card, this checks the playing itself."""

import numpy as np
import pytest
import torch

from napari_pamreg.core.device import computing_on

MISTAKES = {
    "mixed operands": lambda there: there + torch.ones(3),
    "mixed list": lambda there: torch.cat([there, torch.ones(3)]),
    "an array": lambda there: there * np.ones(3, "f4"),
    "numpy": lambda there: (there + 1)[1:].numpy(),
    "asarray": np.asarray,
    "index on the card": lambda there: torch.ones(3)[there.long()],
    "values from the CPU": lambda there: there.__setitem__(torch.tensor([0, 1]), torch.ones(2)),
    "a module left behind": lambda there: torch.nn.Linear(3, 1)(there),
    "the CPU's generator": lambda there: torch.rand(3, device=there.device, generator=torch.Generator()),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_are_refused(mistake, gpu):
    with computing_on(gpu) as device:
        there = torch.ones(3, device=device)
        assert torch.nn.Linear(3, 1).to(device)(there * torch.tensor(2.0)).device.type == device.type
        with pytest.raises((AssertionError, RuntimeError, TypeError)):
            MISTAKES[mistake](there)


def test_the_played_mps_lacks_float64_and_some_operators_and_minds_whose_turn_it_is(play):
    play("mps")
    with computing_on("mps") as device, torch.inference_mode():
        with pytest.raises(AssertionError, match="float64"):
            torch.from_numpy(np.ones(3)).to(device)
        with pytest.raises(AssertionError, match="MPS lacks"):
            torch.linalg.eigvals(torch.eye(2, device=device))
        with pytest.raises(AssertionError, match="MPS cannot"):
            torch.nn.functional.adaptive_avg_pool2d(torch.ones(1, 7, 6, device=device), (2, 2))
        with pytest.raises(AssertionError, match="unsigned"):
            torch.from_numpy(np.ones(3, "u2")).to(device).flip(0)
    with pytest.raises(AssertionError, match="outside computing_on"):
        torch.ones(3, device="mps")
