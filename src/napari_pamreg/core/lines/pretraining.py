"""Train the shipped weights, on generated scenes alone.

The commands that made them are in docs/lines-method.md.
"""

import argparse

import numpy as np
import torch

from napari_pamreg.core.device import fast_dtype, pick_device
from napari_pamreg.core.lines.network.menders import LightSasNet, Mender, ResidualSasNet
from napari_pamreg.core.lines.network.weights import save_network
from napari_pamreg.core.lines.training.simulation import crops, errors, example, random_scanner, random_scene
from napari_pamreg.core.progress import Progress, tracked

DETAIL = 0.88  # the share of backward-only detail below which the loss objects
DETAIL_WEIGHT = 8  # of that objection, against the log of the squared error
MUON_RATE, MUON_DECAY, ADAM_RATE = 4e-3, 0.02, 3e-3
WARM_UP = 50  # steps
STEEPEST = 2  # the gradient's norm is clipped to this


def pretrain(steps: int, scenes: int, seed: int = 0, progress: Progress | None = None, light: bool = False) -> Mender:
    rng, device = np.random.default_rng(seed), pick_device()
    torch.manual_seed(seed)
    pool = []
    for _ in tracked(range(scenes), progress, "Generating scenes"):
        scene = random_scene(rng)
        pool += [example(np.rot90(scene, turn), random_scanner(rng), rng).half() for turn in range(3)]
    examples = torch.stack(pool)

    network = LightSasNet() if light else ResidualSasNet()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    # Muon needs far fewer steps than Adam here. It takes matrices, so it gets flat views of the hidden kernels.
    hidden = [p for name, p in network.named_parameters() if p.ndim == 4 and p.shape[-1] == 3 and "filters" not in name]
    flat = [p.detach().permute(0, 2, 3, 1).view(len(p), -1) for p in hidden]
    optimisers = [
        torch.optim.Muon(flat, lr=MUON_RATE, weight_decay=MUON_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([p for p in network.parameters() if all(p is not q for q in hidden)], lr=ADAM_RATE),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / WARM_UP, 1 - step / steps))
        for optimiser in optimisers
    ]
    half = fast_dtype(device) == torch.bfloat16
    for _ in tracked(range(steps), progress, "Training"):
        batch = crops(examples, rng).to(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=half):
            rendered = network(batch[:, 0], batch[:, 1])
        network.zero_grad()
        error, lost = errors(rendered, batch)
        (error + DETAIL_WEIGHT * (lost - (1 - DETAIL)).relu().square()).mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), STEEPEST)
        for view, kernel in zip(flat, hidden, strict=True):
            assert kernel.grad is not None
            view.grad = kernel.grad.permute(0, 2, 3, 1).flatten(1)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
    return network


def _report(done: int, total: int, stage: str) -> None:
    if done % 200 == 0:
        print(f"{stage}: {done} of {total}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--scenes", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--light", action="store_true", help="Train the network that evens the noise.")
    arguments = parser.parse_args()
    trained = pretrain(arguments.steps, arguments.scenes, arguments.seed, _report, arguments.light)
    save_network(trained, arguments.output)
